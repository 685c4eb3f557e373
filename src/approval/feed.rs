//! Hands zenity its text, and learns from how it reads when the person has had time to see it.
//!
//! zenity does not say when its window is up, and on a busy machine that takes seconds. But it
//! reads its input only in the loop that also draws the window and handles keys. So the text is
//! followed by spaces, one at a time, and only the pauses after those that it took count as time.

use std::io;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::ChildStdin;
use tokio::time::sleep;

/// An approval that comes sooner than this was meant for another window.
const NOTICE_TIME: Duration = Duration::from_millis(1500);
const PAUSES: u32 = 15;
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// zenity 3 decodes this much at a time, and garbles a character that two blocks share.
const BLOCK_BYTES: usize = 1024;

/// Returns once zenity has all the rows, and has been responsive for [`NOTICE_TIME`] since.
pub(super) async fn until_noticed(mut input: ChildStdin, rows: &[String]) -> io::Result<()> {
    // A pipe never splits a write of this size.
    for block in join(rows).as_bytes().chunks(BLOCK_BYTES) {
        input.write_all(block).await?;
    }
    for _ in 0..PAUSES {
        until_read(&mut input).await?;
        sleep(NOTICE_TIME / PAUSES).await;
    }
    until_read(&mut input).await
}

async fn until_read(input: &mut ChildStdin) -> io::Result<()> {
    input.write_all(b" ").await?;
    while rustix::io::ioctl_fionread(&*input)? > 0 {
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

/// Spaces at the end of the row before move a character off the edge of a block.
fn join(rows: &[String]) -> String {
    let mut text = String::new();
    for (index, row) in rows.iter().enumerate() {
        if index > 0 {
            let splits = |start: usize| {
                let edge = start.next_multiple_of(BLOCK_BYTES) - start;
                edge < row.len() && !row.is_char_boundary(edge)
            };
            while splits(text.len() + 1) {
                text.push(' ');
            }
            text.push('\n');
        }
        text += row;
    }
    text + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_character_is_shared_by_two_blocks() {
        let rows: Vec<_> = (0..500).map(|n| "┃é🦀".repeat(n % 20)).collect();
        let text = join(&rows);
        let mut blocks = text.as_bytes().chunks(BLOCK_BYTES);
        assert!(blocks.all(|block| str::from_utf8(block).is_ok()));
        assert_eq!(text.lines().map(str::trim_end).collect::<Vec<_>>(), rows);
    }
}
