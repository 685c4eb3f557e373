//! Collects what was found in a text, and turns the worst of it into the verdict.

use super::expand::{FOUND, UNKNOWN};
use super::paths::REMOTE_HOME;
use super::program_uses::ProgramUses;
use super::rules::Rules;
use super::verdict::{APPROVED_RULE, Always, Judgement, Verdict};

/// A person cannot weigh more at a glance.
const MAX_PREFIXES: usize = 8;
const MAX_QUOTED_CHARS: usize = 80;
const MAX_PATH_CHARS: usize = 200;

/// What one part of a text is, when it is not plainly on the allow list.
#[derive(Clone, Copy)]
pub enum Finding<'a> {
    Approved,
    /// Not on the allow list, with the prefix by which it could be approved.
    Unlisted(Option<&'a str>),
    /// On the allow list, but not with this argument.
    Argument(&'a str),
    Variable,
    WritesFile,
    NotUnderstood,
    UnknownPath,
    /// It may be a hidden path.
    MaybeHidden,
    /// This and the next two hold where a link leads, if the path has one.
    OutsidePaths(Option<&'a str>),
    /// A hidden path, where the kernel would refuse it too.
    Walled(Option<&'a str>),
    Hidden(Option<&'a str>),
    /// A recursion gets to this hidden path.
    HoldsHidden(&'a str),
    /// It is in `PRIVATE_PATHS`, or a recursion gets there.
    Private,
    FollowsLinks,
    HiddenVariable,
    Unwritable,
    /// An operand in `PROTECTED_PATHS`, of a program that may write it.
    MaybeUnwritable,
    /// A host that is not allowed, or one that cannot be told.
    Host(Option<&'a str>),
    NoNetwork(&'a str),
    NeedsConfinement,
    /// The program is this file.
    InProject(&'a str),
    Protected,
    DenyListed(&'a str),
}

/// Ordered from harmless to worst. The worst finding decides the verdict.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Severity {
    #[default]
    Listed,
    Approved,
    Unproven,
    Beyond,
    Forbidden,
    DenyListed,
}

#[derive(Default)]
pub struct Findings {
    severity: Severity,
    reason: String,
    rule: String,
    denied_program: Option<String>,
    pub program_uses: ProgramUses,
    prefixes: Vec<String>,
    /// Some part would be asked about again, whatever prefixes were approved.
    needs_exact: bool,
    /// The same text may mean something else next time.
    pub varies: bool,
    pub interactive: bool,
}

impl Finding<'_> {
    fn severity(self) -> Severity {
        match self {
            Self::Approved => Severity::Approved,
            Self::NotUnderstood | Self::UnknownPath | Self::MaybeHidden => Severity::Unproven,
            Self::Unlisted(_) | Self::Argument(_) | Self::Variable | Self::WritesFile => {
                Severity::Beyond
            }
            Self::Hidden(_)
            | Self::HoldsHidden(_)
            | Self::Private
            | Self::FollowsLinks
            | Self::HiddenVariable
            | Self::MaybeUnwritable
            | Self::Host(_)
            | Self::NeedsConfinement
            | Self::InProject(_) => Severity::Beyond,
            Self::OutsidePaths(_)
            | Self::Walled(_)
            | Self::Unwritable
            | Self::NoNetwork(_)
            | Self::Protected => Severity::Forbidden,
            Self::DenyListed(_) => Severity::DenyListed,
        }
    }

    fn rule(self) -> String {
        match self {
            Self::Approved => APPROVED_RULE.into(),
            Self::NotUnderstood | Self::UnknownPath | Self::MaybeHidden => "not understood".into(),
            Self::Unlisted(_) | Self::Argument(_) | Self::Variable | Self::WritesFile => {
                "not on the allow list".into()
            }
            Self::OutsidePaths(_) => "ALLOWED_PATHS".into(),
            Self::Walled(_) | Self::Hidden(_) | Self::HoldsHidden(_) => "HIDDEN_PATHS".into(),
            Self::Private => "PRIVATE_PATHS".into(),
            Self::HiddenVariable => "HIDDEN_ENV".into(),
            Self::Unwritable | Self::MaybeUnwritable => "PROTECTED_PATHS".into(),
            Self::Host(_) | Self::NoNetwork(_) => "NETWORK".into(),
            Self::NeedsConfinement | Self::FollowsLinks => "needs confinement".into(),
            Self::InProject(_) => "program in a project".into(),
            Self::Protected => "protected file".into(),
            Self::DenyListed(entry) => format!("DENYLIST: {entry}"),
        }
    }

    fn predicate(self) -> String {
        match self {
            Self::Approved => "was approved always".into(),
            Self::Unlisted(_) => "is not on the allow list".into(),
            Self::Argument(argument) if argument.contains(UNKNOWN) => {
                "is not on the allow list with an argument whose value is unknown, since that may \
                 change, send or run something"
                    .into()
            }
            Self::Argument(argument) => format!(
                "is not on the allow list with {}, which may change, send or run something",
                quote(argument)
            ),
            Self::Variable => "sets a variable, which is not on the allow list".into(),
            Self::WritesFile => "writes a file, which is not on the allow list".into(),
            Self::NotUnderstood => "is not understood well enough to allow".into(),
            Self::UnknownPath => "is not understood: it may reach outside ALLOWED_PATHS".into(),
            Self::MaybeHidden => "is not understood: it may read HIDDEN_PATHS".into(),
            Self::OutsidePaths(target) => format!("{}is outside ALLOWED_PATHS", leads_to(target)),
            Self::Walled(target) | Self::Hidden(target) => {
                format!(
                    "{}is in HIDDEN_PATHS, which keeps secrets",
                    leads_to(target)
                )
            }
            Self::HoldsHidden(path) => {
                format!(
                    "goes through {}, which is in HIDDEN_PATHS",
                    clip(path, MAX_PATH_CHARS)
                )
            }
            Self::Private => "reads private files outside this agent's project".into(),
            Self::FollowsLinks => {
                "follows symlinks, so the allow list covers it only when confined".into()
            }
            Self::HiddenVariable => "may show a variable that is in HIDDEN_ENV".into(),
            Self::Unwritable | Self::MaybeUnwritable => {
                "is in PROTECTED_PATHS, which are read-only".into()
            }
            Self::Host(Some(host)) => {
                format!("reaches {}, which is not in ALLOWED_DOMAINS", quote(host))
            }
            Self::Host(None) => "may reach a host that is not in ALLOWED_DOMAINS".into(),
            Self::NoNetwork(host) => format!("reaches {}, and NETWORK is none", quote(host)),
            Self::NeedsConfinement => {
                "can run what its folder configures, so the allow list covers it only when confined"
                    .into()
            }
            Self::InProject(file) => format!(
                "runs {}, which lies in a project that agents can write",
                clip(file, MAX_PATH_CHARS)
            ),
            Self::Protected => "is one of the server's own files, which are protected".into(),
            Self::DenyListed(entry) => format!("matches the DENYLIST entry `{entry}`"),
        }
    }
}

impl Findings {
    /// Of the gravest findings, the first gives the reason.
    pub fn note(&mut self, part: &str, finding: Finding<'_>) {
        match finding {
            Finding::Approved => {}
            Finding::Unlisted(Some(prefix)) => {
                self.needs_exact |= !insert(&mut self.prefixes, prefix, MAX_PREFIXES);
            }
            _ => self.needs_exact = true,
        }
        self.varies |= finding.severity() == Severity::Unproven;
        if finding.severity() > Severity::Approved {
            self.program_uses.needs_yes();
        }
        if finding.severity() > self.severity {
            self.severity = finding.severity();
            self.rule = finding.rule();
            if let Finding::DenyListed(entry) = finding {
                self.denied_program = entry.split_whitespace().next().map(Into::into);
            }
            self.reason = format!("{} {}", quote(part), finding.predicate());
        }
    }

    pub fn judgement(mut self, rules: &Rules) -> Judgement {
        let (verdict, consequence) = match self.severity {
            Severity::Listed => {
                self.rule = "ALLOWLIST".into();
                (Verdict::Allow, "every part is covered by the ALLOWLIST")
            }
            Severity::Forbidden | Severity::DenyListed => (Verdict::Deny, ""),
            _ if !rules.permissions.writes => (Verdict::Deny, ", and ENABLE_WRITE_COMMANDS is off"),
            Severity::Approved => (Verdict::Allow, ""),
            _ if rules.permissions.confirm => (Verdict::Confirm, ""),
            _ => (Verdict::Allow, ", but CONFIRM_BEFORE_EXEC is off"),
        };
        let always = match verdict {
            Verdict::Confirm if !self.needs_exact => Always::Prefixes(self.prefixes),
            Verdict::Confirm if !self.varies && !self.interactive => Always::ExactCommand,
            _ => Always::NotOffered,
        };
        let names = self.program_uses.names();
        Judgement {
            verdict,
            reason: self.reason + consequence,
            rule: self.rule,
            denied_program: self.denied_program,
            beyond_allow_list: self.severity != Severity::Listed,
            programs: names.all,
            unapproved_programs: names.unapproved,
            has_other_programs: names.has_others,
            always,
            interactive: self.interactive,
        }
    }
}

/// Adds `item` unless it is there. False if there was no room.
fn insert(set: &mut Vec<String>, item: &str, max: usize) -> bool {
    if set.iter().any(|known| known == item) {
        return true;
    }
    let fits = set.len() < max;
    set.extend(fits.then(|| item.to_owned()));
    fits
}

fn leads_to(target: Option<&str>) -> String {
    target.map_or_else(String::new, |target| {
        format!("leads to {}, which ", clip(target, MAX_PATH_CHARS))
    })
}

fn quote(part: &str) -> String {
    clip(part, MAX_QUOTED_CHARS)
}

/// Clips a part of the command, and makes its control and direction characters inert.
fn clip(part: &str, max_chars: usize) -> String {
    let marks = [
        (REMOTE_HOME, "~"),
        ("\0..", ".."),
        (FOUND, "{}"),
        (UNKNOWN, "…"),
    ];
    let spell = |part: String, (mark, shown): (&str, &str)| part.replace(mark, shown);
    let part = marks.into_iter().fold(part.trim().to_owned(), spell);
    let mut quoted = String::from("`");
    for (index, letter) in part.chars().enumerate() {
        match letter {
            _ if index == max_chars => return quoted + "…`",
            '"' | '\'' | '\\' => quoted.push(letter),
            _ => quoted.extend(letter.escape_debug()),
        }
    }
    quoted + "`"
}
