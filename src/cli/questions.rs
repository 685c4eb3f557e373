//! `mcp-wezterm questions`, `approve` and `deny`.

use std::io::{self, Write};
use std::process::ExitCode;

use super::person::{require_person, without_secrets};
use super::setup::{Outcome, Setup};
use crate::clock::Moment;
use crate::reason::PersonsReason;
use crate::store::audit::escaped_json;
use crate::store::questions::{self, OpenQuestion, Reply};
use crate::text::{inert, inert_lines};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(super) struct Denial {
    /// A question's id, as `questions` lists it
    id: String,
    /// What to tell the agent
    #[arg(long, value_name = "TEXT", value_parser = PersonsReason::parse)]
    reason: Option<PersonsReason>,
}

#[derive(clap::Args)]
pub(super) struct Approval {
    /// A question's id, as `questions` lists it
    id: String,
    /// Allow what the question names until its server exits
    #[arg(long)]
    always: bool,
    /// Allow what the question names until you revoke it
    #[arg(long, conflicts_with = "always")]
    remember: bool,
}

pub(super) fn list(setup: &Setup, arguments: &Arguments) -> Outcome {
    let open = questions::open(&setup.state);
    let text = if arguments.json {
        escaped_json(&open)?
    } else if open.is_empty() {
        "no open questions".into()
    } else {
        open.iter().map(describe).collect::<Vec<_>>().join("\n\n")
    };
    writeln!(io::stdout(), "{text}")?;
    Ok(ExitCode::SUCCESS)
}

fn describe(question: &OpenQuestion) -> String {
    let id = inert(&question.id);
    let agent = inert(question.agent.as_deref().unwrap_or("mcp-wezterm exec"));
    let seconds = question.expires_at.since(Moment::now()).as_secs();
    let flags = match (question.offers_always, question.offers_remember) {
        (true, true) => " [--always|--remember]",
        (true, false) => " [--always]",
        (false, true) => " [--remember]",
        (false, false) => "",
    };
    format!(
        "── {id}, from {agent}, open for another {seconds} s\n{}\n\nAnswer  mcp-wezterm approve {id}{flags}, or mcp-wezterm deny {id} [--reason TEXT]",
        inert_lines(question.text.trim_end())
    )
}

pub(super) fn approve(setup: &Setup, approval: &Approval) -> Outcome {
    require_person("approve")?;
    let (reply, how_long) = match approval {
        Approval { always: true, .. } => (Reply::Always, "until its server exits"),
        Approval { remember: true, .. } => (Reply::Remember, "until you revoke it"),
        _ => (Reply::Once, "once"),
    };
    questions::answer(&setup.state, &approval.id, reply, None)?;
    writeln!(io::stdout(), "approved {} {how_long}", approval.id)?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn deny(setup: &Setup, denial: &Denial) -> Outcome {
    require_person("deny")?;
    let reason = denial.reason.clone().and_then(PersonsReason::unless_blank);
    let reason = reason.map(|it| without_secrets(&setup.state, it));
    questions::answer(&setup.state, &denial.id, Reply::Deny, reason)?;
    writeln!(io::stdout(), "denied {}", denial.id)?;
    Ok(ExitCode::SUCCESS)
}
