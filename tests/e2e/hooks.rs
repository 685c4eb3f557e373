//! What rc files and commands can do to a shell and its terminal.

use std::time::{Duration, Instant};

use crate::support::settled::stat;
use crate::support::*;
use crate::talking_back::is_sleeping;

fn world_with_rc(shell: &str, rc: &str) -> World {
    println!("{shell}: {rc}");
    let world = World::with(&format!("SHELL: {shell}"));
    world.write(&format!(".{shell}rc"), rc);
    world
}

#[track_caller]
fn assert_sound(session: &Session<'_>) {
    for _ in 0..2 {
        assert_has!(session.run("echo hi; (exit 4)"), "stdout": "hi\n", "exit_code": 4, "status": "finished");
    }
}

#[test]
fn any_rc_file_gives_exact_results() {
    let both = [
        "sleep 1; echo motd",
        "set -o vi",
        "set -eu",
        "alias .=false eval=false printf=false local=false read=false",
        "TMOUT=1; IFS=x",
        "stty -echo",
        "readonly HISTFILE=~/h",
    ];
    let bash = [
        r#"PROMPT_COMMAND='echo noise; PS1="[$?] \w\n> "'"#,
        "PROMPT_COMMAND=('echo a' 'false'); PS0='started\n'",
        r#"trap 'printf "\033]0;%s\007" "$BASH_COMMAND" >/dev/tty' DEBUG"#,
        r"PS1='\[\e]133;A\a\]$(sleep 0.1)\$ \[\e]133;B\a\]'; shopt -u promptvars; set -o noclobber",
        "bind 'set enable-bracketed-paste off'; return",
        "readonly PROMPT_COMMAND=:",
    ];
    let zsh = [
        "PROMPT=$'%~\\n%# '; RPROMPT='%T'",
        "precmd() { echo noise; PROMPT='new> '; }; preexec() { echo starting; }",
        "precmd_functions=(no_such); setopt correct ksh_arrays no_unset no_clobber warn_create_global",
        "zle-line-init() { echoti smkx; }; zle -N zle-line-init",
    ];
    for shell in shells() {
        for rc in both
            .iter()
            .chain(if shell == "bash" { &bash[..] } else { &zsh[..] })
        {
            let world = world_with_rc(shell, rc);
            assert_sound(&world.server().start(json!({})));
        }
    }
}

#[test]
fn the_screen_shows_the_persons_prompt_and_nothing_of_ours() {
    for shell in shells() {
        let world = world_with_rc(
            shell,
            "PS1='mine> '; alias greet='echo hello'; export PAGER=less",
        );
        let server = world.server();
        let session = server.start(json!({}));
        session.run("greet $PAGER");
        session.run("false");
        assert_eq!(
            session.screen_with("false\nmine>"),
            "mine> greet $PAGER\nhello cat\nmine> false\nmine>"
        );
        assert_eq!(
            session.pages(json!(0)).trim_start(),
            "mine> greet $PAGER\nhello cat\nmine> false\nmine> "
        );
    }
}

#[test]
fn the_session_survives_what_a_command_does_to_its_shell() {
    let both = [
        "PS1=; PROMPT_COMMAND=; precmd_functions=(); preexec_functions=()",
        "unset PROMPT_COMMAND PS1 PS0 __mw_run; unalias -a",
        "set -u; PATH=/nowhere; IFS=e4",
        "stty raw -echo",
        "stty -onlcr; printf '\\033[?1049h\\033]0;unended'",
        "printf '\\033P'; cat noise",
        "printf() { :; }; read() { :; }; eval() { :; }; local() { :; }",
        "trap '' INT URG; trap : EXIT",
        "set -o vi",
        "exec 2>/dev/null",
        "cd $(mktemp -d -p .); rmdir \"$PWD\"",
        ". ~/.bashrc",
    ];
    let mut dice = Dice(setting("CHAOS_SEED", 1));
    let mut noise: Vec<u8> = (0..20_000).map(|_| dice.below(256) as u8).collect();
    // Noise often has this query, to which the terminal answers.
    noise.splice(10_000..10_000, *b"\x18\x1bZ");
    for shell in shells() {
        for command in both {
            let world = world_with_rc(shell, "PS1='> '; PROMPT_COMMAND=:");
            println!("{command}");
            std::fs::write(world.home.join("noise"), &noise).unwrap();
            let server = world.server();
            let session = server.start(json!({}));
            assert_has!(session.run(command), "status": "finished");
            assert_sound(&session);
        }
    }
}

#[test]
fn errexit_ends_the_command_and_not_the_session() {
    for shell in shells() {
        let world = world_with_rc(shell, "");
        let server = world.server();
        let session = server.start(json!({}));
        assert_has!(session.run_with("sleep 311", json!({ "timeout_s": 0.2 })), "status": "timed_out");
        let failing = "set -e; f() { for i in 1 2; do (exit 3); echo NEXT; done; }; false || echo kept; f; echo NEXT";
        assert_has!(session.run(failing), "stdout": "kept\n", "exit_code": 3, "status": "finished");
        assert_has!(session.run("set -e; false && true"), "exit_code": 1, "status": "finished");
        assert_has!(session.run("false; echo on"), "stdout": "on\n");
    }
}

#[test]
fn a_shell_that_takes_no_commands_any_more_says_so() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    session.run("stty igncr");
    let result = session.run("echo lost");
    assert!(
        result["exit_code"] != 0 && result["status"] != "running" && result["note"].is_string(),
        "{result}"
    );
}

/// Runs `command`, which brings `job` to the front, into its timeout. That is doubled for as long as
/// it passes before the job has got there.
fn time_out_in_front(session: &Session<'_>, command: &str, job: u32) {
    let is_in_front = || matches!(&stat(job)[..], [_, _, group, _, _, front, ..] if group == front);
    for limit in (0..7).map(|round| Duration::from_millis(300 << round)) {
        let arguments = json!({ "command": command, "timeout_s": limit.as_secs_f64() });
        let (began, call) = (Instant::now(), session.begin("run_command", arguments));
        until_true("it is in front, or the time is up", || {
            is_in_front() || began.elapsed() >= limit
        });
        let was_in_time = began.elapsed() < limit;
        assert_has!(session.server.outcome(call).unwrap(), "status": "timed_out");
        if was_in_time || !is_alive(job) {
            return;
        }
    }
}

#[test]
fn job_control_works_across_commands() {
    for shell in shells() {
        let world = world_with_rc(shell, "");
        let server = world.server();
        let session = server.start(json!({}));
        for job in ["sleep 311 &", "sleep 312 &", "sleep 313 &"] {
            assert_has!(session.run(job), "stdout": "");
        }
        until_true("all three sleep", || {
            (311..=313).all(|seconds| is_sleeping(&world, seconds))
        });
        assert_has!(session.run("kill %%"), "exit_code": 0);
        until_true("that job is gone", || {
            world.processes("sleep 31").len() == 2
        });
        time_out_in_front(&session, "fg '%?312'", world.processes("sleep 312")[0]);
        assert_eq!(world.processes("sleep 31").len(), 1);
        // In zsh, %1 is the shell itself. Without `wait`, bash may announce the job's end later.
        let killed = session.run("kill -9 %1 || kill -9 '%?311'; wait");
        assert_has!(killed, "status": "finished");
        assert_eq!(world.processes("sleep 31").len(), 0);
        assert_sound(&session);
    }
}

#[test]
fn tracing_shows_the_command_alone() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    session.run("set -x");
    assert_eq!(
        text(&session.run("echo a")["stdout"]).trim_start_matches('+'),
        " echo a\na\n"
    );
}

#[test]
fn hooks_that_an_interrupted_command_removed_come_back() {
    for shell in shells() {
        let world = world_with_rc(shell, "");
        let server = world.server();
        let session = server.start(json!({}));
        session.run_until(
            "unset PROMPT_COMMAND; precmd_functions=(); sh -c 'echo gone; exec sleep 311'",
            "^gone",
        );
        until_true("it sleeps", || is_sleeping(&world, 311));
        assert_has!(session.send("\x03"), "status": "finished", "exit_code": 130);
        assert_sound(&session);
        session.refused("denied", "send_input", json!({ "data": "mkdir x\n" }));
    }
}

#[test]
fn a_shell_that_replaces_itself_gets_hooks_again() {
    for shell in shells() {
        let world = world_with_rc(shell, "PS1='> '");
        let server = world.server();
        let session = server.start(json!({}));
        let replaced = session.run(&format!("exec {shell}"));
        assert_has!(replaced, "status": "finished", "exit_code": null);
        assert_contains!(text(&replaced["note"]), "replaced itself");
        assert_sound(&session);
    }
}

#[test]
fn an_rc_file_that_starts_another_shell_is_done_without() {
    needs!("fish");
    for rc in ["exec fish --private", "fish --private"] {
        let world = world_with_rc("bash", rc);
        // Without these folders, fish starts a background process to fill them.
        world.write(".local/share/fish/generated_completions/none", "");
        world.write(".cache/fish/generated_completions/none", "");
        let server = world.server();
        let session = server.start(json!({}));
        assert_sound(&session);
        assert_contains!(
            session.pages(json!(0)),
            "an rc file started fish",
            "MCP_WEZTERM_SESSION"
        );
    }
}

#[test]
fn the_history_file_is_left_alone() {
    for shell in shells() {
        let rc = "HISTFILE=~/.history; SAVEHIST=10; HISTSIZE=10; PROMPT_COMMAND='history -a'; setopt inc_append_history 2>/dev/null; seen=$MCP_WEZTERM_SESSION";
        let world = world_with_rc(shell, &format!("HISTFILESIZE=10; {rc}"));
        let history = numbers(6000);
        for name in [".bash_history", ".history"] {
            world.write(name, &history);
        }
        let server = world.server();
        let session = server.start(json!({}));
        assert_has!(session.run("echo $seen"), "stdout": format!("{}\n", session.id));
        assert_has!(session.send("\x04"), "status": "ended");
        assert!(world.read(".bash_history") == history && world.read(".history") == history);
    }
}

#[test]
fn background_output_is_not_lost_between_commands() {
    for shell in shells() {
        let world = world_with_rc(shell, "PS1=");
        let server = world.server();
        let session = server.start(json!({}));
        session.run("(for i in $(seq 300); do echo \"<$i>\"; sleep 0.002; done; touch done) &");
        while !world.has("done") {
            assert_has!(session.run("(exit 4)"), "exit_code": 4);
        }
        session.wait_for("<300>");
        let log = session.pages(json!(0));
        assert_eq!(
            (1..=300)
                .filter(|n| !log.contains(&format!("<{n}>")))
                .collect::<Vec<_>>(),
            [] as [i32; 0]
        );
    }
}
