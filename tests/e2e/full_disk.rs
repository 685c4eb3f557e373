//! On a full disk the person can still stop agents, and an agent can still free space.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use crate::support::workspace::*;
use crate::support::*;

/// A tmpfs that holds the state folder and a project. It exists only in the test's mount namespace.
struct Disk(PathBuf);

impl Disk {
    fn mount(workspace: &mut Workspace) -> Self {
        let path = workspace.world.outside("disk");
        fs::create_dir(&path).unwrap();
        let mut mount = workspace.world.command("mount");
        mount.args(["-t", "tmpfs", "-o", "size=8m,nr_inodes=1000", "none"]);
        assert_eq!(workspace.world.run(mount.arg(&path)).code, 0);
        workspace
            .world
            .set("STATE_FILE", path.join("state/sessions.json"));
        workspace.project = path.join("app");
        for folder in [".git", "build"] {
            fs::create_dir_all(workspace.project.join(folder)).unwrap();
        }
        fs::write(workspace.project.join(".gitignore"), "/build\n").unwrap();
        Self(path)
    }

    fn fill_blocks(&self) {
        let mut options = File::options();
        let mut file = options
            .append(true)
            .create(true)
            .open(self.0.join("app/build/big"))
            .unwrap();
        while file.write_all(&[1; 4096]).is_ok() {}
    }

    fn fill_inodes(&self) {
        for number in 0..1000 {
            let _ = File::create(self.0.join(format!("app/build/big{number}")));
        }
    }

    fn free_bytes(&self) -> u64 {
        let disk = rustix::fs::statvfs(&self.0).unwrap();
        disk.f_bavail * disk.f_frsize
    }

    fn reserve(&self) -> PathBuf {
        self.0.join("state/sessions.json.d/reserve")
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = rustix::mount::unmount(&self.0, rustix::mount::UnmountFlags::DETACH);
    }
}

fn on_small_disk(test: impl Fn(&mut Workspace, &Disk)) {
    in_namespaces(&["--mount"], || {
        on_each_system(|workspace| {
            let disk = Disk::mount(workspace);
            test(workspace, &disk);
            person(workspace, &["kill", "--all"]);
        });
    });
}

#[track_caller]
fn person(workspace: &Workspace, arguments: &[&str]) -> String {
    let ran = workspace
        .world
        .run(workspace.command(&workspace.world.binary).args(arguments));
    assert_eq!(ran.code, 0, "{arguments:?}: {}", ran.stderr);
    ran.stdout
}

#[test]
fn an_agent_can_look_around_and_free_space_each_time_that_the_disk_is_full() {
    on_small_disk(|workspace, disk| {
        let server = workspace.server();
        let session = server.start(json!({ "profile": "workspace" }));
        let pieces = || disk.reserve().read_dir().unwrap().count();
        let whole = pieces();
        for fill in [Disk::fill_blocks, Disk::fill_inodes] {
            fill(disk);
            for _ in 0..3 {
                assert_contains!(server.works("ls build"), "big");
                fill(disk);
            }
            // A server that starts only now, too.
            assert_has!(workspace.untrusted_server().inside("rm build/big*"), "exit_code": 0);
            until_true("the space is free", || disk.free_bytes() > 4 << 20);
            fill(disk);
            assert_has!(session.run("rm -f build/big*; ls build"), "exit_code": 0, "stdout": "");
            server.works("true");
            until_true("the reserve is whole again", || pieces() == whole);
        }
    });
}

#[test]
fn the_person_can_deny_pause_resume_revoke_and_kill_even_with_the_reserve_gone() {
    on_small_disk(|workspace, disk| {
        let server = workspace.server();
        let session = server.start(json!({ "profile": "workspace" }));
        let call = server.begin(
            "exec_once",
            json!({ "command": "touch x", "profile": "ops", "wait_s": 60 }),
        );
        let listed = |what| -> Vec<Value> {
            serde_json::from_str(&person(workspace, &[what, "--json"])).unwrap()
        };
        let question = until("the question is open", || listed("questions").pop());
        // A server that writes just now puts pieces back.
        until_true("the reserve is gone", || {
            fs::remove_dir_all(disk.reserve()).is_ok()
        });
        let on_full_disk = |arguments: &[&str]| {
            disk.fill_blocks();
            person(workspace, arguments)
        };
        // Under bwrap the server has a user namespace of its own, and takes no answer from outside that.
        if workspace.system == System::NoUserNamespaces {
            server.answer(&server.question(), "deny");
        } else {
            on_full_disk(&["deny", text(&question["id"])]);
        }
        server.failure(call, "declined");
        on_full_disk(&["pause", "--all"]);
        assert_contains!(
            server.refused("denied", "exec_once", inside("true")),
            "paused"
        );
        on_full_disk(&["resume", "--all"]);
        on_full_disk(&["revoke", text(&listed("grants")[0]["id"])]);
        assert!(listed("grants").is_empty());
        assert_has!(server.call("check_command", inside("true")), "verdict": "confirm");
        assert_contains!(on_full_disk(&["kill", &session.id]), "ended");
        assert_contains!(
            person(workspace, &["audit"]),
            "pause all",
            "resume all",
            "revoke",
            "kill"
        );

        // The audit log's own room is used up too.
        let mut audit = File::options()
            .append(true)
            .open(disk.0.join("state/audit.jsonl"))
            .unwrap();
        disk.fill_blocks();
        while audit.write_all(b"\n").is_ok() {}
        on_full_disk(&["pause", "--all"]);
        assert_contains!(
            server.refused("denied", "exec_once", inside("true")),
            "paused"
        );
        on_full_disk(&["resume", "--all"]);
    });
}

#[test]
fn a_pause_works_when_no_inode_is_left() {
    on_small_disk(|workspace, disk| {
        let server = workspace.server();
        server.works("true");
        disk.fill_inodes();
        person(workspace, &["pause", "--all"]);
        assert_contains!(
            server.refused("denied", "exec_once", inside("true")),
            "paused"
        );
    });
}

#[test]
fn freeing_a_full_disk_of_the_persons_own_file_takes_their_yes() {
    on_small_disk(|workspace, disk| {
        let server = workspace.server();
        server.works("true");
        disk.fill_blocks();
        workspace.as_person("mv build/big thesis");
        let (question, refused) = server.answered("exec_once", inside("rm thesis"), "deny");
        assert_contains!(question, "NO UNDO", "disk is too full");
        assert_has!(refused.unwrap(), "exit_code": 1);
        let (_, freed) = server.answered("exec_once", inside("rm thesis"), "once");
        assert_contains!(freed.unwrap()["note"], "1 file(s) could not be saved");
        until_true("the space is free", || disk.free_bytes() > 4 << 20);
    });
}

#[test]
fn a_file_that_could_not_be_saved_is_removed_unasked_once_there_is_space() {
    on_small_disk(|workspace, disk| {
        let server = workspace.server();
        server.works("true");
        workspace.as_person("seq 100000 >thesis");
        disk.fill_blocks();
        let (_, refused) = server.answered("exec_once", inside(": >thesis"), "deny");
        assert_contains!(refused.unwrap()["note"], "free disk space");
        workspace.as_person("rm build/big");
        server.changes(": >thesis");
    });
}

#[test]
fn a_write_of_gits_settings_that_found_no_room_is_told_and_works_once_there_is() {
    on_small_disk(|workspace, disk| {
        workspace.configure("MAX_UNDO_MIB: 0");
        workspace.as_person("git init -q");
        let server = workspace.server();
        server.works("git init -q sub");
        let settings = || workspace.as_person("cat sub/.git/config");
        let (before, write) = (settings(), "seq -f '# %g' 3000 >>sub/.git/config");
        let failed = server.inside(&format!("cat /dev/zero >build/big 2>&-; {write}"));
        assert_contains!(failed["note"], "No space left", "write the file again");
        assert_eq!(settings().trim(), before.trim());
        fs::remove_file(disk.0.join("app/build/big")).unwrap();
        server.works(write);
        assert!(settings().ends_with("# 3000\n"));
    });
}

#[test]
fn git_adds_objects_again_once_the_state_folder_has_room() {
    on_small_disk(|workspace, disk| {
        workspace.configure("MAX_UNDO_MIB: 0");
        workspace.project = workspace.world.home.join("src/app");
        let server = workspace.server();
        let add = "echo new | git hash-object -w --stdin";
        let call = server.begin(
            "exec_once",
            inside(&format!("touch waits; {UNTIL_GO}; {add}")),
        );
        until_true("it waits", || workspace.world.has("src/app/waits"));
        disk.fill_blocks();
        workspace.as_person("touch go");
        assert_contains!(
            server.outcome(call).unwrap()["note"],
            "make room in the server's state folder"
        );
        fs::remove_file(disk.0.join("app/build/big")).unwrap();
        server.works(add);
    });
}
