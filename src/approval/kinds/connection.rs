//! The question whether a running command may connect to a host.

use std::net::IpAddr;

use super::kind::{Kind, Terms};
use crate::approval::columns::{COLUMNS, cut, fit};
use crate::approval::prompt::{BAR, Prompt, fact, quote_block};
use crate::approval::subject::ConnectionQuestion;
use crate::permissions::Allowed;
use crate::text::inert;

impl Kind for ConnectionQuestion {
    fn render(&self, prompt: &Prompt) -> String {
        let mut out = format!("Connect to {}?\n\n", inert(&self.to.to_string()));
        if let Some(address) = self.to.private_address {
            out += &fact("WARNING", &private(address));
        }
        if let Some(program) = &self.to.program {
            out += &fact(
                "Program",
                &format!("{program}, which is not this project's"),
            );
        }
        if let Some(project) = &prompt.project {
            out += &fact("Project", &project.root.to_string_lossy());
        }
        out += &prompt.closing_facts();
        quote_block(&mut out, "The command that asked first\n", &self.command);
        out
    }

    fn summary(&self, prompt: &Prompt) -> String {
        let place = match (self.to.private_address, &prompt.project) {
            _ if let Some(program) = &self.to.program => {
                fit("On this machine, behind it: ", program, "")
            }
            (Some(address), _) => private(address),
            (None, Some(project)) => fit("For the project ", &project.root.to_string_lossy(), ""),
            (None, None) => fit("For the profile ", &prompt.profile, ""),
        };
        let command = cut(&format!("{BAR}{}", inert(&self.command)), COLUMNS);
        [
            fit("Connect to ", &self.to.to_string(), "?"),
            place,
            command,
        ]
        .join("\n")
    }

    fn grants(&self, _: &Prompt) -> Vec<Allowed> {
        vec![Allowed::Connection {
            to: self.to.clone(),
        }]
    }

    fn terms(&self, prompt: &Prompt) -> Terms {
        Terms {
            once: "this command only",
            what: self
                .to
                .program
                .as_ref()
                .map_or("this host and port", |_| "this port and program")
                .into(),
            place: prompt.place_of_grant(" under this profile"),
            ..Terms::default()
        }
    }
}

fn private(address: IpAddr) -> String {
    let kind = match address.to_canonical() {
        plain if plain.is_loopback() => "a LOOPBACK address, on this machine",
        IpAddr::V4(plain) if plain.is_link_local() => "a private, LINK-LOCAL address",
        IpAddr::V6(plain) if plain.is_unicast_link_local() => "a private, LINK-LOCAL address",
        _ => "a PRIVATE address, in your own network",
    };
    format!("That is {address}: {kind}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::approval::subject::Subject;
    use crate::permissions::Connection;

    fn question(command: &str, address: Option<&str>) -> Prompt {
        let to = Connection {
            program: None,
            host: "db.example".into(),
            port: 5432,
            private_address: address.map(|address| address.parse().unwrap()),
        };
        let command = command.into();
        Prompt {
            subject: Subject::Connection(ConnectionQuestion { to, command }),
            ..Prompt::default()
        }
    }

    #[test]
    fn a_connection_is_one_question_whichever_command_makes_it() {
        assert_eq!(question("psql", None), question("make", None));
        assert_ne!(question("psql", None), question("psql", Some("10.0.0.1")));
    }

    #[test]
    fn a_connection_shows_its_host_first_and_what_kind_of_address_that_is() {
        for (address, kind) in [("10.0.0.1", "PRIVATE"), ("fe80::1", "LINK-LOCAL")] {
            let prompt = question("psql\nWhy     harmless", Some(address));
            for text in [prompt.summary(), prompt.render()] {
                assert!(text.starts_with("Connect to db.example:5432?\n"), "{text}");
                assert!(text.contains(address) && text.contains(kind), "{text}");
                assert!(text.contains("┃ psql") && !text.contains("\nWhy     harmless"));
            }
        }
    }
}
