//! Small things that a coding agent does in a workspace, each of which has to work or say why not.

use crate::support::workspace::{System, on_each_system, on_system};
use crate::support::*;

#[test]
fn programs_that_only_an_interactive_shell_finds_come_first_in_jobs_and_sessions() {
    for shell in shells() {
        on_system(System::ThisKernel, |workspace| {
            let world = &mut workspace.world;
            world.set("SHELL", shell);
            world.write("versions/20/bin/rev", "#!/bin/sh\necho the persons own\n");
            let rc = "case $- in *i*) ;; *) return;; esac\nread answer\necho noise\nPATH=$HOME/versions/20/bin:$PATH\n";
            world.write(&format!(".{shell}rc"), rc);
            workspace.as_person("chmod +x ~/versions/20/bin/rev");
            let server = workspace.server();
            assert_eq!(server.works("rev README"), "the persons own\n", "{shell}");
            let session = server.start(json!({ "profile": "workspace" }));
            assert_has!(session.run("rev README"), "stdout": "the persons own\n");
        });
    }
}

#[test]
fn an_rc_file_that_never_returns_costs_only_its_own_path() {
    on_system(System::ThisKernel, |workspace| {
        let world = &workspace.world;
        world.write("tools/bin/greet", "#!/bin/sh\necho hello\n");
        world.write(".profile", "PATH=$HOME/tools/bin:$PATH; . ~/.bashrc");
        world.write(".bashrc", "[[ $- != *i* ]] || exec sleep 600");
        workspace.as_person("chmod +x ~/tools/bin/greet");
        assert_eq!(workspace.server().works("greet"), "hello\n");
    });
}

#[test]
fn a_program_that_was_installed_into_the_caches_is_found_after_all_others() {
    on_each_system(|workspace| {
        let server = workspace.server();
        server.works("mkdir -p $CARGO_HOME/bin $GOPATH/bin; cp /bin/echo $CARGO_HOME/bin/crab; cp /bin/echo $GOPATH/bin/gopher; cp /bin/echo $GOPATH/bin/cat");
        assert_eq!(server.works("crab a; gopher b; cat README"), "a\nb\napp\n");
    });
}

#[test]
fn tools_that_succeed_get_no_note_and_no_warning_of_the_sandboxs_making() {
    needs!("npm", "gdb");
    on_system(System::ThisKernel, |workspace| {
        let server = workspace.server();
        assert_has!(server.inside("npm config get fund"), "stdout": "true\n", "stderr": "");
        assert_contains!(
            server.works("gdb -q -batch -ex run /bin/true"),
            "exited normally"
        );
    });
}

#[test]
fn a_wall_is_named_although_the_tool_has_words_of_its_own_for_it() {
    on_each_system(|workspace| {
        workspace.as_person("git clone -q --bare . ../origin.git; mkdir -p ~/.pyenv/shims");
        let server = workspace.server();
        for command in ["git push ../origin.git main", "git clone ../origin.git"] {
            assert_contains!(server.meets_wall(command), "origin.git");
        }
        let rehash = r#"(: >~/.pyenv/shims/lock) 2>/dev/null || { echo "pyenv: cannot rehash: $HOME/.pyenv/shims isn't writable" >&2; false; }"#;
        assert_contains!(server.meets_wall(rehash), "shims");
        for command in ["git push ../typo.git main", "git clone ../typo.git"] {
            assert_eq!(server.inside(command).get("note"), None, "{command}");
        }
    });
}

#[test]
fn a_sessions_terminal_has_a_name() {
    on_each_system(|workspace| {
        let server = workspace.server();
        let session = server.start(json!({ "profile": "workspace" }));
        assert_has!(session.run("tty >/dev/null"), "exit_code": 0);
    });
}

#[test]
fn java_is_told_of_the_temporary_folder_where_tmp_is_closed() {
    on_system(System::NoUserNamespaces, |workspace| {
        workspace.world.set("JAVA_TOOL_OPTIONS", "-Xss2m");
        let server = workspace.server();
        assert_eq!(
            server.works("printenv JAVA_TOOL_OPTIONS"),
            server.works(r#"echo "-Xss2m \"-Djava.io.tmpdir=$TMPDIR\"""#)
        );
    });
}
