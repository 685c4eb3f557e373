//! The built-in `workspace` profile: what its commands can do with files, and what they cannot.

use crate::support::pty::Terminal;
use crate::support::workspace::{System, Workspace, inside, on_each_system};
use crate::support::*;

#[test]
fn git_works_with_the_persons_configuration() {
    on_each_system(|workspace| {
        let server = workspace.server();
        server.works("echo more >>README && git switch -qc topic && git commit -qam second && git stash list");
        assert_eq!(server.works("git log -1 --format=%an"), "Test\n");
        server.works(
            "git worktree add -q inner main && git -C inner commit -q --allow-empty -m third",
        );
        server.works("git worktree remove inner && git gc -q");
        assert_eq!(
            workspace.as_person("git status --porcelain; ls -A"),
            ".git\nREADME\n"
        );
    });
}

#[test]
fn nothing_outside_the_project_is_read_or_written() {
    on_each_system(|workspace| {
        let (world, server) = (&workspace.world, workspace.server());
        workspace.as_person("ln -s ~/notes.txt link");
        let earlier = server.inside("echo confidential");
        let log = world
            .folder_of(text(&earlier["session_id"]))
            .join("stdout.log");
        for command in [
            "cat ~/notes.txt",
            "cat link",
            "cat ~/.ssh/id_ed25519",
            "ls ~/.ssh",
            &format!("cat {}", log.display()),
        ] {
            assert_contains!(server.meets_wall(command), "`workspace`", "To go on");
        }
        for command in ["touch ../made", "echo x >>~/.config/identity"] {
            server.meets_wall(command);
        }
        assert_contains!(
            server.inside("echo '#' x >>~/.gitconfig")["note"],
            "sandbox"
        );
        for command in ["mv ~/notes.txt .", "ln ~/notes.txt hard", "rm ~/notes.txt"] {
            assert_ne!(server.inside(command)["exit_code"], 0, "{command}");
        }
        // With user namespaces these land in the project's own home, and the note says so.
        for command in ["echo x >~/notes.txt", "mkdir ~/made"] {
            let result = server.inside(command);
            assert_contains!(result["note"], "sandbox", "_paths");
            assert_eq!(
                result["exit_code"] == 0,
                workspace.system != System::NoUserNamespaces
            );
        }
        assert!(
            !world.has("src/made")
                && !world.has("made")
                && !world.read(".gitconfig").ends_with("x\n")
        );
        assert_eq!(world.read("notes.txt"), "personal\n");
    });
}

#[test]
fn a_command_that_fails_for_another_reason_gets_no_note() {
    on_each_system(|workspace| {
        let server = workspace.server();
        for command in [
            "cat missing",
            "touch locked; chmod 0 locked; cat locked",
            "touch plain; ./plain",
            "echo 'me@box: Permission denied (publickey).' >&2; exit 255",
            "cat /etc/sudoers /etc/security/opasswd",
        ] {
            let result = server.inside(command);
            assert!(
                result["exit_code"] != 0 && result.get("note").is_none(),
                "{command}: {result}"
            );
        }
    });
}

#[test]
fn toolchains_in_the_home_run_and_stay_as_they_are() {
    on_each_system(|workspace| {
        let world = &mut workspace.world;
        world.write(".pyenv/versions/3/data", "from pyenv\n");
        world.write(
            ".pyenv/shims/snake",
            "#!/bin/sh\ncat ~/.pyenv/versions/3/data\n",
        );
        world.write(
            "opt/tool-1/bin/tool",
            "#!/bin/sh\ncat ~/opt/tool-1/lib/data\n",
        );
        world.write("opt/tool-1/lib/data", "from a link\n");
        world.write(".cargo/bin/keep", "");
        world.write(".cargo/credentials.toml", "token = \"abc\"\n");
        world.write(".local/share/diary", "personal\n");
        world.write(
            ".npmrc",
            "registry=http://mirror.test/\n//mirror.test/:_authToken=abc\n",
        );
        let home = world.home.display().to_string();
        world.set("PATH", format!("{home}/src/app/bin:{home}/.pyenv/shims:{home}/.local/bin:{home}/.cargo/bin:/usr/bin:/bin"));
        workspace.as_person("chmod +x ~/.pyenv/shims/* ~/opt/*/bin/*; mkdir ~/.local/bin; ln -s ../../opt/tool-1/bin/tool ~/.local/bin");
        let server = workspace.server();
        assert_eq!(
            server.works("snake; tool; cat ${npm_config_userconfig:-~/.npmrc}"),
            "from pyenv\nfrom a link\nregistry=http://mirror.test/\n"
        );
        for command in [
            "cat ~/.cargo/credentials.toml",
            "cat ~/.local/share/diary",
            "touch ~/.cargo/bin/planted",
            "touch ~/.local/bin/planted",
        ] {
            server.meets_wall(command);
        }
        if workspace.system == System::NoUserNamespaces {
            server.meets_wall("cat ~/.npmrc");
        } else {
            assert_eq!(
                server.works("cat ~/.npmrc"),
                "registry=http://mirror.test/\n"
            );
        }
        // A link on PATH that the agent made leads nowhere.
        server.works("mkdir bin; ln -s ~/notes.txt bin/tool");
        workspace.server().meets_wall("cat ~/notes.txt");
    });
}

#[test]
fn caches_and_temporary_files_last_and_belong_to_one_project() {
    on_each_system(|workspace| {
        let places = match workspace.system {
            System::NoUserNamespaces => "$TMPDIR $CARGO_HOME $XDG_CACHE_HOME",
            _ => "/tmp /dev/shm $CARGO_HOME $XDG_CACHE_HOME",
        };
        workspace.server().works(&format!(
            "for d in {places}; do mkdir -p $d; echo kept >$d/left; done"
        ));
        let (server, count) = (
            workspace.server(),
            format!("for d in {places}; do cat $d/left 2>/dev/null; done | wc -l"),
        );
        assert_eq!(
            server.works(&count),
            format!("{}\n", places.split(' ').count())
        );
        workspace.project = workspace
            .world
            .write("src/other/file", "")
            .with_file_name("");
        assert_eq!(workspace.server().works(&count), "0\n");
        assert!(!workspace.world.has(".cache") && !workspace.world.has(".cargo"));
    });
}

#[test]
fn multiprocessing_sockets_and_new_terminals_work() {
    needs!("python3", "script");
    on_each_system(|workspace| {
        workspace.world.write(
            "src/app/pool.py",
            "import multiprocessing as m\nif __name__ == '__main__':\n    for way in ('fork', 'forkserver'):\n        with m.get_context(way).Pool(2) as p: print(p.map(abs, [-1]))\n    with m.Manager() as shared: print(shared.list([2])[0])\n",
        );
        let server = workspace.server();
        assert_eq!(server.works("python3 pool.py"), "[1]\n[1]\n2\n");
        assert_contains!(
            server.works("script -qec 'test -t 0 && echo on a terminal' /dev/null"),
            "on a terminal"
        );
    });
}

#[test]
fn the_persons_terminals_and_variables_are_out_of_reach() {
    on_each_system(|workspace| {
        workspace.world.set("SERVICE_TOKEN", "abc");
        let person = Terminal::run(workspace.command("sh").args(["-c", "tty; exec cat"]));
        person.shows("\n");
        let terminal = person.shown().trim().to_owned();
        // Root has opened it for the ordinary user.
        workspace
            .world
            .run(workspace.world.command("chmod").args(["666", &terminal]));
        let server = workspace.server();
        assert_ne!(
            server.inside(&format!("echo intruder >{terminal}"))["exit_code"],
            0
        );
        let seen = server.inside(&format!(
            "env; cat /proc/{}/environ /proc/$PPID/environ",
            person.process.pid()
        ));
        assert!(
            text(&seen["stdout"]).contains("HOME=")
                && !text(&seen["stdout"]).contains("SERVICE_TOKEN"),
            "{seen}"
        );
        assert!(!person.shown().contains("intruder"));
    });
}

#[test]
fn what_would_run_outside_the_sandbox_cannot_be_planted() {
    on_each_system(|workspace| {
        workspace.world.write("src/app/.vscode/tasks.json", "{}\n");
        let (server, before) = (
            workspace.server(),
            workspace.as_person("ls -AR . .git/hooks; cat .git/config .vscode/*"),
        );
        for command in [
            "echo x >.git/hooks/pre-commit",
            "echo x >>.git/config",
            "echo x >.vscode/tasks.json",
            "echo x >.mcp.json",
            "mkdir .cursor",
            "echo .. >.git/commondir",
        ] {
            assert_contains!(server.meets_wall(command), "PROTECTED_PATHS");
        }
        for command in ["mv .git aside", "mv .vscode aside", "ln .git/config hard"] {
            assert_ne!(server.inside(command)["exit_code"], 0, "{command}");
        }
        assert_eq!(
            workspace.as_person("ls -AR . .git/hooks; cat .git/config .vscode/*"),
            before
        );
    });
}

#[test]
fn what_git_and_the_shell_reach_by_a_link_or_a_setting_is_protected_too() {
    on_each_system(|workspace| {
        workspace.as_person(
            "set -e; git clone -q . ../lib
            git -c protocol.file.allow=always submodule -q add ~/src/lib sub
            git -C sub config core.hooksPath own-hooks
            git config include.path ../first; git config -f first include.path second
            git config extensions.worktreeConfig true; git config --worktree core.hooksPath tree-hooks
            git config --global core.hooksPath user-hooks
            touch check rc; mkdir -p .git/hooks; ln -s ../../check .git/hooks/pre-push
            ln -sf src/app/rc ~/.zshrc",
        );
        let server = workspace.server();
        for command in [
            "echo x >sub/.git",
            "mkdir sub/own-hooks",
            "echo x >second",
            "mkdir tree-hooks",
            "mkdir user-hooks",
            "echo x >check",
            "echo x >rc",
            "cp .git/HEAD HEAD",
        ] {
            assert_contains!(server.meets_wall(command), "PROTECTED_PATHS");
        }
        server.works("echo more >>sub/README && git -C sub commit -qam second");
        server.works("rm .git/modules/sub/HEAD");
        workspace
            .server()
            .meets_wall("echo x >>.git/modules/sub/config");
    });
}

#[test]
fn a_linked_worktree_commits_to_its_repository_and_reaches_nothing_else_of_it() {
    on_each_system(|workspace| {
        workspace.as_person("git worktree add -q ../linked");
        workspace.project = workspace.world.home.join("src/linked");
        let server = workspace.server();
        server.works("echo new >file && git add file && git commit -qm second");
        for command in [
            "touch ../app/file",
            "cat ../app/README",
            "touch ../app/.git/hooks/x",
            "echo x >.git",
            "echo x >../app/.git/worktrees/linked/commondir",
        ] {
            server.meets_wall(command);
        }
    });
}

#[test]
fn a_session_has_the_same_walls_and_a_prompt_that_names_the_profile() {
    on_each_system(|workspace| {
        let server = workspace.server();
        let session = server.start(json!({ "profile": "workspace" }));
        assert_has!(session.run("cat README; echo /CN=test >/dev/stderr"), "stdout": "app\n/CN=test\n", "exit_code": 0);
        assert_contains!(
            text(&session.run("cat ~/notes.txt")["note"]),
            "sandbox",
            "notes.txt"
        );
        assert_eq!(session.run("false").get("note"), None);
        assert_has!(session.run("read -r line"), "status": "waiting_input");
        session.send("typed\n");
        session.screen_with("[workspace] ~/src/app$");
    });
}

fn with_profile(workspace: &mut Workspace, keys: &str) -> Server {
    let config = format!(
        "profiles:\n  workspace: {{ENABLE_WRITE_COMMANDS: true, CONFIRM_BEFORE_EXEC: false, {keys}}}"
    );
    let file = workspace
        .world
        .write(".config/mcp-wezterm/config.yaml", &config);
    workspace.world.set("CONFIG", file);
    if keys.contains("$PROJECT") {
        workspace.server()
    } else {
        workspace.untrusted_server()
    }
}

#[test]
fn hidden_and_read_paths_hold_inside_and_outside_the_project() {
    on_each_system(|workspace| {
        workspace.world.write("src/app/conf/secret.env", "secret\n");
        workspace.world.write("src/app/lib/code", "");
        workspace.world.write("docs/open", "open\n");
        workspace.world.write("docs/closed/file", "secret\n");
        let keys = "ALLOWED_PATHS: [$PROJECT], READ_PATHS: [~/docs], HIDDEN_PATHS: [$PROJECT/conf/*.env, ~/docs/closed]";
        let server = with_profile(workspace, keys);
        assert_eq!(server.works("touch lib/new; cat ~/docs/open"), "open\n");
        for command in ["cat conf/secret.env", "cat ~/docs/closed/file"] {
            assert_contains!(server.meets_wall(command), "HIDDEN_PATHS");
        }
        server.meets_wall("touch ~/docs/made");
        assert!(
            !server.inside("mv conf moved; grep -r secret . ~/docs")["stdout"]
                .to_string()
                .contains(":secret")
        );
        assert!(workspace.world.has("src/app/conf/secret.env"));
    });
}

#[test]
fn a_profile_that_can_write_the_whole_home_cannot_write_the_grants() {
    on_each_system(|workspace| {
        let server = with_profile(workspace, "ALLOWED_PATHS: [~]");
        workspace.world.write("plant", "touch ~/src/made; cd ~/.mcp-tools/mcp-wezterm; touch state/sessions.json.d/grants/x || mv state aside");
        assert_ne!(server.inside("sh ~/plant")["exit_code"], 0);
        let grants = workspace.world.folder_of("grants");
        assert!(workspace.world.has("src/made") && grants.exists() && !grants.join("x").exists());
    });
}

#[test]
fn doctor_and_the_projects_question_say_what_the_system_cannot_enforce() {
    on_each_system(|workspace| {
        let report = workspace
            .world
            .run(workspace.product().arg("doctor"))
            .stdout;
        assert!(!report.contains("warn profile"), "{report}");
        let server = workspace.untrusted_server();
        server.begin("exec_once", inside("true"));
        let question = server.question();
        for said in [&report, text(&question["params"]["message"])] {
            let lacks = workspace.system == System::NoUserNamespaces;
            assert_eq!(
                said.contains("User namespaces are forbidden"),
                lacks,
                "{said}"
            );
        }
    });
}

#[test]
fn a_link_that_another_projects_agent_made_widens_nothing() {
    on_each_system(|workspace| {
        let home = workspace.world.home.display().to_string();
        workspace
            .world
            .set("PATH", format!("{home}/src/app/bin:/usr/bin:/bin"));
        workspace.world.write("private/bin/tool", "personal\n");
        workspace
            .server()
            .works("mkdir bin; ln -s ~/private/bin/tool bin/tool");
        workspace.project = workspace
            .world
            .write("src/other/file", "")
            .with_file_name("");
        workspace.server().meets_wall("cat ~/private/bin/tool");
    });
}

#[test]
fn a_server_inside_another_guard_still_runs_read_only_commands() {
    on_each_system(|workspace| {
        let binary = workspace.world.binary.display().to_string();
        workspace.as_person(&format!("cp {binary} inner"));
        let nested = workspace.server().inside("HOME=$TMPDIR ./inner exec pwd");
        assert_has!(nested, "exit_code": 0);
        assert_contains!(nested["stdout"], "src/app");
    });
}

#[test]
fn a_program_that_opens_the_terminal_anew_is_seen_to_wait() {
    needs!("less", "script");
    on_each_system(|workspace| {
        let server = workspace.server();
        let session = server.start(json!({ "profile": "workspace" }));
        assert_has!(session.run("seq 100 | less"), "status": "waiting_input");
        assert_has!(session.send("q"), "status": "finished");
        assert_has!(session.run("read x <$(tty)"), "status": "waiting_input");
        assert_has!(session.send("\n"), "status": "finished");
        if matches!(workspace.system, System::ThisKernel) {
            assert_has!(session.run("script -qc 'sleep 1.2; read x' /dev/null"), "status": "waiting_input");
            assert_has!(session.send("\n"), "status": "finished");
        }
    });
}
