//! Tools that fetch by git's means: Git LFS and cargo.

use crate::lent_git::{HTTPS, SSH, store_password, with_forge};
use crate::support::asking::{fails, works};
use crate::support::workspace::System;
use crate::support::*;

#[test]
fn git_lfs_gets_no_login_and_both_ways_in_its_note_lead_on() {
    needs!("git-lfs");
    with_forge(System::ThisKernel, SSH, |workspace, forge, _| {
        store_password(workspace);
        workspace.configure("ALLOWED_DOMAINS: [code.test]");
        workspace.as_person(&format!(
            "set -e; git remote add web {HTTPS}; git lfs install; git lfs track big; echo large >big; git add .; git commit -qm big
            git push -q --no-verify origin main; mkdir {0}/lfs; mv .git/lfs/objects/*/*/* {0}/lfs; rm -r .git/lfs/objects",
            forge.folder.display()
        ));
        let server = workspace.server();
        for remote in ["origin", "web"] {
            let failed = fails(&server, &format!("git lfs fetch {remote}"), &[]);
            assert_contains!(failed, "login to Git LFS", "unconfined");
        }
        let clone = format!("cd $(mktemp -d) && git clone -q {HTTPS} . && cat big");
        let failed = fails(&server, &clone, &[("Fetch from", "remember")]);
        assert_contains!(failed["note"], "GIT_LFS_SKIP_SMUDGE=1");
        let skipping = format!("export GIT_LFS_SKIP_SMUDGE=1; {clone}");
        assert_contains!(works(&server, &skipping, &[]), "oid sha256:");
        crate::advice::following(&server, "git lfs fetch web", text(&failed["note"]));
        assert_eq!(workspace.as_person("cat .git/lfs/objects/*/*/*"), "large\n");
    });
}

#[test]
fn cargo_fetches_a_private_git_dependency() {
    needs!("rustup");
    with_forge(System::ThisKernel, SSH, |workspace, forge, _| {
        store_password(workspace);
        let package = |name| {
            format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2021\"\n")
        };
        let mut manifest = package("app") + "[dependencies]\n";
        for (name, start) in [
            ("web", "https://code.test"),
            ("shell", "ssh://git@code.test/~"),
        ] {
            let repository = format!("{name}.git");
            forge.host(workspace, &repository);
            let script = format!(
                "echo '{}' >Cargo.toml; mkdir src; touch src/lib.rs; git add .; git commit -qm crate; git push -q",
                package(name)
            );
            forge.as_teammate(workspace, &repository, &script);
            manifest += &format!("{name} = {{ git = \"{start}/{repository}\" }}\n");
        }
        workspace.world.write("src/app/Cargo.toml", &manifest);
        workspace.world.write("src/app/src/lib.rs", "");
        let _rust = crate::days_work::Rust::install(workspace);
        let fetch = "cargo fetch && grep -c 'source = .git+' Cargo.lock";
        assert_eq!(
            works(&workspace.server(), fetch, &[("Fetch from", "once"); 2]),
            "2\n"
        );
    });
}
