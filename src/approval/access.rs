//! The text of the questions about a project and about a connection.

use std::net::IpAddr;
use std::path::Path;

use super::columns::columns;
use super::prompt::{BAR, Prompt, fact, quote_block};
use super::summary::{COLUMNS, cut, cut_middle};
use crate::config::Project;
use crate::store::grants::Connection;
use crate::text::inert;

const PROJECT_HEADING: &str = "Let agents work in this project?";

impl Prompt {
    fn folders(&self) -> impl Iterator<Item = String> {
        let folders = self.project.iter().flat_map(Project::folders);
        folders.map(|folder: &Path| folder.to_string_lossy().into_owned())
    }

    pub(super) fn render_project(&self, shortcomings: &[String]) -> String {
        let mut out = format!("{PROJECT_HEADING}\n\n");
        for folder in self.folders() {
            out += &fact("Writes", &folder);
        }
        out += &fact(
            "Means",
            "their commands can read, change and delete what is there",
        );
        for shortcoming in shortcomings {
            out += &fact("WARNING", shortcoming);
        }
        out + &self.closing_facts()
    }

    pub(super) fn summarize_project(&self, shortcomings: &[String]) -> String {
        let warning = match shortcomings {
            [] => "",
            _ => " WARNING BELOW: this system cannot enforce every wall",
        };
        let mut lines = vec![format!("{PROJECT_HEADING}{warning}")];
        lines.extend(self.folders().map(|folder| fit("Writable: ", &folder, "")));
        lines.push("Answer remember, and this project is not asked about again".into());
        lines[..3.min(lines.len())].join("\n")
    }

    pub(super) fn render_connection(&self, to: &Connection, command: &str) -> String {
        let mut out = format!("Connect to {}?\n\n", inert(&to.to_string()));
        if let Some(address) = to.private_address {
            out += &fact("WARNING", &private(address));
        }
        if let Some(root) = self.folders().next() {
            out += &fact("Project", &root);
        }
        out += &self.closing_facts();
        quote_block(&mut out, "The command that asked first\n", command);
        out
    }

    pub(super) fn summarize_connection(&self, to: &Connection, command: &str) -> String {
        let place = match (to.private_address, self.folders().next()) {
            (Some(address), _) => private(address),
            (None, Some(root)) => fit("For the project ", &root, ""),
            (None, None) => fit("For the profile ", &self.profile, ""),
        };
        let command = cut(&format!("{BAR}{}", inert(command)), COLUMNS);
        [fit("Connect to ", &to.to_string(), "?"), place, command].join("\n")
    }

    fn closing_facts(&self) -> String {
        let answers = self.answers().map(|(label, grant)| fact(label, &grant));
        fact("Profile", &self.profile)
            + &fact("Why", &self.why)
            + "\n"
            + &answers.collect::<String>()
    }
}

fn fit(start: &str, name: &str, end: &str) -> String {
    let room = COLUMNS - columns(start) - columns(end);
    format!("{start}{}{end}", cut_middle(&inert(name), room))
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
    use crate::approval::prompt::{FirstAsker, Subject};

    fn question(command: &str, address: Option<&str>) -> Prompt {
        let to = Connection {
            host: "db.example".into(),
            port: 5432,
            private_address: address.map(|address| address.parse().unwrap()),
        };
        let command = FirstAsker(command.into());
        Prompt {
            subject: Subject::Connection { to, command },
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
