//! The layout, the mount plan and the git rules, on a scratch home. Nothing is confined here.

use std::fs;
use std::os::unix::fs::symlink;

use super::layout::Layout;
use super::mounts::{Mount, plan};
use crate::permissions::{PathSet, Permissions, Project};

/// A home with the project `app`, and the given files in it.
fn home(files: &[(&str, &str)]) -> (tempfile::TempDir, Permissions) {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().canonicalize().unwrap();
    for (name, content) in files {
        fs::create_dir_all(home.join(name).parent().unwrap()).unwrap();
        fs::write(home.join(name), content).unwrap();
    }
    let root = home.join("app");
    let permissions = Permissions {
        writes: true,
        allowed_paths: vec![root.clone()],
        agent_folders: vec![root.clone()],
        hidden: PathSet::new([root.join("**/*.env"), home.join("keys")]),
        protected: PathSet::new([root.join(".git/hooks")]),
        project: Some(Project {
            root,
            git_folder: None,
        }),
        home,
        ..Permissions::default()
    };
    (folder, permissions)
}

#[test]
fn a_layout_opens_nothing_that_is_hidden_or_behind_an_agents_link() {
    let (_folder, mut permissions) = home(&[("app/a/b.env", ""), ("keys/id", ""), ("notes", "")]);
    let home = permissions.home.clone();
    symlink("../notes", home.join("app/link")).unwrap();
    permissions.read_paths = vec![home.join("keys/id"), home.join("app/link")];
    let layout = Layout::new(&permissions, None).unwrap();
    assert_eq!(layout.write, [home.join("app")]);
    assert!(!layout.read.iter().any(|path| path.starts_with(&home)));
    assert_eq!(layout.restrictions.hidden, [home.join("app/a/b.env")]);
    assert!(layout.is_current(&permissions));
    fs::write(home.join("app/c.env"), "").unwrap();
    assert!(!layout.is_current(&permissions));
}

#[test]
fn mounts_hide_and_protect_and_keep_the_folders_above_in_place() {
    let files = ["app/a/b.env", "app/c.env/inner.env", "app/.git/hooks/one"];
    let (_folder, permissions) = home(&files.map(|name| (name, "")));
    let at = |name: &str| permissions.home.join(name);
    let expected = [
        ("app", Mount::Writable(at("app"))),
        ("app/.git", Mount::Writable(at("app/.git"))),
        ("app/.git/hooks", Mount::ReadOnly(at("app/.git/hooks"))),
        ("app/a", Mount::Writable(at("app/a"))),
        ("app/a/b.env", Mount::Sealed),
        ("app/c.env", Mount::Cover),
    ];
    let mounts = plan(
        &Layout::new(&permissions, None).unwrap(),
        None,
        None,
        &[],
        &[],
    );
    assert_eq!(
        mounts,
        expected.map(|(name, mount)| (at(name), mount)).into()
    );
}

#[test]
fn whatever_git_would_run_or_read_as_settings_is_protected() {
    let (_folder, permissions) = home(&[
        (
            "app/.git/config",
            "[includeIf \"onbranch:a\"]\n path = ../team.conf\n[submodule \"s\"]\n path = ../open",
        ),
        ("app/team.conf", "[Core] hooksPath = \"my hooks\" # comment"),
    ]);
    let layout = Layout::new(&permissions, None).unwrap();
    let at = |name: &str| permissions.home.join("app").join(name);
    for name in ["team.conf", "my hooks/pre-push", ".git/commondir"] {
        assert!(layout.restrictions.protects(&at(name)), "{name}");
    }
    for name in ["open", "lib/code", ".git/index"] {
        assert!(!layout.restrictions.protects(&at(name)), "{name}");
    }
}

#[test]
fn saving_the_state_file_outdates_only_a_layout_that_has_it_in_sight() {
    for (state, stays_current) in [("state/sessions.json", true), ("app/sessions.json", false)] {
        let (home, mut permissions) = home(&[("app/a", ""), (state, "")]);
        let file = home.path().join(state);
        (permissions.state.file, permissions.state.all) = (file.clone(), vec![file.clone()]);
        permissions.hidden = PathSet::new([file.clone()]);
        let layout = Layout::new(&permissions, None).unwrap();
        fs::write(file.with_extension("new"), "").unwrap();
        fs::rename(file.with_extension("new"), &file).unwrap();
        assert_eq!(layout.is_current(&permissions), stays_current, "{state}");
    }
}
