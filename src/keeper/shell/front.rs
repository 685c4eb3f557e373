//! Finding the program that the terminal's input would reach, and what it is doing.

use rustix::process::Pid;

use super::terminal::{Mode, Terminal};
use crate::sys::processes::{self, Stat};
use crate::sys::waiting::{self, Reading, Tty};

#[derive(Clone, Debug)]
pub(super) struct Front {
    pub(super) pid: Option<Pid>,
    pub(super) name: Option<String>,
    pub(super) reading: Reading,
    /// Whether it is on another terminal, to which a program such as sudo or ssh passes the input.
    pub(super) is_relayed: bool,
}

impl Front {
    pub(super) fn remote() -> Self {
        Self {
            pid: None,
            name: Some("ssh".into()),
            reading: Reading::Unknown,
            is_relayed: true,
        }
    }

    /// With `looks_outside`, also among processes that are not the shell's, which is slow.
    pub(super) fn find(shell: Pid, terminal: &Terminal, looks_outside: bool) -> Self {
        let (group, mode) = (terminal.foreground_group(), terminal.mode());
        let mut ours = family(vec![shell]);
        ours.retain(|(_, stat)| stat.group == group);
        let front = Self::among(&ours, shell, Tty::Path(&terminal.path));
        let is_full_screen = terminal.full_screen.is_some();
        let may_relay = mode == Mode::Raw || ours.iter().any(|(_, stat)| stat.name == "sudo");
        if may_relay
            && front.reading != Reading::Blocked
            && let Some(inner) = Self::behind(&ours, shell)
            // An editor may run terminals of its own, and still read its keys.
            && (inner.reading != Reading::No || !is_full_screen)
        {
            return inner;
        }
        let is_taken_over = mode != Mode::Lines || is_full_screen;
        let outside = (front.pid)
            .filter(|_| looks_outside && is_taken_over && front.reading == Reading::No)
            .and_then(|since| waiting::outside_reader(&terminal.path, since));
        outside.map_or(front, |pid| {
            Self::among(&family(vec![pid]), shell, Tty::Path(&terminal.path))
        })
    }

    /// The foreground of the innermost terminal that `relays` have opened.
    fn behind(relays: &[(Pid, Stat)], shell: Pid) -> Option<Self> {
        let outer = relays.first()?.1.session;
        let roots = relays.iter().map(|(pid, _)| *pid);
        let mut below = family(roots.filter(|pid| *pid != shell).collect());
        below.retain(|(_, stat)| {
            stat.terminal != 0 && stat.session != outer && stat.group == stat.front
        });
        let (session, inner) = below
            .last()
            .map(|(_, stat)| (stat.session, stat.terminal))?;
        below.retain(|(_, stat)| stat.session == session);
        Some(Self {
            is_relayed: true,
            ..Self::among(&below, shell, Tty::Device(inner))
        })
    }

    fn among(group: &[(Pid, Stat)], shell: Pid, terminal: Tty<'_>) -> Self {
        let (mut reading, mut reader) = (Reading::No, None);
        for process in group {
            match waiting::reading(process.0, terminal) {
                Reading::No => {}
                Reading::Unknown => reading = Reading::Unknown,
                known => {
                    (reading, reader) = (known, Some(process));
                    break;
                }
            }
        }
        // The shell itself is in front only for want of job control, or of any other program.
        let named = (reader.or(group.iter().find(|(pid, _)| *pid != shell))).or(group.first());
        Self {
            pid: named.map(|(pid, _)| *pid),
            name: named.map(|(_, stat)| stat.name.clone()),
            reading,
            is_relayed: false,
        }
    }
}

fn family(roots: Vec<Pid>) -> Vec<(Pid, Stat)> {
    let all = processes::family(roots).into_iter();
    all.filter_map(|pid| Some((pid, processes::stat(pid)?)))
        .collect()
}
