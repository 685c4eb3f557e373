//! Replays what real shells printed. tests/data/prompt/record.py makes the recordings.

use super::Action::*;
use super::*;
use crate::output::Scanner;

macro_rules! recordings {
    ($($name:literal),+) => {
        [$(include_bytes!(concat!("../../../../tests/data/prompt/", $name, ".bin")).as_slice()),+]
    };
}

const COMMAND: [&[u8]; 2] = recordings!("command-bash", "command-zsh");

/// Feeds `pieces` of output at `now`. A sweep's digits and process id differ in each recording, so
/// they are checked and then blanked.
fn feed(protocol: &mut PromptProtocol, pieces: &[&[u8]], now: Instant) -> Vec<Action> {
    let (mut scanner, mut actions) = (Scanner::default(), Vec::new());
    for piece in pieces {
        scanner.feed(piece, &mut |token| {
            if let Some(mark) = Mark::find(token, "key") {
                actions.extend(protocol.on_mark(mark, now));
            }
        });
    }
    for action in &mut actions {
        if let AnswerSweep { digits, pid, .. } = action {
            assert!(!std::mem::take(digits).is_empty() && pid.take().is_some());
        }
    }
    actions
}

fn with_command(is_remote: bool, now: Instant) -> PromptProtocol {
    let mut protocol = PromptProtocol::new(is_remote);
    assert_eq!(protocol.submit("text".into(), false, now), None);
    protocol
}

/// Checks what follows the first prompt, however the output is split into two reads.
fn check(recording: &[u8], by_agent: bool, expected: &[Action], stage: Stage) {
    let mut all = vec![answer(), prepare("/"), HandBackLeftover, RecordPrompt];
    if by_agent {
        all.extend([Trigger("text".into()), BeginCommand]);
    }
    all.extend_from_slice(expected);
    let now = Instant::now();
    for at in 0..=recording.len() {
        let mut protocol = if by_agent {
            with_command(false, now)
        } else {
            PromptProtocol::new(false)
        };
        let actions = feed(&mut protocol, &[&recording[..at], &recording[at..]], now);
        assert_eq!((&actions, protocol.stage()), (&all, stage), "split at {at}");
    }
}

/// The recording up to the first mark with this letter.
fn before(recording: &[u8], letter: char) -> &[u8] {
    let mark = format!("\x1b]133;{letter}");
    &recording[..memchr::memmem::find(recording, mark.as_bytes()).unwrap()]
}

fn answer() -> Action {
    AnswerSweep {
        digits: String::new(),
        pid: None,
        had_jobs: false,
    }
}

fn prepare(cwd: &str) -> Action {
    PreparePrompt {
        cwd: Some(cwd.into()),
    }
}

fn end(code: i32, cwd: Option<&str>) -> Action {
    EndCommand {
        code: Some(code),
        cwd: cwd.map(String::from),
    }
}

#[test]
fn a_shell_starts_up_to_its_prompt() {
    for recording in COMMAND {
        check(before(recording, 'C'), false, &[], Stage::Prompt);
    }
}

#[test]
fn a_command_ends_with_its_code_and_folder() {
    let expected = [
        end(3, Some("/usr")),
        answer(),
        prepare("/usr"),
        HandBackLeftover,
        RecordPrompt,
    ];
    for recording in COMMAND {
        check(recording, true, &expected, Stage::Prompt);
    }
}

#[test]
fn a_persons_command_ends_at_the_sweep() {
    let expected = [
        BeginPersonCommand,
        answer(),
        end(4, Some("/")),
        prepare("/"),
        HandBackLeftover,
        RecordPrompt,
    ];
    for recording in recordings!("person-bash", "person-zsh") {
        check(recording, false, &expected, Stage::Prompt);
    }
}

#[test]
fn input_that_was_typed_ahead_is_handed_back() {
    let expected = [
        end(0, Some("/")),
        answer(),
        prepare("/"),
        KeepLeftover(b"two\n".into()),
        HandBackLeftover,
        RecordPrompt,
    ];
    for recording in recordings!("leftover-bash", "leftover-zsh") {
        check(recording, true, &expected, Stage::Prompt);
    }
}

#[test]
fn lost_hooks_are_put_back_or_reported() {
    let [unhooked, readonly] = recordings!("unhooked-bash", "readonly-bash");
    check(
        unhooked,
        true,
        &[end(130, None), ReinstallHooks],
        Stage::Closing,
    );
    let lost = HooksLost("made PROMPT_COMMAND read-only");
    check(readonly, true, &[lost, end(0, Some("/"))], Stage::Closing);
}

#[test]
fn an_unmarked_prompt_is_waited_for_in_full_only_once() {
    let (mut protocol, now) = (PromptProtocol::new(false), Instant::now());
    for patience in [DRAW_PATIENCE, SHORT_DRAW_PATIENCE] {
        feed(&mut protocol, &[before(COMMAND[0], 'B')], now);
        assert_eq!(protocol.on_time(now + patience / 2), []);
        assert_eq!(protocol.on_time(now + patience), [RecordPrompt]);
    }
}

#[test]
fn an_ignored_trigger_is_interrupted_once_and_only_locally() {
    let now = Instant::now();
    let lost = HooksLost("keeps the shell from taking commands");
    for (is_remote, expected) in [
        (false, [vec![Interrupt], vec![lost]]),
        (true, [vec![], vec![]]),
    ] {
        let mut protocol = with_command(is_remote, now);
        feed(&mut protocol, &[before(COMMAND[0], 'S')], now);
        assert_eq!(
            [1, 2].map(|n| protocol.on_time(now + TRIGGER_PATIENCE * n)),
            expected
        );
    }
}

#[test]
fn a_sweep_that_never_finishes_means_lost_hooks() {
    let (mut protocol, now) = (PromptProtocol::new(false), Instant::now());
    feed(&mut protocol, &[before(COMMAND[1], 'A')], now);
    assert_eq!(protocol.on_time(now + HOOK_PATIENCE / 2), []);
    assert!(matches!(
        protocol.on_time(now + HOOK_PATIENCE)[..],
        [HooksLost(_)]
    ));
}
