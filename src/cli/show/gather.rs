//! Puts a record of the audit log together with its command's output and change.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::rc::Rc;

use super::diff::{Changes, Found};
use super::masks::Masks;
use super::output::{self, CLEARED};
use super::session::{Session, is_input, went_ahead};
use super::sheet::{Part, Piece, Sheet};
use crate::cli::setup::{Failure, Setup};
use crate::cli::when;
use crate::store::Kind;
use crate::store::audit::Decision;
use crate::store::runs::Ran;
use crate::text::{clip, inert};

/// How many of the records about one command are listed with it, and how much of each.
const MAX_RELATED: usize = 200;
const RELATED_CHARS: usize = 500;
const MAX_OPEN_SESSIONS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// One command, on the person's own screen.
    Person,
    /// Many, in a text that leaves the machine.
    Colleague,
}

impl Purpose {
    /// Of each stream, and of the diff.
    fn max_bytes(self) -> usize {
        match self {
            Self::Person => 1 << 20,
            Self::Colleague => 16 * 1024,
        }
    }
}

pub(super) struct Gatherer<'a> {
    setup: &'a Setup,
    purpose: Purpose,
    masks: Masks,
    changes: Changes<'a>,
    sessions: HashMap<String, Rc<Session>>,
}

impl<'a> Gatherer<'a> {
    pub(super) fn new(setup: &'a Setup, purpose: Purpose) -> Result<Self, Failure> {
        Ok(Self {
            setup,
            purpose,
            masks: Masks::new(&setup.home, purpose == Purpose::Colleague),
            changes: Changes::new(setup)?,
            sessions: HashMap::new(),
        })
    }

    /// The record with this id, or that of the job with this id.
    pub(super) fn find<'d>(&mut self, all: &'d [Decision], id: &str) -> Option<&'d Decision> {
        let by_id = all.iter().find(|it| it.id == id && !id.is_empty());
        by_id.or_else(|| {
            let mut own = all.iter().filter(|it| it.session.as_deref() == Some(id));
            match self.session(id).ok()? {
                Some(job) if job.kind == Kind::Job => own.find(|it| job.command(&it.id).is_some()),
                Some(_) => None,
                None => own
                    .filter(|it| it.tool == "exec_once")
                    .max_by_key(|it| it.exit_code.is_some()),
            }
        })
    }

    /// Those of `others` that are about the same command are listed with it. What cannot be read is
    /// said, and the rest is still shown.
    pub(super) fn sheet(&mut self, decision: &Decision, others: &[Decision]) -> Sheet {
        let mut sheet = facts(decision);
        if let (Some(cwd), None) = (&decision.cwd, &decision.host) {
            self.masks.visit(Path::new(cwd));
        }
        let session = decision.session.as_deref().map(|id| self.session(id));
        let session = session.unwrap_or(Ok(None));
        let has_changed = match &session {
            Ok(Some(session)) => session
                .command(&decision.id)
                .and_then(|it| it.run.changes.clone()),
            _ => None,
        };
        let added = session.and_then(|session| match session {
            Some(session) => self.add_run(&mut sheet, decision, &session, others),
            None => {
                add_without_run(&mut sheet, decision, None);
                Ok(())
            }
        });
        sheet.add(
            "Problem",
            added
                .err()
                .map(|it| format!("its output cannot be read: {it}")),
        );
        let change = self.changes.find(&decision.id, &self.masks);
        if let (Ok(None), Some(brief)) = (&change, has_changed) {
            sheet.add(
                "Changed",
                Some(format!("{brief}; the diff is no longer kept")),
            );
        }
        self.finish(sheet, change)
    }

    /// For a change that has no record: one made in the background, or typed by the person.
    pub(super) fn sheet_of_change(&mut self, id: &str) -> Option<Sheet> {
        let found = self.changes.find(id, &self.masks).ok()??;
        let about = &found.listed.about;
        let mut sheet = Sheet {
            time: when::local_with_offset(&about.started_at.to_string()),
            id: about.id.clone(),
            ..Sheet::default()
        };
        sheet.add("Agent", Some(about.who()));
        sheet.add("Session", about.session.as_ref());
        sheet.add("Profile", about.profile.as_ref());
        sheet
            .parts
            .push(command_part("Command", about.shown_command()));
        Some(self.finish(sheet, Ok(Some(found))))
    }

    /// Masks what the sheet has so far, and adds the change.
    fn finish(&self, mut sheet: Sheet, change: io::Result<Option<Found>>) -> Sheet {
        let mask = self.masks.masker();
        let pieces = sheet.parts.iter_mut().flat_map(|part| &mut part.pieces);
        let texts = pieces.filter_map(|piece| match piece {
            Piece::Text(text) => Some(text),
            Piece::Remark(_) => None,
        });
        for text in texts.chain(sheet.facts.iter_mut().map(|(_, value)| value)) {
            *text = mask(text);
        }
        let max_bytes = self.purpose.max_bytes();
        let added = change.and_then(|found| {
            found.map_or(Ok(()), |it| {
                self.changes.add_to(&mut sheet, &it, &mask, max_bytes)
            })
        });
        sheet.add(
            "Problem",
            added
                .err()
                .map(|it| format!("its change cannot be read: {it}")),
        );
        sheet
    }

    fn session(&mut self, id: &str) -> io::Result<Option<Rc<Session>>> {
        if let Some(known) = self.sessions.get(id) {
            return Ok(Some(Rc::clone(known)));
        }
        let loaded = Session::load(&self.setup.state, id)?.map(Rc::new);
        if let Some(session) = loaded.clone().filter(|it| it.kind != Kind::Job) {
            if self.sessions.len() >= MAX_OPEN_SESSIONS {
                self.sessions.clear();
            }
            self.sessions.insert(id.into(), session);
        }
        Ok(loaded)
    }

    fn add_run(
        &self,
        sheet: &mut Sheet,
        decision: &Decision,
        session: &Session,
        others: &[Decision],
    ) -> io::Result<()> {
        let output = |ran| output::parts(session, ran, self.purpose.max_bytes());
        if let Some(ran) = session.command(&decision.id) {
            sheet.add("Result", Some(session.result(ran)));
            let took = ran
                .ended_at
                .zip(ran.run.started_at)
                .map(|(end, start)| end.since(start));
            sheet.add(
                "Took",
                took.map(|time| format!("{:.3} s", time.as_secs_f64())),
            );
            sheet.add(
                "Person",
                ran.run.persons_act.as_ref().map(|it| it.summary()),
            );
            sheet.add("Note", ran.run.note.as_ref());
            sheet.parts.extend(related(session, ran, others));
            sheet.parts.extend(output(ran)?);
        } else if let Some(ran) = session.command_around(decision) {
            sheet.add("Part of", ran.run.label.audit_id.as_ref());
            // A report has it with the command itself.
            if is_input(decision) && self.purpose == Purpose::Person {
                let title = "Output of the command that it was typed to";
                sheet
                    .parts
                    .extend(output(ran)?.into_iter().map(|part| Part { title, ..part }));
            }
        } else {
            add_without_run(sheet, decision, Some(session));
        }
        Ok(())
    }
}

fn command_part(title: &'static str, text: String) -> Part {
    Part {
        title,
        language: "sh",
        pieces: vec![Piece::Text(text)],
    }
}

/// What the record itself says.
fn facts(it: &Decision) -> Sheet {
    let mut sheet = Sheet {
        time: when::local_with_offset(&it.time),
        id: it.id.clone(),
        ..Sheet::default()
    };
    // Grants and pauses are no verdicts, and happen on no host.
    let is_judged = !it.verdict.is_empty();
    sheet.add("Agent", it.agent.as_ref().or(it.client.as_ref()));
    sheet.add("Tool", Some(&it.tool));
    sheet.add("Session", it.session.as_ref());
    sheet.add("Profile", Some(&it.profile));
    sheet.add(
        "Host",
        it.host.as_deref().or(is_judged.then_some("this machine")),
    );
    sheet.add("Folder", it.cwd.as_ref());
    sheet.add("Variables", Some(it.env.join(" ")));
    let verdict = [&*it.verdict, &*it.rule].join(": ");
    let [rule, outcome, text] = match is_judged {
        true if is_input(it) => ["Verdict", "Approval", "Input"],
        true => ["Verdict", "Approval", "Command"],
        false => ["Rule", "Act", "About"],
    };
    sheet.add(rule, Some(verdict.trim_matches([':', ' '])));
    sheet.add(
        outcome,
        Some(format!("{} (by {})", it.outcome, it.decided_by)),
    );
    sheet.add("Reason", it.reason.as_ref());
    for wall in &it.walls {
        sheet.add("Wall", Some(wall));
    }
    sheet.add("Ended by", it.ended_by.as_ref());
    if !it.command.is_empty() {
        sheet.parts.push(command_part(text, it.command.clone()));
    }
    let stdin = |text: &String| Part::new("Standard input", vec![Piece::Text(text.clone())]);
    sheet.parts.extend(it.stdin.as_ref().map(stdin));
    sheet
}

/// For a record whose command the session's folder, if there still is one, does not have.
fn add_without_run(sheet: &mut Sheet, decision: &Decision, session: Option<&Session>) {
    let runs_commands = matches!(&*decision.tool, "exec_once" | "run_command" | "send_input");
    if !runs_commands {
        return;
    }
    if matches!(&*decision.outcome, "answered" | "asked_again") {
        let later = "this call returned while its question was open. A later record has the answer, and the command if it ran";
        return sheet.add("Result", Some(later));
    }
    if !went_ahead(decision) {
        return sheet.add("Result", Some("it did not run"));
    }
    sheet.add(
        "Result",
        decision.exit_code.map(|code| format!("exit code {code}")),
    );
    let is_pane = decision
        .session
        .as_deref()
        .is_some_and(|id| id.starts_with(&Kind::Pane.as_str()[..1]));
    sheet.parts.push(output::remark(match session {
        Some(Session { id, .. }) => format!(
            "the session has no place in its log for this; `mcp-wezterm logs {id}` prints the whole log"
        ),
        None if is_pane => "it was typed in a person's own pane, whose output is not recorded".into(),
        None if decision.exit_code.is_some() || is_input(decision) => CLEARED.into(),
        None => format!("it has not started, or {CLEARED}"),
    }));
}

/// Input, questions and acts that are about the command.
fn related(session: &Session, ran: &Ran, others: &[Decision]) -> Option<Part> {
    let is_related = |it: &&Decision| {
        it.session.as_ref() == Some(&session.id)
            && session
                .command_around(it)
                .is_some_and(|around| std::ptr::eq(around, ran))
    };
    let line = |it: &Decision| {
        let (time, text) = (when::local(&it.time), clip(&it.command, RELATED_CHARS));
        let Decision {
            id,
            tool,
            outcome,
            decided_by,
            ..
        } = it;
        inert(&format!(
            "{time}  {id}  {tool}  {outcome} (by {decided_by})  {text}"
        )) + "\n"
    };
    let mut all = others.iter().filter(is_related);
    let lines: String = all.by_ref().take(MAX_RELATED).map(line).collect();
    let mut pieces = vec![(!lines.is_empty()).then_some(Piece::Text(lines))?];
    if let more @ 1.. = all.count() {
        let id = &session.id;
        let cut =
            format!("{more} more are left out; `mcp-wezterm audit --session {id}` lists them");
        pieces.push(Piece::Remark(cut));
    }
    Some(Part::new("Input, questions and acts", pieces))
}
