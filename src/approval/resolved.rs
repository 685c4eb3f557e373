//! The permissions of recent calls. An agent's calls mostly have the same, and resolving them copies
//! and sorts all of a profile's lists.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::config::{Config, Profile};
use crate::permissions::{CallFacts, Grants, Machine, OpenedPath, Permissions, Project};
use crate::policy::Rules;

const MAX_KEPT: usize = 16;

pub(super) struct Resolved {
    pub(super) permissions: Permissions,
    /// Those of the permissions, and those of their [walls](Permissions::walled).
    pub(super) rules: [OnceLock<Arc<Rules>>; 2],
}

/// What permissions follow from, besides the grants and what is fixed for a server's life.
#[derive(PartialEq)]
struct Key {
    profile: String,
    projects: [Option<Project>; 3],
    opened: Vec<OpenedPath>,
    around_opened: Vec<Project>,
}

#[derive(Default)]
struct Kept {
    grants: Grants,
    newest_first: VecDeque<(Key, Arc<Resolved>)>,
}

/// For one configuration and machine. Any change to the grants empties it.
#[derive(Default)]
pub(super) struct RecentPermissions(Mutex<Kept>);

impl RecentPermissions {
    pub(super) fn resolve(
        &self,
        config: &Config,
        profile: &Profile,
        machine: &Machine,
        call: CallFacts<'_>,
        grants: &Grants,
    ) -> Arc<Resolved> {
        let CallFacts {
            writable,
            around,
            own,
            opened,
            around_opened,
        } = call;
        let key = Key {
            profile: profile.name.clone(),
            projects: [writable, around, own].map(Option::<&Project>::cloned),
            opened: opened.into(),
            around_opened: around_opened.into(),
        };
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if kept.grants != *grants {
            kept.newest_first.clear();
            kept.grants = grants.clone();
        }
        if let Some((_, known)) = kept.newest_first.iter().find(|(known, _)| *known == key) {
            return Arc::clone(known);
        }
        let resolved = Arc::new(Resolved {
            permissions: Permissions::resolve(config, profile, machine, call, grants),
            rules: Default::default(),
        });
        kept.newest_first.push_front((key, Arc::clone(&resolved)));
        kept.newest_first.truncate(MAX_KEPT);
        resolved
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::permissions::{Allowed, Grant, Lifetime, Scope};

    #[test]
    fn permissions_are_reused_until_the_call_or_a_grant_differs() {
        let config = Config::built_in("/home/a".as_ref()).unwrap();
        let (profile, machine) = (
            config.profile(Some("workspace")).unwrap(),
            Machine::default(),
        );
        let recent = RecentPermissions::default();
        let resolve =
            |call, grants: &Grants| recent.resolve(&config, profile, &machine, call, grants);
        let project = Project {
            root: "/home/a/app".into(),
            git_folder: None,
        };
        let scope = Scope {
            profile: profile.name.clone(),
            host: None,
            project: Some(project.clone()),
        };
        let granted = Grants(vec![Grant::new(
            Allowed::Project,
            scope,
            Lifetime::default(),
            "",
        )]);
        let (plain, revoked) = (CallFacts::default(), Grants::default());

        let first = resolve(plain, &granted);
        assert_eq!(first.permissions.agent_folders, [&*project.root]);
        assert!(Arc::ptr_eq(&first, &resolve(plain, &granted)));
        assert!(
            resolve(plain, &revoked)
                .permissions
                .agent_folders
                .is_empty()
        );
        let writing = CallFacts {
            writable: Some(&project),
            ..plain
        };
        assert_eq!(
            resolve(writing, &revoked).permissions.project.as_ref(),
            Some(&project)
        );
    }
}
