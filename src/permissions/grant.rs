//! A person's yes: what it covers, where it holds, and how long it lasts.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::net::IpAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::lending::Lending;
use super::project::Project;
use crate::clock::Moment;
use crate::random;

const ID_CHARS: usize = 8;

/// Where a command wants to connect to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Connection {
    /// A name in lower case, or an address.
    pub(crate) host: String,
    pub(crate) port: u16,
    /// What `host` resolves to, if that is private, link-local or loopback.
    pub(crate) private_address: Option<IpAddr>,
    /// For a port of this machine: the program behind it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) program: Option<String>,
}

/// A folder, file, device or socket outside the walls. Its path has no symlinks in it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OpenedPath {
    pub(crate) path: PathBuf,
    pub(crate) writes: bool,
}

/// What a command is given besides its text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct CommandInput {
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) stdin: Option<String>,
}

/// What a grant covers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Allowed {
    /// Work in the scope's project.
    Project,
    Connection {
        to: Connection,
    },
    /// Work in the scope's project, for the agents of the project at `from`.
    Crossing {
        from: PathBuf,
    },
    /// Logging in to the scope's host.
    Ssh,
    Path(OpenedPath),
    /// This use of one of the person's logins.
    Lending {
        login: Lending,
    },
    /// Any command that starts so.
    Prefix {
        prefix: String,
    },
    /// This text in this folder. None is the home folder.
    Command {
        command: String,
        folder: Option<String>,
        /// This may hold secrets, so a grant with any is never stored.
        #[serde(skip)]
        input: CommandInput,
    },
}

/// Where a grant holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Scope {
    pub(crate) profile: String,
    /// None for this machine.
    pub(crate) host: Option<String>,
    pub(crate) project: Option<Project>,
}

/// How long a grant lasts. A yes to a single call is used at once, and makes no grant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Lifetime {
    /// It holds only in the session with this id, which may outlive the server.
    Session(String),
    /// It holds only for the server that asked, until that exits.
    Server,
    #[default]
    UntilRevoked,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) id: String,
    #[serde(flatten)]
    pub(crate) allowed: Allowed,
    #[serde(flatten)]
    pub(crate) scope: Scope,
    #[serde(default, skip_serializing_if = "Lifetime::is_until_revoked")]
    pub(crate) lifetime: Lifetime,
    pub(crate) time: String,
    /// The way in which the person said so.
    pub(crate) by: String,
    /// For "always": the label of the agent whose server holds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) agent: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Grants(pub(crate) Vec<Grant>);

impl Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

impl Display for Allowed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Project => write!(f, "work in the project"),
            Self::Connection { to } => match (&to.program, to.private_address) {
                (Some(program), _) => write!(f, "connect to {to} ({program})"),
                (_, Some(address)) => write!(f, "connect to {to} (private address {address})"),
                _ => write!(f, "connect to {to}"),
            },
            Self::Crossing { from } => write!(f, "work by the agents of {}", from.display()),
            Self::Ssh => write!(f, "log in over ssh"),
            Self::Path(OpenedPath { path, writes }) => {
                let verb = if *writes { "write" } else { "read" };
                write!(f, "{verb} {}", path.display())
            }
            Self::Lending { login } => write!(f, "use your login to {login}"),
            Self::Prefix { prefix } => write!(f, "run `{prefix} …`"),
            Self::Command {
                command, folder, ..
            } => write!(f, "run `{command}` in {}", folder.as_deref().unwrap_or("~")),
        }
    }
}

impl Allowed {
    /// A yes to a name does not cover a private address that the person was not shown.
    fn covers(&self, wanted: &Self) -> bool {
        match (self, wanted) {
            (Self::Connection { to }, Self::Connection { to: wanted })
                if wanted.private_address.is_none() =>
            {
                (&to.host, to.port, &to.program) == (&wanted.host, wanted.port, &wanted.program)
            }
            (Self::Path(own), Self::Path(wanted)) => {
                wanted.path.starts_with(&own.path) && (own.writes || !wanted.writes)
            }
            (Self::Lending { login }, _) if !login.can_be_granted() => false,
            _ => self == wanted,
        }
    }

    pub(crate) fn is_command(&self) -> bool {
        matches!(self, Self::Prefix { .. } | Self::Command { .. })
    }
}

impl Lifetime {
    pub(crate) fn is_until_revoked(&self) -> bool {
        *self == Self::UntilRevoked
    }
}

impl Grant {
    pub(crate) fn new(allowed: Allowed, scope: Scope, lifetime: Lifetime, by: &str) -> Self {
        Self {
            id: random::word(ID_CHARS),
            allowed,
            scope,
            lifetime,
            time: Moment::now().to_string(),
            by: by.into(),
            agent: None,
        }
    }

    /// A time that cannot be read counts as long ago.
    pub(crate) fn made_at(&self) -> Moment {
        Moment::parse(&self.time).unwrap_or_default()
    }

    pub(crate) fn path(&self) -> Option<&OpenedPath> {
        match &self.allowed {
            Allowed::Path(opened) => Some(opened),
            _ => None,
        }
    }

    fn holds_in(&self, scope: &Scope, session: Option<&str>) -> bool {
        match (&self.lifetime, &self.allowed) {
            (Lifetime::Session(id), _) => session == Some(id) && self.scope == *scope,
            // "Always" for a command names no project.
            (Lifetime::Server, Allowed::Prefix { .. } | Allowed::Command { .. }) => {
                (&self.scope.profile, &self.scope.host) == (&scope.profile, &scope.host)
            }
            (_, Allowed::Connection { .. } | Allowed::Path(_) | Allowed::Lending { .. }) => {
                let repository = |scope: &Scope| scope.project.as_ref().map(Project::repository);
                self.scope.profile == scope.profile && repository(&self.scope) == repository(scope)
            }
            _ => self.scope == *scope,
        }
    }
}

impl Grants {
    /// Whether a call in `scope` may do this. `session` is the one that the call runs in.
    pub(crate) fn allow(&self, wanted: &Allowed, scope: &Scope, session: Option<&str>) -> bool {
        let mut held = self.0.iter().filter(|grant| grant.holds_in(scope, session));
        held.any(|grant| grant.allowed.covers(wanted))
    }

    /// What is granted to commands in `scope`. Where the project is not known, only "always" holds.
    pub(crate) fn for_commands(
        &self,
        scope: &Scope,
        knows_project: bool,
    ) -> impl Iterator<Item = &Allowed> {
        let holds = move |grant: &&Grant| {
            grant.holds_in(scope, None) && (knows_project || grant.lifetime == Lifetime::Server)
        };
        self.0.iter().filter(holds).map(|grant| &grant.allowed)
    }

    /// The paths that are open to every command in `scope`.
    pub(crate) fn paths(&self, scope: &Scope) -> impl Iterator<Item = &OpenedPath> {
        let held = self.0.iter().filter(|grant| grant.holds_in(scope, None));
        held.filter_map(Grant::path)
    }

    /// The grants to work in a project.
    pub(crate) fn of_projects(&self) -> impl Iterator<Item = (&Grant, &Project)> {
        let grants = self.0.iter().filter(|g| g.allowed == Allowed::Project);
        grants.filter_map(|grant| Some((grant, grant.scope.project.as_ref()?)))
    }

    /// Every project that some agent may write.
    pub(crate) fn projects(&self) -> impl Iterator<Item = &Project> {
        self.of_projects().map(|(_, project)| project)
    }

    /// False if there is one like it already. That one keeps its id, and takes the new time.
    pub(crate) fn add(&mut self, new: Grant) -> bool {
        let is_same = |old: &&mut Grant| {
            (&old.allowed, &old.scope, &old.lifetime, &old.agent)
                == (&new.allowed, &new.scope, &new.lifetime, &new.agent)
        };
        if let Some(old) = self.0.iter_mut().find(is_same) {
            old.time = new.time;
            return false;
        }
        self.0.push(new);
        true
    }

    /// Forgets the oldest grants, which are then asked about again.
    pub(crate) fn limit_to(&mut self, count: usize) {
        self.0.drain(..self.0.len().saturating_sub(count));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope(root: &str) -> Scope {
        Scope {
            profile: "workspace".into(),
            host: None,
            project: Some(Project {
                root: root.into(),
                git_folder: None,
            }),
        }
    }

    #[test]
    fn a_grant_holds_only_where_its_lifetime_says() {
        let make = Allowed::Prefix {
            prefix: "make".into(),
        };
        let session = Lifetime::Session("s1".into());
        for (allowed, lifetime, expected) in [
            (&Allowed::Project, session, [true, false, false]),
            (&Allowed::Project, Lifetime::Server, [true, true, false]),
            (&make, Lifetime::Server, [true, true, true]),
            (&make, Lifetime::UntilRevoked, [true, true, false]),
        ] {
            let grants = Grants(vec![Grant::new(allowed.clone(), scope("/a"), lifetime, "")]);
            let calls = [("/a", "s1"), ("/a", "s2"), ("/b", "s1")];
            let held = calls.map(|(root, id)| grants.allow(allowed, &scope(root), Some(id)));
            assert_eq!(held, expected, "{grants:?}");
        }
    }

    #[test]
    fn the_oldest_grant_is_forgotten_at_the_limit() {
        let (roots, mut grants) = (["/a", "/b", "/c"], Grants::default());
        for root in roots {
            grants.add(Grant::new(
                Allowed::Project,
                scope(root),
                Lifetime::Server,
                "",
            ));
            grants.limit_to(2);
        }
        let held = roots.map(|root| grants.allow(&Allowed::Project, &scope(root), None));
        assert_eq!(held, [false, true, true]);
    }
}
