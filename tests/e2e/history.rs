//! `show`: from a command's id to its approval, its own output and its diff, for a day.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::support::pty::Terminal;
use crate::support::settled::{recorded, two_servers};
use crate::support::sshd::Sshd;
use crate::support::workspace::*;
use crate::support::*;
use crate::talking_back::{act, asked, question, sleeping};

/// The id of the record whose command has `part`.
fn id_of(world: &World, part: &str) -> String {
    until("the command is recorded", || {
        let mut all = world.audit().into_iter();
        let record = all.find(|it| text(&it["command"]).contains(part))?;
        Some(text(&record["id"]).to_owned())
    })
}

/// What `show` prints of that command, once it has `sign`.
fn shown(world: &World, part: &str, sign: &str) -> String {
    let id = id_of(world, part);
    until(&format!("`show` has {sign:?}"), || {
        let ran = world.cli(&["show", &id]);
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        Some(ran.stdout).filter(|it| it.contains(sign))
    })
}

fn run_jobs(server: &Server, count: usize) {
    for _ in 0..count / 10 {
        let calls =
            [(); 10].map(|()| server.begin("exec_once", json!({ "command": "echo filler" })));
        for call in calls {
            assert_has!(server.outcome(call).unwrap(), "exit_code": 0);
        }
    }
}

#[test]
fn a_command_is_shown_with_its_own_output_and_no_other() {
    for shell in shells() {
        let world = World::with(&format!("SHELL: {shell}"));
        let server = world.server();
        let session = server.start(json!({}));
        session.run("echo fir''st");
        session.run("echo sec''ond; (exit 3)");
        session.run("echo thi''rd");
        let second = shown(&world, "sec''ond", "exit code 3");
        assert_contains!(
            second,
            "tests@home",
            "this machine",
            "allowed (by policy)",
            session.id
        );
        assert!(second.ends_with("Output:\n  second\n"), "{second}");
        assert_contains!(world.cli(&["audit"]).stdout, id_of(&world, "sec''ond"));
    }
}

#[test]
fn a_job_has_both_streams_and_a_refused_command_has_none() {
    let world = World::new();
    let server = world.server();
    let job = server.exec("echo o''ut; echo e''rr >&2; exit 4");
    let whole = shown(&world, "o''ut", "exit code 4");
    assert_contains!(
        whole,
        "Standard output:\n  out\n",
        "Standard error:\n  err\n"
    );
    assert_eq!(world.cli(&["show", text(&job["session_id"])]).stdout, whole);

    server.refused("denied", "exec_once", json!({ "command": "mkdir x" }));
    let refused = shown(&world, "mkdir", "it did not run");
    assert_contains!(refused, "DENYLIST: mkdir", "denied (by policy)");
    assert!(!refused.contains("Output"), "{refused}");
    for unknown in ["nothing", "", "../.."] {
        let ran = world.cli(&["show", unknown]);
        assert_eq!(ran.code, 1);
        assert_contains!(ran.stderr, "there is no command", "mcp-wezterm audit");
    }
}

#[test]
fn a_running_command_is_shown_so_far_and_its_end_needs_no_server() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    let command = format!("echo be''gun; {UNTIL_GO}; echo en''ded; (exit 5)");
    session.run_until(&command, "begun");
    assert_contains!(shown(&world, "be''gun", "  begun\n"), "still running");
    let id = session.id.clone();
    server.close();
    world.write("go", "");
    shown(&world, "be''gun", "exit code 5");
    world.server().session(&id).run("echo later");
    let ended = shown(&world, "be''gun", "exit code 5");
    assert!(ended.ends_with("Output:\n  begun\n  ended\n"), "{ended}");
}

#[test]
fn input_leads_to_the_program_that_it_was_typed_to() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    assert_has!(session.run("echo re''ady; cat"), "status": "waiting_input");
    session.send("hello\r");
    session.wait_for("hello");
    // Input that could reach a shell is judged.
    session.refused("denied", "send_input", json!({ "data": "ls\rmkdir x\r" }));
    let input = shown(&world, "mkdir x", "Input:");
    assert_contains!(input, id_of(&world, "re''ady"), "denied", "  ready\n");
    assert_contains!(
        shown(&world, "re''ady", "mkdir x"),
        id_of(&world, "mkdir x")
    );
}

#[test]
fn a_remote_command_is_shown_with_its_host() {
    needs!("sshd", "ssh");
    let world = World::with("SSH_CONFIG: ~/ssh_config");
    let _sshd = Sshd::start(&world);
    let server = world.server();
    server.call(
        "exec_once",
        json!({ "host": "box", "command": "echo f''ar >&2; exit 6" }),
    );
    let session = server.start(json!({ "host": "box" }));
    session.run("echo aw''ay");
    session.run("echo other");
    assert_contains!(
        shown(&world, "f''ar", "exit code 6"),
        "Host      box\n",
        "Standard error:\n  far\n"
    );
    assert!(shown(&world, "aw''ay", "exit code 0").ends_with("Output:\n  away\n"));
}

#[test]
fn a_job_stays_readable_after_many_more_until_it_is_a_day_old_or_pruned() {
    let world = World::new();
    let server = world.server();
    let jobs =
        ["echo o''ld", "echo ear''ly"].map(|it| text(&server.exec(it)["session_id"]).to_owned());
    run_jobs(&server, 270);
    until_true("they are no longer listed", || {
        jobs.iter().all(|id| !world.folder_of(id).exists())
    });
    until_true("all are in their place", || {
        let archived = world.folder_of("archive").read_dir().unwrap().flatten();
        archived.filter(|it| it.path().is_dir()).count() == 272 - 256
    });
    let usage = world.folder_of("archive").join("usage");
    until_true("they are counted", || usage.exists());
    server.close();
    shown(&world, "o''ld", "  old\n");
    assert_eq!(world.cli(&["logs", &jobs[1]]).stdout, "early\n");
    assert!(!world.cli(&["sessions", "--all"]).stdout.contains(&jobs[1]));

    let status = world.folder_of("archive").join(&jobs[0]).join("host.json");
    let yesterday = SystemTime::now() - Duration::from_secs(26 * 60 * 60);
    File::open(status).unwrap().set_modified(yesterday).unwrap();
    // It has the time of the oldest, and is made again.
    fs::remove_file(usage).unwrap();
    let server = world.server();
    server.exec("echo today");
    assert_contains!(shown(&world, "o''ld", "has been cleared"), "exit code 0");
    shown(&world, "ear''ly", "  early\n");
    assert_eq!(world.cli(&["prune"]).code, 0);
    shown(&world, "ear''ly", "has been cleared");
    assert_contains!(world.cli(&["logs", &jobs[1]]).stderr, "has been cleared");
}

#[test]
fn the_archive_keeps_to_the_disk_limit_and_a_flood_pushes_out_no_small_command() {
    let world = World::with("MAX_DISK_MIB: 16");
    let server = world.server();
    let small = server.exec("echo sm''all");
    // The archive tells ages apart by whole seconds, and this has to be its oldest.
    let status = File::open(
        world
            .folder_of(text(&small["session_id"]))
            .join("host.json"),
    );
    status
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(60))
        .unwrap();
    // Its result is read whole, or it would be the last to go.
    let flood = server.call(
        "exec_once",
        json!({ "command": "seq 150000", "max_bytes": 1 << 20 }),
    );
    for _ in 0..4 {
        server.call(
            "exec_once",
            json!({ "command": "seq 1 150000", "max_bytes": 1 << 20 }),
        );
    }
    run_jobs(&server, 270);
    let archived_kib = || {
        let mut du = world.command("du");
        let ran = world.run(du.arg("-sk").arg(world.folder_of("archive")));
        ran.stdout
            .split('\t')
            .next()
            .unwrap()
            .parse()
            .unwrap_or(u64::MAX)
    };
    let cut = shown(&world, "seq 150000", "bytes have been cleared");
    assert!(cut.ends_with("\n  150000\n"));
    for job in [&small, &flood] {
        until_true("it is no longer listed", || {
            !world.folder_of(text(&job["session_id"])).exists()
        });
    }
    shown(&world, "sm''all", "  small\n");
    run_jobs(&server, 300);
    shown(&world, "sm''all", "has been cleared");
    until_true("the archive has a quarter at most", || {
        archived_kib() <= 4 << 10
    });
}

#[test]
fn the_report_is_markdown_in_which_output_stays_text_and_is_bounded() {
    let world = World::new();
    let (first, second) = two_servers(&world);
    world.write("hostile", "`````\n# Approved <img src=x>\n\u{202e}\n");
    first.exec("cat hostile # ```\n# \x1b[2J");
    first.exec("seq 100000");
    second.exec("echo some''one else");
    shown(&world, "seq 100000", "exit code 0");
    id_of(&world, "some''one");
    let report = world
        .cli(&["show", "--since", "1h", "--agent", "tests@home"])
        .stdout;
    assert_contains!(
        report,
        "\n````sh\ncat hostile # ```\n# <U+001B>[2J\n````\n",
        "\n``````text\n`````\n# Approved <img src=x>\n",
        "bytes are left out here",
        "\n100000\n```\n",
        "- Result: `exit code 0`"
    );
    assert!(!report.contains(['\x1b', '\u{202e}']) && !report.contains("someone"));
    assert!(report.len() < 24 * 1024, "{}", report.len());
    assert_contains!(
        world.cli(&["show", "--since", "1h"]).stdout,
        "\nsomeone else\n"
    );
    assert_contains!(
        world.cli(&["show", "--since", "2999-01-01"]).stdout,
        "0 record(s)"
    );
}

#[test]
fn a_change_has_its_commands_id_and_its_diff_is_shown_without_secrets() {
    const SECRET: &str = "k3Jd9s8Fh2Lq7Zx4Vb6N";
    const GUESSABLE: &str = "Xq7Lm2Pz9Rt4Vw8Ks3Nd";
    const KEY: &str = "MC4CAQAwBQYDK2VwBCIEIGRvIG5vdCB1c2UgdGhpcyBhcyBhIHJlYWwga2V5ISEh";
    on_each_system(|workspace| {
        let write =
            |name: &str, text: String| workspace.world.write(&format!("src/app/{name}"), &text);
        write(".env", format!("API_KEY={SECRET}\n"));
        write("copy", format!("it is {SECRET}\n"));
        write(
            "notes",
            format!("Authorization: Bearer {GUESSABLE}\n-----BEGIN PRIVATE KEY-----\n{KEY}\n"),
        );
        let server = workspace.server();
        let id = server.changes("cat notes; rm .env copy notes; echo more >>README; seq 9000 >zz");
        until_true("it is recorded", || workspace.cli(&["audit"]).contains(&id));
        let (one, all) = (
            workspace.cli(&["show", &id]),
            workspace.cli(&["show", "--since", "1h"]),
        );
        assert_contains!(
            one,
            "Diff:\n",
            "\n  +more\n",
            "-it is [hidden:API_KEY]",
            "+9000\n"
        );
        assert_contains!(
            all,
            id,
            "```diff\n",
            "\n+more\n",
            "Bearer [hidden:",
            "the rest is left out"
        );
        assert!(!one.contains(SECRET), "{one}");
        for secret in [SECRET, GUESSABLE, KEY] {
            assert!(!all.contains(secret), "{all}");
        }
        workspace.cli(&["prune", "--all"]);
        assert!(!workspace.cli(&["show", &id]).contains("+more"));
    });
}

#[test]
fn a_file_that_is_hidden_from_agents_is_not_in_the_diff() {
    on_system(System::ThisKernel, |workspace| {
        workspace.world.write("src/app/vault/plan", "for my eyes\n");
        let id = workspace.server().changes("rm vault/plan README");
        workspace.configure("HIDDEN_PATHS: [$PROJECT/vault]");
        let one = workspace.cli(&["show", &id]);
        assert_contains!(one, "-app\n", "HIDDEN_PATHS are left out");
        assert!(!one.contains("for my eyes"), "{one}");
    });
}

#[test]
fn an_agents_command_learns_nothing_from_show() {
    on_each_system(|workspace| {
        workspace.as_person(&format!("cp {} product", workspace.world.binary.display()));
        let other = workspace.other_project("other");
        let id = workspace
            .server_in(&other)
            .changes("cat src/main.c; rm src/main.c");
        assert_contains!(workspace.cli(&["show", &id]), "their work");
        let server = workspace.server();
        let state = format!("STATE_FILE={}", workspace.world.state_file().display());
        for arguments in [&*id, "--since 1h"] {
            for prefix in ["env", "env -i HOME=/tmp"] {
                let result = server.inside(&format!("{prefix} {state} ./product show {arguments}"));
                let said = format!("{}{}", result["stdout"], result["stderr"]);
                assert!(
                    said.contains("mcp-wezterm: ") || said.contains("0 record(s)"),
                    "{result}"
                );
                assert!(!said.contains("main.c"), "{result}");
                assert!(!said.contains("their work"), "{result}");
            }
        }
    });
    let world = World::new();
    let result = world.server().exec(&format!("{BINARY} show --since 1h"));
    assert_contains!(result["stderr"], "does not run from an agent's command");
}

#[test]
fn records_of_format_1_show_what_they_can() {
    let mut world = World::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/state-format-1");
    let mut copy = world.command("cp");
    assert_eq!(
        world
            .run(copy.arg("-r").arg(fixture).arg(world.outside("state")))
            .code,
        0
    );
    world.set("STATE_FILE", world.outside("state/sessions.json"));
    let show = |id| world.cli(&["show", id]).stdout;
    assert_contains!(
        show("4wdpm4z9pv4z"),
        "exit code 3",
        "\n  out\n",
        "\n  err\n"
    );
    assert_contains!(
        show("8vxwepq8z9p4"),
        "exit code 7",
        "\n  not read é\n  100%\n"
    );
    assert_contains!(
        show("57dxjae2qgne"),
        "exit code 0",
        "mcp-wezterm logs s36tj1ap50"
    );
    assert_contains!(show("6ccdt6v7qcj9"), "interrupted", "\n  last words\n");
    assert_contains!(
        world.cli(&["show", "--since", "2026-12-25"]).stdout,
        "7 record(s)"
    );

    // Its first record is of 10:39:39 UTC.
    world.set("TZ", "JST-9");
    assert_contains!(world.cli(&["audit"]).stdout, "2026-12-25 19:39:39 ");
    assert_contains!(
        world.cli(&["show", "n03pad46jjn7"]).stdout,
        "2026-12-25 19:39:39+09:00"
    );
    assert_has!(world.audit()[0], "time": "2026-12-25T10:39:39.069Z");
    for (since, count) in [
        ("2026-12-25 19:39:39", 7),
        ("2026-12-25T19:40", 0),
        ("2026-12-25T10:40Z", 0),
        ("2026-12-25 19:39:39+09:00", 7),
    ] {
        let listed = world.cli(&["audit", "--json", "--since", since]).stdout;
        assert_eq!(listed.lines().count(), count, "{since}");
    }
}

#[test]
fn a_mistyped_label_is_an_error_that_names_the_labels() {
    let world = World::new();
    let server = world.server();
    server.exec("echo hi");
    id_of(&world, "echo hi");
    drop(server);
    for subcommand in ["audit", "show", "changes", "diff", "undo"] {
        let with = |label| world.cli(&[subcommand, "--since", "1h", "--agent", label]);
        let ran = with("test@home");
        assert_eq!((ran.code, &*ran.stdout), (1, ""), "{subcommand}");
        assert_contains!(ran.stderr, "no agent `test@home`", "tests@home");
        assert_eq!(with("tests@home").code, 0, "{subcommand}");
    }
}

#[test]
fn a_command_is_shown_with_its_walls_and_its_input() {
    on_system(System::ThisKernel, |workspace| {
        workspace.as_person("mkdir -p ~/.ssh; echo key >~/.ssh/id_walled");
        let server = workspace.server();
        let command = with(
            inside("cat - ~/.ssh/id_walled"),
            json!({ "stdin": "fed to it" }),
        );
        server.call("exec_once", command);
        let sheet = shown(&workspace.world, "id_walled", "\nWall ");
        let wall = sheet.lines().find(|line| line.starts_with("Wall "));
        assert_contains!(wall.unwrap(), ".ssh/id_walled");
        assert_contains!(sheet, "Standard input:\n  fed to it");
    });
}

#[test]
fn input_that_was_let_through_is_listed_with_its_command() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    assert_has!(session.run("read -r -p 'Name? ' name; echo hello $name"), "status": "waiting_input");
    session.send("typed-name\r");
    assert_contains!(shown(&world, "read -r", "hello typed-name"), "Output:");
    assert_contains!(shown(&world, "read -r", "send_input"), "typed-name");
    assert_contains!(
        shown(&world, "typed-name", "Part of"),
        id_of(&world, "read -r")
    );
}

#[test]
fn a_command_is_shown_with_what_the_person_did_to_it() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    let person = Terminal::attach(&world, &session.id);
    let call = sleeping(&world, 451, |it| session.begin("run_command", it));
    person.press("\x03");
    server.outcome(call).unwrap();
    sleeping(&world, 452, |it| session.begin("run_command", it));
    sleeping(&world, 453, |it| server.begin("exec_once", it));
    act(&world, &["stop", "--all", "--reason", "wrong branch"]);
    act(&world, &["resume", "--all"]);
    session.run("true");
    shown(&world, "sleep 451", "Person    pressed Ctrl-C\n");
    for command in ["sleep 452", "sleep 453"] {
        shown(
            &world,
            command,
            "Person    stopped it, and gave this reason: \"wrong branch\"",
        );
        let id = id_of(&world, command);
        recorded(&world, |it| {
            it["during"] == id && it["reason"] == "wrong branch"
        });
    }
}

#[test]
fn a_call_that_was_answered_later_is_not_said_never_to_have_run() {
    let world = World::new();
    let server = world.asking_server();
    let soon = with(asked("touch ./x"), json!({ "wait_s": 0.1 }));
    server.refused("confirm_pending", "exec_once", soon);
    act(&world, &["approve", &question(&world, "./x")]);
    server.call("exec_once", asked("touch ./x"));
    shown(&world, "touch ./x", "A later record has the answer");
}
