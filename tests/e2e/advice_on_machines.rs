//! Notes about sudo, devices and memory are followed on a machine that the test plays in its own mount namespace.

use std::fs;

use rustix::process::Signal;

use crate::advice::following;
use crate::support::workspace::*;
use crate::support::*;

/// Runs `test` with mounts of its own, if the tests run as root.
fn as_root(why: &str, test: impl FnOnce()) {
    match rustix::process::getuid().is_root() {
        true => in_namespaces(&[], test),
        false => skip(why),
    }
}

fn prepare(world: &World, script: &str) {
    let ran = world.run(world.command("sh").args(["-ec", script]));
    assert_eq!(ran.code, 0, "{}", ran.stderr);
}

#[test]
fn sudo_runs_outside_the_walls_as_the_note_says() {
    needs!("sudo");
    as_root("only root can give sudo rules of its own", || {
        let machine = World::new();
        machine.write(
            "sudoers",
            "Defaults !fqdn, !syslog\nALL ALL=(ALL) NOPASSWD: ALL\n",
        );
        prepare(
            &machine,
            "chmod 440 ~/sudoers; mount --bind ~/sudoers /etc/sudoers",
        );
        // bubblewrap, which plays the system without user namespaces, would itself keep sudo from working.
        for system in [System::ThisKernel, System::LandlockAbi3] {
            on_system(system, |workspace| {
                workspace.world.write("src/app/install", "sudo -n id -u");
                let server = workspace.server();
                for command in ["sh install", "sudo -n id -u"] {
                    let note = server.meets_wall(command);
                    assert_contains!(note, "refused sudo");
                    assert_has!(following(&server, command, &note), "stdout": "0\n");
                }
            });
        }
    });
}

#[test]
fn a_gpus_devices_are_all_opened_by_the_argument_in_the_note() {
    needs!("python3");
    as_root("only root can make a device", || {
        // The GPU's devices are further names for /dev/zero, in a /dev of the test's own.
        let machine = World::new();
        prepare(
            &machine,
            "mkdir ~/dev; mount -t tmpfs -o mode=755 dev ~/dev; cd ~/dev; mkdir pts shm nvidia-caps
            cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/ptmx /dev/fd /dev/std* .
            for name in nvidia0 nvidiactl nvidia-uvm; do mknod -m 666 $name c 1 5; done
            chmod 1777 shm; mount --bind /dev/pts pts; cd /; mount --move ~/dev /dev",
        );
        on_each_system(|workspace| {
            workspace.world.write(
                "src/app/train.py",
                "for name in 'ctl', '0', '-uvm': print(len(open('/dev/nvidia' + name, 'r+b', 0).read(1)))",
            );
            let (server, command) = (workspace.server(), "python3 train.py");
            let note = server.meets_wall(command);
            assert_contains!(note, "/dev/nvidiactl", "`write_paths: ");
            assert_has!(following(&server, command, &note), "stdout": "1\n1\n1\n");
            server.meets_wall(command);
        });
    });
}

/// The test plays the kernel, since a real shortage would hit other processes.
#[test]
fn a_job_that_was_killed_for_memory_ends_well_with_fewer_workers_or_a_higher_limit() {
    in_namespaces(&[], || {
        let world = World::new();
        world.write("vmstat", "pgfault 9\noom_kill 0\n");
        prepare(&world, "mount --bind ~/vmstat /proc/vmstat");
        let server = world.server();
        let mut kills = 0;
        let mut build = |workers: usize, room: usize| {
            let command = format!(
                "rm -f go; for _ in $(seq {workers}); do ({UNTIL_GO}) & echo $! >>begun; done; mv begun workers
                for pid in $(cat workers); do wait $pid || exit; done"
            );
            let call = server.begin("exec_once", json!({ "command": command }));
            until_true("the workers run", || world.has("workers"));
            let running = world.read("workers");
            if let Some(victim) = running.lines().nth(room) {
                kills += 1;
                world.write("vmstat", &format!("pgfault 9\noom_kill {kills}\n"));
                signal(victim.parse().unwrap(), Signal::KILL);
            }
            world.write("go", "");
            let result = server.outcome(call).unwrap();
            fs::remove_file(world.home.join("workers")).unwrap();
            result
        };
        assert_contains!(
            build(4, 2)["note"],
            "memory ran out",
            "fewer parallel jobs",
            "raise the limit"
        );
        for result in [build(2, 2), build(4, 4)] {
            assert_eq!(
                (&result["exit_code"], result.get("note")),
                (&json!(0), None)
            );
        }
    });
}
