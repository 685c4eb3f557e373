//! Tells a git commit or tag from any other text, since nothing else is signed.

/// The lengths of an id in SHA-1 and in SHA-256.
const ID_DIGITS: [usize; 2] = [40, 64];
const TYPES: [&[u8]; 4] = [b"commit", b"tree", b"blob", b"tag"];

/// Whether `bytes` are a commit or a tag as git hands it to its signing program.
pub(super) fn is_commit_or_tag(bytes: &[u8]) -> bool {
    let Some(end) = memchr::memmem::find(bytes, b"\n\n").filter(|_| !bytes.contains(&0)) else {
        return false;
    };
    let lines: Vec<_> = bytes[..end].split(|&byte| byte == b'\n').collect();
    let rest = after_commit_headers(&lines).or_else(|| after_tag_headers(&lines));
    rest.is_some_and(are_further_headers)
}

type Lines<'a> = &'a [&'a [u8]];

fn after_commit_headers(lines: Lines<'_>) -> Option<Lines<'_>> {
    let mut lines = after(lines, "tree ", is_id)?;
    while let Some(rest) = after(lines, "parent ", is_id) {
        lines = rest;
    }
    after(after(lines, "author ", is_person)?, "committer ", is_person)
}

fn after_tag_headers(lines: Lines<'_>) -> Option<Lines<'_>> {
    let lines = after(lines, "object ", is_id)?;
    let lines = after(lines, "type ", |name| TYPES.contains(&name))?;
    let lines = after(lines, "tag ", |name| !name.is_empty())?;
    after(lines, "tagger ", is_person)
}

/// The lines after the first, if that has this `start` and a value that fits.
fn after<'a>(lines: Lines<'a>, start: &str, fits: fn(&[u8]) -> bool) -> Option<Lines<'a>> {
    let (first, rest) = lines.split_first()?;
    fits(first.strip_prefix(start.as_bytes())?).then_some(rest)
}

/// Such as `encoding` and `mergetag`. git keeps those of other tools when it amends a commit.
fn are_further_headers(lines: Lines<'_>) -> bool {
    let is_header = |line: &&[u8]| {
        let name = line.split(|&byte| byte == b' ').next().unwrap_or_default();
        !name.is_empty() && name.iter().all(u8::is_ascii_graphic)
    };
    let goes_on = |line: &&[u8]| line.starts_with(b" ");
    lines.first().is_none_or(is_header) && lines.iter().all(|line| is_header(line) || goes_on(line))
}

fn is_id(value: &[u8]) -> bool {
    ID_DIGITS.contains(&value.len()) && value.iter().all(u8::is_ascii_hexdigit)
}

/// `Name <address> seconds zone`
fn is_person(value: &[u8]) -> bool {
    let is_number = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
    let text = String::from_utf8_lossy(value);
    let Some((who, when)) = text.rsplit_once("> ") else {
        return false;
    };
    who.contains('<')
        && when.split_once(' ').is_some_and(|(seconds, zone)| {
            is_number(seconds) && zone.strip_prefix(['+', '-']).is_some_and(is_number)
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(pattern: &str) -> bool {
        let text = (pattern.replace("LONG", &"b".repeat(64)))
            .replace("ID", &"a".repeat(40))
            .replace("WHO", "Zoë <z@example.org> 1700000000 -0130");
        is_commit_or_tag(text.as_bytes())
    }

    #[test]
    fn commits_and_tags_pass() {
        for object in [
            "tree ID\nauthor WHO\ncommitter WHO\n\n",
            "tree LONG\nparent LONG\nauthor  <> 0 +0000\ncommitter WHO\nencoding latin1\n\na\n\nb",
            "tree ID\nparent ID\nparent ID\nauthor WHO\ncommitter WHO\nmergetag object ID\n type commit\n \n x\n\nm\n",
            "object ID\ntype commit\ntag v1\ntagger WHO\n\nrelease\n",
        ] {
            assert!(passes(object), "{object}");
        }
    }

    #[test]
    fn nothing_else_passes() {
        for other in [
            "",
            "I owe you\n\n",
            "\ntree ID\nauthor WHO\ncommitter WHO\n\n",
            "tree ID\n\nauthor WHO\ncommitter WHO\n\n",
            "tree IDa\nauthor WHO\ncommitter WHO\n\n",
            "tree ID\nparent x\nauthor WHO\ncommitter WHO\n\n",
            "tree ID\nauthor WHO\ncommitter WHO; id\n\n",
            "tree ID\nauthor WHO\ncommitter WHO\n more\n\n",
            "tree ID\nauthor WHO\ncommitter WHO\n",
            "tree ID\nauthor WHO\ncommitter WHO\n\nPK\0",
            "object ID\ntype file\ntag v1\ntagger WHO\n\n",
            "certificate version 0.1\npusher WHO\n\nID ID refs/heads/main\n",
        ] {
            assert!(!passes(other), "{other}");
        }
    }
}
