//! Sessions print numbered lines while, at random, servers, viewers and actors are killed, calls are
//! cancelled, other servers take sessions over and run jobs, and floods fill the room for logs.
//! `CHAOS_ROUNDS` and `CHAOS_SEED` choose a longer or another run.
#![cfg(feature = "test-hooks")]

use std::time::{Duration, Instant};

use crate::support::pty::Terminal;
use crate::support::*;

const SESSIONS: usize = 20;
/// A server takes a result to have arrived once it has been out for this long.
const DELIVERY_TIME: Duration = Duration::from_millis(150);
const PRINTER: &str = "i=0; until [ -e stop ]; do for j in 1 2 3 4 5; do echo \"<$((i += 1))>\"; done; sleep 0.1; done; echo \"total $i\"; (exit 9)";

/// What the agent has been given of one session, by offset: a repeat must agree, and a gap fails.
#[derive(Default)]
struct Transcript(String);

impl Transcript {
    /// None while the session's actor is down, or its keeper has not noticed the last server's death.
    fn read(&mut self, server: &Server, id: &str, arguments: Value) -> Option<Value> {
        let page = match server.outcome(server.session(id).begin("read_output", arguments)) {
            Err(error) if error.starts_with("internal: ") || error.starts_with("busy: ") => {
                return None;
            }
            page => page.unwrap(),
        };
        let (start, new) = (
            page["start_cursor"].as_u64().unwrap() as usize,
            text(&page["stdout"]),
        );
        assert!(
            start <= self.0.len(),
            "{id} skipped from {} to {start}",
            self.0.len()
        );
        let known = (self.0.len() - start).min(new.len());
        assert_eq!(self.0[start..start + known], new[..known]);
        self.0 += &new[known..];
        Some(page)
    }
}

#[test]
fn no_line_or_session_is_lost() {
    let (rounds, seed) = (setting("CHAOS_ROUNDS", 25), setting("CHAOS_SEED", 1));
    let mut world = World::with("MAX_DISK_MIB: 32");
    world.set("LOG_FILE", world.home.join("log"));
    let quiet_server = || {
        Server::spawn(world.command(BINARY).stderr(std::process::Stdio::null()))
            .initialized(json!({}))
    };
    let (mut server, mut dice, mut viewers, mut failures) =
        (quiet_server(), Dice(seed), Vec::new(), 0);
    let mut sessions: Vec<_> = (0..SESSIONS)
        .map(|_| {
            (
                server.start(json!({ "profile": "free" })).id,
                Transcript::default(),
            )
        })
        .collect();
    for (id, _) in &sessions {
        server
            .session(id)
            .call("send_input", json!({ "data": format!("{PRINTER}\n") }));
    }
    let (other, mut jobs) = (quiet_server(), Vec::new());
    for round in 0..rounds {
        // The sessions' own logs are the smaller ones, and must not pay for a flood.
        let command = match dice.below(4) {
            0 => format!("yes {} | head -c 20000000; echo {round}", "x".repeat(99)),
            _ => format!("sleep 0.0{}; echo {round}", dice.below(10)),
        };
        jobs.push(other.call(
            "exec_once",
            json!({ "command": format!("sleep 0.05; {command}"), "wait_s": 0 }),
        ));
        let doomed = other.begin("exec_once", json!({ "command": "sleep 999" }));
        std::thread::sleep(Duration::from_micros(dice.below(5000) as u64));
        other.cancel(doomed);
        for _ in 0..SESSIONS / 2 {
            let (id, transcript) = &mut sessions[dice.below(SESSIONS)];
            transcript.read(
                &server,
                id,
                json!({ "max_bytes": 1 + dice.below(3000), "wait_s": 0.01 }),
            );
        }
        let (victim, transcript) = &mut sessions[dice.below(SESSIONS)];
        let victim = victim.as_str();
        // More failures than this would rightly make the server give up.
        match if failures < 5 { dice.below(8) } else { 0 } {
            0 | 1 => {
                // Killed with a read under way, whose result is lost.
                let began = Instant::now();
                server.session(victim).begin("read_output", json!({}));
                drop(server);
                let was_late = began.elapsed() >= DELIVERY_TIME;
                (server, failures) = (quiet_server(), 0);
                // Then the cursor has rightly moved on, and a client would have had the result.
                if was_late {
                    let rest = json!({ "cursor": transcript.0.len(), "max_bytes": 1 << 20 });
                    until("it has caught up", || {
                        transcript.read(&server, victim, rest.clone())
                    });
                }
            }
            2 => viewers.push(Terminal::attach(&world, victim)),
            3 if !viewers.is_empty() => drop(viewers.swap_remove(dice.below(viewers.len()))),
            6 => {
                // It cannot end by itself, so a cancel must leave the cursor alone.
                let wait = json!({ "wait_for": "never printed" });
                server.cancel(server.session(victim).begin("read_output", wait));
            }
            7 => {
                let take = json!({ "session_id": victim });
                let _ = other.outcome(other.begin("attach_session", take.clone()));
                until("it is taken back", || {
                    server
                        .outcome(server.begin("attach_session", take.clone()))
                        .ok()
                });
            }
            _ => {
                let actor = ["policy", "confirm", "persistence", victim][dice.below(4)];
                let _ = server.outcome(server.begin(&format!("test/fail/{actor}"), json!({})));
                failures += 1;
            }
        }
    }
    world.write("stop", "");
    let mut lines = 0;
    for (id, transcript) in &mut sessions {
        let is_done = |page: &Value| page["status"] != "running" && page["more"] == false;
        let last = until("all is read", || {
            transcript
                .read(&server, id, json!({ "max_bytes": 1 << 20 }))
                .filter(is_done)
        });
        assert_has!(last, "status": "finished", "exit_code": 9);
        let total: u32 = transcript
            .0
            .rsplit_once("\ntotal ")
            .unwrap()
            .1
            .lines()
            .next()
            .unwrap()
            .parse()
            .unwrap();
        let expected: String = (1..=total).map(|n| format!("<{n}>\n")).collect();
        assert!(transcript.0.contains(&expected), "{id} lacks lines");
        lines += total;
    }
    for (round, started) in jobs.iter().enumerate() {
        let read = json!({ "tail": true, "max_bytes": 200, "wait_s": 30 });
        let result = other.session(text(&started["session_id"])).read(read);
        // The job may have been quicker than the call that started it.
        let printed = [started, &result].map(|it| text(&it["stdout"])).concat();
        assert!(printed.ends_with(&format!("{round}\n")), "{result}");
    }
    until_true("the cancelled jobs are gone", || {
        server.list().len() == SESSIONS
    });
    println!("{rounds} rounds with seed {seed}: {lines} lines, none missing");
}
