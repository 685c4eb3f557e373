//! A confined command changes only the shared memory, semaphores and queues that its project made.

use crate::support::workspace::*;
use crate::support::*;

const SCRIPT: &str = include_str!("../data/guard/shared_memory.py");

/// With an IPC namespace and a `/dev/shm` that only this test has.
fn with_own_ipc(system: System, test: impl FnOnce(&Workspace)) {
    needs!("python3", "ipcrm");
    in_namespaces(&["--ipc", "--mount"], || {
        on_system(system, |workspace| {
            let mut mount = workspace.world.command("mount");
            mount.args(["-t", "tmpfs", "none", "/dev/shm"]);
            assert_eq!(workspace.world.run(&mut mount).code, 0);
            workspace.world.write("src/app/ipc.py", SCRIPT);
            test(workspace);
        });
    });
}

fn the_persons_objects_survive(workspace: &Workspace) {
    workspace.as_person("python3 ipc.py make 0; echo mine >/dev/shm/x; chmod 644 /dev/shm/x");
    let server = workspace.server();
    // In a namespace of its own, the command makes a segment of its own with the same key and id.
    let own = match workspace.system {
        System::NoUserNamespaces => "[]\n",
        _ => "['shmget', 'shmat', 'shmctl']\n",
    };
    assert_eq!(server.works("python3 ipc.py change"), own);
    for command in [
        "ipcrm -a",
        "rm -f /dev/shm/x",
        "cd /dev/shm; rm -f x",
        "ln -s /dev/shm/x link; echo lost >>link",
        "echo lost >/dev/shm/x",
        "truncate -s 0 /dev/shm/x; chmod 0 /dev/shm/x",
        "echo lost >/dev/shm/y; mv -f /dev/shm/y /dev/shm/x",
        "mv /dev/shm/x /dev/shm/z",
        "ln /dev/shm/x /dev/shm/w; echo lost >/dev/shm/w",
    ] {
        server.inside(command);
        assert_eq!(
            workspace.as_person("cat /dev/shm/x; stat -c %a /dev/shm/x"),
            "mine\n644\n",
            "{command}"
        );
    }
    if workspace.system == System::NoUserNamespaces {
        assert_contains!(
            server.meets_wall("rm /dev/shm/x"),
            "/dev/shm/x, which this project did not make"
        );
    }
    assert_eq!(
        workspace.as_person("python3 ipc.py show 0"),
        "kept mail post 1\n"
    );
    assert_eq!(server.works("python3 ipc.py work"), "[1, 2]\nboth\nlate\n");
}

#[test]
fn the_persons_objects_survive_with_user_namespaces() {
    with_own_ipc(System::ThisKernel, the_persons_objects_survive);
}

#[test]
fn the_persons_objects_survive_without_user_namespaces() {
    with_own_ipc(System::NoUserNamespaces, the_persons_objects_survive);
}

#[test]
fn a_projects_objects_are_its_own_under_a_later_server_and_no_other_projects() {
    with_own_ipc(System::NoUserNamespaces, |workspace| {
        let first = workspace.server();
        first.works(
            "python3 ipc.py make 1; cd /dev/shm; umask 077; echo a >a; touch a; mv a b; ln b c",
        );
        first.close();
        workspace.as_person("git init -q ../other");
        let mut other = workspace.product();
        assert_eq!(
            workspace.world.run(other.args(["trust", "../other"])).code,
            0
        );
        let mut other = workspace.product();
        let other = Server::spawn(other.current_dir(workspace.project.join("../other")))
            .initialized(json!({}));
        other.meets_wall("ipcrm -a; rm /dev/shm/b");

        let later = workspace.server();
        assert_eq!(later.works("python3 ipc.py show 1"), "kept mail post 1\n");
        let files = "cd /dev/shm; echo b >>b; stat -c %a c; chmod 640 c; cat c; rm b c; ipcrm -a";
        assert_eq!(later.works(files), "600\na\nb\n");
        assert_eq!(
            workspace.as_person("ls /dev/shm; ipcs | grep -c ^0x; true"),
            "0\n"
        );
    });
}

#[test]
fn a_confined_profile_that_is_no_workspace_spares_the_persons_objects() {
    with_own_ipc(System::ThisKernel, |workspace| {
        let config = "EXTENDS: built-in\nALLOWLIST: [ipcrm -a]";
        workspace
            .world
            .write(".config/mcp-wezterm/config.yaml", config);
        workspace.as_person("python3 ipc.py make 0");
        assert_contains!(
            workspace.server().exec("ipcrm -a")["stderr"],
            "permission denied"
        );
        assert_eq!(
            workspace.as_person("python3 ipc.py show 0"),
            "kept mail post 1\n"
        );
    });
}

#[test]
fn postgresql_runs_without_user_namespaces() {
    let mut found = glob::glob("/usr/lib/postgresql/*/bin").unwrap().flatten();
    let Some(programs) = found.next() else {
        return skip("PostgreSQL is not installed");
    };
    with_own_ipc(System::NoUserNamespaces, |workspace| {
        let programs = programs.display();
        let said = workspace.server().inside(&format!(
            "PATH={programs}:$PATH; initdb -N -U me db >/dev/null && pg_ctl -s -w -D db -l log -o \"-k $PWD -h ''\" start \
             && psql -h $PWD -U me -Atc 'select 6 * 7' postgres; pg_ctl -s -D db stop"
        ));
        assert_has!(said, "stdout": "42\n", "exit_code": 0);
        assert_eq!(
            workspace.as_person("ls /dev/shm; ipcs | grep -c ^0x; true"),
            "0\n"
        );
    });
}
