//! Waits, on made-up statuses and paused time.

use std::time::Duration;

use tokio::time::{Instant, advance};

use super::result::Reading;
use super::view::SessionView;
use super::wait::{Goal, Next, Wait, WaitOptions};
use crate::clock::Moment;
use crate::config::Shell;
use crate::output::{LogWriter, Pattern};
use crate::store::{
    Kind, Phase, ReportedStatus, Run, SessionFolder, SessionId, SessionInfo, Stream,
};

const TIME: Duration = Duration::from_secs(30);

/// A session in which the command with this number runs.
fn running(number: u64) -> SessionView {
    let mut view = SessionView::new(SessionInfo {
        owner: None,
        opened: Vec::new(),
        id: SessionId::new(Kind::Session),
        kind: Kind::Session,
        name: None,
        host: None,
        profile: "p".into(),
        confined: false,
        shell: Shell::Bash,
        created_at: Moment::default(),
        agent: None,
        project: None,
    });
    view.status.phase = Phase::Running;
    view.status.run = Some(Run {
        number,
        command: Some("make".into()),
        start: Some(0),
        ..Run::default()
    });
    view
}

fn finish(view: &mut SessionView, exit_code: i32) {
    let run = view.status.run.as_mut().unwrap();
    (run.finished, run.exit_code, run.end) = (true, Some(exit_code), Some(view.status.ends[0]));
    view.status.phase = Phase::Prompt;
}

fn wait(goal: Goal, pattern: Option<&str>, view: &SessionView) -> Wait {
    let pattern = pattern.map(|pattern| Pattern::new(pattern, Default::default()).unwrap());
    let options = WaitOptions {
        pattern,
        time: None,
        max_bytes: 100,
        max_lines: None,
    };
    Wait::new(goal, options, Instant::now() + TIME, view)
}

/// A read that has been given the fresh status that it asks for.
fn read(view: &SessionView) -> Wait {
    let mut wait = wait(Goal::Read(Reading::default()), None, view);
    assert!(matches!(wait.next(view, true), Next::Refresh));
    assert!(matches!(wait.next(view, true), Next::Nothing));
    wait.refreshed();
    wait
}

fn ends(wait: &mut Wait, view: &SessionView) -> bool {
    wait.follow(view);
    match wait.next(view, true) {
        Next::Answer => true,
        Next::Nothing => false,
        other => panic!("{other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_needs_nothing_until_its_time_is_up_and_then_one_fresh_status() {
    let view = running(1);
    let mut wait = wait(Goal::Command, None, &view);
    assert_eq!(wait.alarm(), Some(Instant::now() + TIME));
    advance(TIME - Duration::from_millis(1)).await;
    assert!(!ends(&mut wait, &view));
    advance(Duration::from_millis(1)).await;
    assert!(matches!(wait.next(&view, true), Next::Refresh));
    assert!(!ends(&mut wait, &view) && wait.alarm().is_none());
    wait.refreshed();
    assert!(ends(&mut wait, &view));
    let output = wait.describe(&view);
    assert_eq!(
        (output.status, output.is_settled),
        (ReportedStatus::Running, false)
    );
}

#[tokio::test(start_paused = true)]
async fn a_command_keeps_its_own_exit_code_when_the_next_has_begun() {
    let mut view = running(1);
    let mut wait = wait(Goal::Command, None, &view);
    finish(&mut view, 3);
    wait.follow(&view);
    let next = running(2);
    assert!(ends(&mut wait, &next));
    assert_eq!(wait.describe(&next).exit_code, Some(3));
}

#[tokio::test(start_paused = true)]
async fn a_prompt_or_an_end_that_was_reported_ends_no_second_wait() {
    let mut view = running(1);
    let changes: [fn(&mut SessionView); 3] = [
        |view| view.status.waiting = Some(1),
        |view| view.status.waiting = Some(2),
        |view| finish(view, 0),
    ];
    for change in changes {
        let mut first = read(&view);
        assert!(!ends(&mut first, &view));
        change(&mut view);
        assert!(ends(&mut first, &view));
        first.mark_reported(&mut view);
    }
    assert!(!ends(&mut read(&view), &view));
}

#[tokio::test(start_paused = true)]
async fn a_read_waits_on_while_unread_input_is_typed_again() {
    let mut view = running(1);
    let mut wait = read(&view);
    finish(&mut view, 0);
    view.is_retyping = true;
    assert!(!ends(&mut wait, &view));
    view.status = running(2).status;
    assert!(!ends(&mut wait, &view));
    view.is_retyping = false;
    assert!(!ends(&mut wait, &view));
    finish(&mut view, 5);
    assert!(ends(&mut wait, &view));
}

#[tokio::test(start_paused = true)]
async fn a_read_ends_when_the_person_has_answered_a_question_at_the_start() {
    let mut view = running(1);
    (view.status.phase, view.status.run) = (Phase::Starting, None);
    (view.status.waiting, view.reported_prompt) = (Some(1), 1);
    let mut wait = read(&view);
    assert!(!ends(&mut wait, &view));
    (view.status.phase, view.status.waiting) = (Phase::Prompt, None);
    assert!(ends(&mut wait, &view));
}

#[tokio::test(start_paused = true)]
async fn a_pattern_is_searched_for_in_all_output_before_the_commands_end_counts() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = SessionFolder::at(scratch.path().into());
    let mut log = LogWriter::create(&folder.log(Stream::Stdout), 1024).unwrap();
    let mut view = running(1);
    let mut wait = wait(Goal::Command, Some("^ready$"), &view);
    for text in ["starting\n", "ready\n"] {
        assert!(!ends(&mut wait, &view) && wait.wants_output());
        log.append(text.as_bytes());
        view.status.ends[0] += text.len() as u64;
        if text == "ready\n" {
            finish(&mut view, 0);
        }
        wait.follow(&view);
        let Next::Search(search) = wait.next(&view, true) else {
            panic!("no search for {text}")
        };
        assert!(!ends(&mut wait, &view) && !wait.wants_output());
        wait.searched(search.step(&folder).unwrap());
    }
    assert!(ends(&mut wait, &view));
    assert_eq!(wait.describe(&view).matched, Some(true));
}
