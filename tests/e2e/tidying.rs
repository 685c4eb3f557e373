//! A program that is stopped gets its chance to tidy up.

use crate::support::sshd::Sshd;
use crate::support::*;

/// Writes a line for each TERM, and never ends by itself.
const COUNTER: &str = "import signal, sys
log = open(sys.argv[1], 'w', buffering=1)
signal.signal(signal.SIGTERM, lambda *_: print('TERM', file=log))
print('ready', file=log)
while True: signal.pause()";

/// Many programs take a second TERM as the order to quit at once.
#[test]
fn a_stopped_command_gets_term_only_once() {
    needs!("sshd", "ssh", "python3");
    let world = World::with("SSH_CONFIG: ~/ssh_config");
    let _sshd = Sshd::start(&world);
    let (counter, log) = (world.write("counter.py", COUNTER), world.home.join("log"));
    let lines = || std::fs::read_to_string(&log).unwrap_or_default();
    let command = format!(
        "python3 {} {} | cat | cat",
        counter.display(),
        log.display()
    );
    let command = json!({ "command": command });
    let server = world.server();
    for place in [json!({}), json!({ "host": "box" })] {
        let session = server.start(place.clone());
        let ways: [&dyn Fn() -> u64; 2] = [
            &|| server.begin("exec_once", with(command.clone(), place.clone())),
            &|| session.begin("run_command", command.clone()),
        ];
        for begin in ways {
            // On a stalled machine KILL can come before the program has had a turn.
            let heard = until("it has heard a signal", || {
                world.write("log", "");
                let call = begin();
                until_true("it listens", || lines() == "ready\n");
                server.cancel(call);
                until_true("it is gone", || world.processes("counter.py").is_empty());
                until_true("the shell is free", || {
                    session.read(json!({}))["status"] != "running"
                });
                Some(lines()).filter(|heard| heard != "ready\n")
            });
            assert_eq!(heard, "ready\nTERM\n", "{place}");
        }
    }
}
