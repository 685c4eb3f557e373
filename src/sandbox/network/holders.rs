//! Says who holds a port. A command cannot find that out, since Landlock keeps it from the
//! descriptors of processes outside its own sandbox.
//!
//! The tools that ask about ports are recognised only in the start of a command's text, and not inside a
//! script.

use crate::sandbox::lookups::Lookups;
use crate::sys::processes::{descendants, stat};
use crate::sys::sockets::{BoundSocket, Transport, on_port};
use crate::text::inert;

/// Finding a socket's holder goes through every process.
const MAX_EXAMINED_SOCKETS: usize = 32;
const MAX_NAMED_PORTS: usize = 8;
/// Smaller numbers in a command are descriptors, signals and counts.
const LOWEST_PORT: u16 = 20;

pub(super) struct Holder {
    /// A sentence that names the port, the process and the way on.
    pub(super) text: String,
    is_projects: bool,
    /// It is in the command's own sandbox, where `lsof` sees it.
    is_visible: bool,
}

pub(super) fn describe(socket: &BoundSocket, lookups: &dyn Lookups) -> Holder {
    let pid = socket.holder();
    let neighbour = pid.and_then(|pid| lookups.neighbour(pid));
    let is_visible = pid.is_some_and(|pid| descendants().contains(&pid));
    let is_projects = is_visible || neighbour.as_ref().is_some_and(|one| one.may_be_reached);
    let process = pid.map_or(format!("a program of user {}", socket.user), |pid| {
        let name = stat(pid).map_or("unknown".into(), |stat| inert(&stat.name));
        format!("process {} ({name})", pid.as_raw_pid())
    });
    let kill = format!(
        "To free it, run `kill {}`",
        pid.map_or(0, |pid| pid.as_raw_pid())
    );
    let rest = match neighbour {
        _ if is_visible => format!("of this session. {kill}"),
        Some(one) if is_projects && one.may_be_signalled => {
            format!("of this project's session {}. {kill}", one.session)
        }
        Some(one) if is_projects => format!(
            "of this project's session {0}. To free it, call kill_session with session_id {0}",
            one.session
        ),
        _ => "outside this project's sandboxes. Use another port, or ask the person to free it"
            .into(),
    };
    Holder {
        text: format!("port {} is held by {process} {rest}", socket.address.port()),
        is_projects,
        is_visible,
    }
}

/// What `command` could not show, if it asks who holds a port: the holders of the ports that it
/// names, or else those of the project's ports.
pub(super) fn hidden_from(command: &str, lookups: &dyn Lookups) -> Vec<String> {
    let Some(ports) = ports_asked_about(command) else {
        return Vec::new();
    };
    let all = if ports.is_empty() { &[0][..] } else { &ports };
    let sockets = (all.iter()).flat_map(|port| on_port(Transport::Tcp, *port).unwrap_or_default());
    let user = rustix::process::getuid().as_raw();
    let sockets = sockets.filter(|socket| !ports.is_empty() || socket.user == user);
    (sockets.take(MAX_EXAMINED_SOCKETS))
        .map(|socket| describe(&socket, lookups))
        .filter(|holder| !holder.is_visible && (holder.is_projects || !ports.is_empty()))
        .map(|holder| holder.text)
        .collect()
}

/// None unless the command runs a tool that lists the holders of ports.
fn ports_asked_about(command: &str) -> Option<Vec<u16>> {
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c);
    let words: Vec<_> = command.split(is_separator).collect();
    let has = |word| words.contains(&word);
    let has_option = |letter| {
        (words.iter())
            .any(|word| word.starts_with('-') && !word.starts_with("--") && word.contains(letter))
    };
    let asks = (has("lsof") && has_option('i'))
        || (has("fuser") && has("tcp"))
        || ((has("ss") || has("netstat")) && has_option('p'));
    let ports = words.iter().filter_map(|word| word.parse().ok());
    asks.then(|| {
        ports
            .filter(|port| *port >= LOWEST_PORT)
            .take(MAX_NAMED_PORTS)
            .collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_about_ports_is_told_from_other_uses_of_the_tools() {
        for (command, ports) in [
            ("kill -9 $(lsof -ti:5173 2>/dev/null)", Some(vec![5173])),
            ("/usr/bin/fuser -k 3000/tcp", Some(vec![3000])),
            ("ss -ltnp | head -50", Some(vec![])),
            ("lsof build.log", None),
            ("ss -ltn", None),
            ("mkdir -p css", None),
        ] {
            assert_eq!(ports_asked_about(command), ports, "{command}");
        }
    }
}
