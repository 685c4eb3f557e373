//! One task inside the walls, from an empty folder to a signed commit on a pushed branch.

use crate::support::asking::works;
use crate::support::forge::{Forge, PASSWORD};
use crate::support::internet::in_own_network;
use crate::support::private_registry::{HOST, PrivateRegistry, TOKEN};
use crate::support::workspace::{System, Workspace, on_system};

const SETTINGS: &str = ".vscode/settings.json";
const PACKAGE: &str = r#"{"name": "app", "dependencies": {"later": "1.0.0"}}"#;

/// The person has logins for the forge and the registry, and signs their commits.
fn log_in(workspace: &mut Workspace, registry: &PrivateRegistry) {
    let world = &mut workspace.world;
    world.set("PATH", "/usr/local/bin:/usr/bin:/bin");
    world.write("company.pem", &registry.authority);
    let npm = format!(
        "registry=https://{HOST}/npm/\nupdate-notifier=false\ncafile=~/company.pem\n//{HOST}/npm/:_authToken={TOKEN}\n"
    );
    world.write(".npmrc", &npm);
    workspace.as_person(&format!(
        r#"set -e; echo https://person:{PASSWORD}@code.test >~/.git-credentials
        ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/signing
        echo "test@example.org $(cat ~/.ssh/signing.pub)" >~/.ssh/signers
        set() {{ git config --global "$@"; }}
        set credential.helper store; set commit.gpgSign true; set gpg.format ssh
        set user.signingKey ~/.ssh/signing.pub; set gpg.ssh.allowedSignersFile ~/.ssh/signers"#
    ));
}

fn whole_task(system: System, url: &str) {
    needs!("sshd", "ssh", "ssh-agent", "npm");
    in_own_network(|internet| {
        let registry = PrivateRegistry::start(internet.files());
        on_system(system, |workspace| {
            let forge = Forge::start(internet, workspace);
            forge.host(workspace, "app.git");
            log_in(workspace, &registry);
            workspace.as_person("rm -rf .git README");
            let change_settings = |size: u8| {
                let script = format!(
                    r#"mkdir -p .vscode; echo '{{"editor.tabSize": {size}}}' >{SETTINGS}
                    git add .; git commit -qm "Indent by {size}"; git push -q origin main"#
                );
                forge.as_teammate(workspace, "app.git", &script);
            };
            change_settings(4);

            let server = workspace.server();
            let run = |command: &str, questions: &[&str]| {
                let answers: Vec<_> = questions.iter().map(|it| (*it, "remember")).collect();
                works(&server, command, &answers)
            };
            run(&format!("git init -q && git remote add origin {url}"), &[]);
            run(
                "git fetch -q && git switch -qc topic origin/main",
                &["Fetch from"],
            );
            let install = format!(
                "echo '{PACKAGE}' >package.json && echo node_modules >.gitignore && npm install && node -r later -e ''"
            );
            assert_contains!(run(&install, &["Read the registry"]), "hello from later");
            run("git add . && git commit -qm 'Use later'", &["signing"]);
            change_settings(2);
            run("git pull -q --rebase", &[]);
            run("git push -qu origin topic", &["Use later"]);
            run("git commit -q --allow-empty -m More && git push -q", &[]);
            assert_eq!(run("git status -sb", &[]), "## topic...origin/topic\n");

            assert_eq!(
                forge.git(workspace, "app.git", "log -3 --format='%G? %s' topic"),
                "G More\nG Use later\nG Indent by 2\n"
            );
            let pushed = forge.git(workspace, "app.git", &format!("show topic:{SETTINGS}"));
            assert_contains!(pushed, ": 2}");
            assert_eq!(workspace.as_person(&format!("cat {SETTINGS}")), pushed);
            let audit = workspace.world.audit();
            assert!(audit.iter().any(|record| record["profile"] == "workspace"));
            assert!(audit.iter().all(|record| record["profile"] != "ops"));
            let search = format!("grep -rl -e {TOKEN} -e {PASSWORD} . ~/.mcp-tools; true");
            assert_eq!(workspace.as_person(&search), "");
        });
    });
}

#[test]
fn it_takes_four_questions_over_ssh() {
    whole_task(System::ThisKernel, "git@code.test:app.git");
}

#[test]
fn it_takes_as_many_over_https_without_user_namespaces() {
    whole_task(System::NoUserNamespaces, "https://code.test/app.git");
}
