//! A private sshd on a loopback port, with its own keys and configuration.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Stdio;

use super::{Owned, World, find, until};

/// Gives the far side its own HOME, and runs the command through the login shell that a test chose.
const LOGIN: &str = r#"#!/bin/sh
export HOME="$TEST_WORLD/remote"
cd
[ ! -r .login ] || . ./.login
exec "${LOGIN_SHELL:-/bin/sh}" -c "$SSH_ORIGINAL_COMMAND"
"#;

pub struct Sshd {
    pub process: Owned,
    pub port: u16,
    pub home: PathBuf,
    log: PathBuf,
}

impl Sshd {
    /// Writes `~/ssh_config`, with the aliases `box`, `hop` (through `box`), `stranger` (its key is
    /// not known) and `locked` (our key has the passphrase "open sesame").
    pub fn start(world: &World) -> Self {
        Self::with(world, "")
    }

    /// With more lines for sshd's own configuration.
    pub fn with(world: &World, settings: &str) -> Self {
        let root = world.outside("").display().to_string();
        for (key, passphrase) in [("host_key", ""), ("key", ""), ("locked_key", "open sesame")] {
            let made = world.run(
                world
                    .command("ssh-keygen")
                    .args(["-q", "-t", "ed25519", "-a", "1", "-N", passphrase, "-f"])
                    .arg(world.outside(key)),
            );
            assert_eq!(made.code, 0, "{}", made.stderr);
        }
        let public = |key: &str| fs::read_to_string(world.outside(&format!("{key}.pub"))).unwrap();
        fs::write(
            world.outside("authorized"),
            public("key") + &public("locked_key"),
        )
        .unwrap();
        fs::write(
            world.outside("known_hosts"),
            format!("known {}", public("host_key")),
        )
        .unwrap();
        fs::write(world.outside("login"), LOGIN).unwrap();
        fs::create_dir(world.outside("remote")).unwrap();
        // sshd insists on this folder when it runs as root.
        let _ = fs::create_dir("/run/sshd");
        let config = format!(
            "ListenAddress 127.0.0.1\nHostKey {root}host_key\nAuthorizedKeysFile {root}authorized\nPidFile none\nStrictModes no\n\
             UsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitUserRC no\n\
             SetEnv TEST_WORLD={root} HOME={root}remote\nForceCommand exec sh {root}login\n"
        );
        fs::write(world.outside("sshd_config"), config + settings).unwrap();
        let log = world.outside("sshd.log");
        // Another test may take the port between our look and sshd's bind.
        let (process, port) = until("sshd listens", || {
            let port = TcpListener::bind("127.0.0.1:0")
                .unwrap()
                .local_addr()
                .unwrap()
                .port();
            let mut command = world.command(find("sshd").unwrap());
            command
                .args(["-D", "-p", &port.to_string(), "-f"])
                .arg(world.outside("sshd_config"))
                .arg("-E")
                .arg(&log);
            let mut process = Owned::spawn(command.stderr(Stdio::null()));
            let listening = || {
                fs::read_to_string(&log)
                    .unwrap_or_default()
                    .contains(&format!("listening on 127.0.0.1 port {port}"))
            };
            let is_up = until("sshd starts or fails", || {
                process
                    .0
                    .try_wait()
                    .unwrap()
                    .map(|_| false)
                    .or(listening().then_some(true))
            });
            (is_up && TcpStream::connect(("127.0.0.1", port)).is_ok()).then_some((process, port))
        });
        world.write(
            "ssh_config",
            &format!(
                "Host hop\n  ProxyJump box\nHost stranger\n  HostKeyAlias unknown\nHost locked\n  IdentityFile {root}locked_key\n\
                 Host * !locked\n  IdentityFile {root}key\nHost *\n  HostName 127.0.0.1\n  Port {port}\n  HostKeyAlias known\n\
                 UserKnownHostsFile {root}known_hosts\n  GlobalKnownHostsFile none\n  IdentitiesOnly yes\n  IdentityAgent none\n"
            ),
        );
        Self {
            process,
            port,
            home: world.outside("remote"),
            log,
        }
    }

    pub fn write(&self, name: &str, content: &str) {
        let path = self.home.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn logins(&self) -> usize {
        fs::read_to_string(&self.log)
            .unwrap()
            .matches("Accepted publickey")
            .count()
    }

    /// The processes that serve its open connections.
    pub fn connections(&self) -> Vec<u32> {
        let children = |pid: u32| -> Vec<u32> {
            let list =
                fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
            list.split_whitespace()
                .map(|pid| pid.parse().unwrap())
                .collect()
        };
        let is_sshd = |pid: &u32| {
            fs::read_to_string(format!("/proc/{pid}/comm"))
                .is_ok_and(|name| name.starts_with("sshd"))
        };
        let first = children(self.process.pid());
        first
            .iter()
            .copied()
            .chain(first.iter().flat_map(|&pid| children(pid)))
            .filter(is_sshd)
            .collect()
    }
}
