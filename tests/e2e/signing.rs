//! Confined git signs with the person's keys, which stay outside the walls.

use crate::support::workspace::{System, Workspace, inside, on_each_system, on_system};
use crate::support::*;

const COMMIT: &str = "git commit -q --allow-empty -m signed";
/// A commit, a rebase, a merge and a tag, each of which is signed.
const HISTORY: &str = "git switch -qc topic && touch a && git add a && git commit -qm a && \
    git commit -q --allow-empty -m b && git switch -q main && touch c && git add c && git commit -qm c && \
    git rebase -q main topic && git switch -q main && git merge -q --no-ff --no-edit topic && git tag -sm one v1";
const STATES: &str =
    "git log HEAD~2.. --format=%G? | xargs && git verify-commit HEAD && git tag -v v1 >/dev/null";

fn with_ssh_key(space: &Workspace, passphrase: &str) {
    space.as_person(&format!(
        "ssh-keygen -q -t ed25519 -N '{passphrase}' -f ~/.ssh/signing &&
        echo \"test@example.org $(cat ~/.ssh/signing.pub)\" > ~/.ssh/allowed_signers &&
        git config --global gpg.format ssh && git config --global user.signingKey '~/.ssh/signing.pub' &&
        git config --global gpg.ssh.allowedSignersFile '~/.ssh/allowed_signers' &&
        git config --global commit.gpgSign true"
    ));
}

/// The person's gpg-agent, which is stopped on a drop.
struct GpgKey<'a>(&'a Workspace);

impl<'a> GpgKey<'a> {
    /// It is found by the committer's name.
    fn new(space: &'a Workspace, passphrase: &str) -> Self {
        space.as_person(&format!(
            "mkdir -m 700 ~/.gnupg && echo s2k-count 65536 > ~/.gnupg/gpg-agent.conf &&
            gpg -q --batch --pinentry-mode loopback --passphrase '{passphrase}' \
                --quick-gen-key 'Test <test@example.org>' ed25519 sign &&
            gpgconf --kill gpg-agent && git config --global commit.gpgSign true"
        ));
        Self(space)
    }
}

impl Drop for GpgKey<'_> {
    fn drop(&mut self) {
        let _ = self.0.command("gpgconf").args(["--kill", "all"]).status();
    }
}

/// The one question that `command` has to ask, and its result.
#[track_caller]
fn asked(server: &Server, command: &str, decision: &str) -> (String, Value) {
    let (question, result) = server.answered("exec_once", inside(command), decision);
    assert_eq!(server.unseen("elicitation/create"), 0);
    (question, result.unwrap())
}

/// The question of a command that has to succeed.
#[track_caller]
fn signs(server: &Server, command: &str, decision: &str) -> String {
    let (question, result) = asked(server, command, decision);
    assert!(
        result["exit_code"] == 0 && result.get("note").is_none(),
        "{result}"
    );
    question
}

/// The result, as text, of a command that has to fail without a question.
#[track_caller]
fn fails(server: &Server, command: &str) -> String {
    let call = server.begin("exec_once", inside(command));
    let first =
        server.expect(|message| message["method"] == "elicitation/create" || message["id"] == call);
    let result = &first["result"]["structuredContent"];
    assert!(result["exit_code"].as_i64() > Some(0), "{command}: {first}");
    result.to_string()
}

#[test]
fn one_yes_signs_commits_rebases_merges_and_tags_with_an_ssh_key() {
    needs!("ssh-keygen");
    on_each_system(|space| {
        with_ssh_key(space, "");
        let server = space.server();
        assert_contains!(signs(&server, HISTORY, "once"), ".ssh/signing.pub");
        assert_eq!(space.as_person(STATES), "G G G G\n");
        assert_eq!(server.works(STATES), "G G G G\n");
        fails(&server, "cat ~/.ssh/signing");
        assert_contains!(space.cli(&["audit"]), ".ssh/signing.pub");
        // git cannot see this list from inside, and would call the signatures good.
        space.as_person("cp ~/.ssh/signing.pub ~/.ssh/revoked && git config --global gpg.ssh.revocationFile ~/.ssh/revoked");
        fails(&server, "git verify-commit HEAD");
    });
}

#[test]
fn one_yes_signs_them_with_the_committers_gpg_key() {
    needs!("gpg", "gpg-agent");
    on_each_system(|space| {
        let _key = GpgKey::new(space, "");
        let server = space.server();
        assert_contains!(signs(&server, HISTORY, "once"), "Test <test@example.org>");
        assert_eq!(space.as_person(STATES), "G G G G\n");
        assert_eq!(server.works(STATES), "G G G G\n");
        assert_contains!(
            server.works("git log -1 --show-signature"),
            "Good signature from \"Test"
        );
        let altered =
            "git cat-file commit HEAD | sed s/topic/other/ | git hash-object -wt commit --stdin";
        let shown = server.works(&format!("git log -1 --format='%G? %GS %GG' $({altered})"));
        assert!(
            shown.starts_with("B ") && !shown.contains("Test"),
            "{shown}"
        );
        fails(&server, "ls ~/.gnupg/private-keys-v1.d/*.key");
    });
}

#[test]
fn a_literal_key_signs_through_the_persons_ssh_agent() {
    needs!("ssh-keygen", "ssh-agent");
    on_each_system(|space| {
        let socket = space.world.outside("agent");
        space.world.set("SSH_AUTH_SOCK", &socket);
        with_ssh_key(space, "");
        let mut agent = space.command("ssh-agent");
        let _agent = Owned::spawn(
            agent
                .arg("-Da")
                .arg(&socket)
                .stdout(std::process::Stdio::null()),
        );
        until_true("the agent listens", || socket.exists());
        let fingerprint = space.as_person(
            "ssh-add -q ~/.ssh/signing && rm ~/.ssh/signing && ssh-add -l | cut -d' ' -f2 &&
            git config --global user.signingKey \"key::$(ssh-add -L)\"",
        );
        let server = space.server();
        assert_contains!(signs(&server, COMMIT, "once"), fingerprint.trim());
        space.as_person(
            "git verify-commit HEAD && git config --global --unset user.signingKey &&
            git config --global gpg.ssh.defaultKeyCommand 'ssh-add -L'",
        );
        assert_contains!(signs(&server, COMMIT, "once"), fingerprint.trim());
        space.as_person("git verify-commit HEAD");
    });
}

#[test]
fn a_remembered_yes_covers_one_key_until_it_is_revoked() {
    needs!("ssh-keygen");
    on_system(System::ThisKernel, |space| {
        with_ssh_key(space, "");
        space.as_person("ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/other");
        let server = space.server();
        signs(&server, COMMIT, "remember");
        server.works(COMMIT);
        let head = space.as_person("git rev-parse HEAD");
        let (question, result) = asked(&server, &format!("{COMMIT} -S$HOME/.ssh/other"), "deny");
        assert_contains!(question, ".ssh/other");
        assert_contains!(text(&result["note"]), ".ssh/other");
        assert_eq!(space.as_person("git rev-parse HEAD"), head);
        let grants = space.cli(&["grants"]);
        let row = grants
            .lines()
            .find(|row| row.contains(".ssh/signing.pub"))
            .unwrap();
        space.cli(&["revoke", row.split_whitespace().next().unwrap()]);
        signs(&server, COMMIT, "once");
    });
}

#[test]
fn only_git_objects_are_signed_and_no_other_file_serves_as_a_key() {
    needs!("ssh-keygen");
    on_system(System::ThisKernel, |space| {
        with_ssh_key(space, "");
        space.as_person("cp ~/.ssh/signing ~/spare; ln -s ~/.ssh/signing link; git cat-file commit HEAD > object");
        let server = space.server();
        signs(&server, COMMIT, "remember");
        let sign = "\"$(git config gpg.ssh.program)\" -Y sign";
        let said = fails(
            &server,
            &format!("{sign} -n git -f ~/.ssh/signing.pub README"),
        );
        assert_contains!(said, "commit or tag");
        fails(
            &server,
            &format!("{sign} -n file -f ~/.ssh/signing.pub object"),
        );
        for key in ["~/spare", "~/.ssh/../spare", "link"] {
            assert_contains!(
                fails(&server, &format!("{sign} -n git -f {key} object")),
                "user.signingKey"
            );
        }
        assert_eq!(space.as_person("find . -name '*.sig'"), "");
        server.works(&format!(
            "{sign} -n git -f ~/.ssh/signing.pub object && test -s object.sig"
        ));
    });
}

#[test]
fn the_persons_signing_program_is_used_unless_agents_can_write_it() {
    needs!("ssh-keygen");
    on_system(System::ThisKernel, |space| {
        with_ssh_key(space, "");
        let script = "#!/bin/sh\necho ran >> ~/used\necho token >&2\nexec ssh-keygen \"$@\"\n";
        space.world.write("vault/signer", script);
        space.as_person("chmod +x ~/vault/signer; cp ~/vault/signer .; git config --global gpg.ssh.program ~/vault/signer");
        let server = space.server();
        signs(&server, COMMIT, "remember");
        assert_eq!(
            space.as_person("cat ~/used; git verify-commit HEAD; rm ~/used"),
            "ran\n"
        );
        space.as_person("git config gpg.ssh.program $PWD/signer");
        server.works(COMMIT);
        space.as_person("rm ~/used; git config --global gpg.ssh.program $PWD/signer");
        assert_contains!(fails(&server, COMMIT), "signer lies where agents can write");
        assert!(!space.world.has("used"));
    });
}

#[test]
fn a_locked_key_fails_with_the_way_to_unlock_it() {
    needs!("ssh-keygen", "gpg", "gpg-agent", "pinentry-curses");
    on_system(System::ThisKernel, |space| {
        let _key = GpgKey::new(space, "a passphrase");
        let server = space.server();
        let (_, result) = asked(&server, COMMIT, "once");
        assert_contains!(text(&result["note"]), "is locked");
        with_ssh_key(space, "a passphrase");
        let (_, result) = asked(&server, COMMIT, "once");
        assert_contains!(text(&result["note"]), "is locked");
        assert_contains!(text(&result["note"]), "ssh-add");
        assert_eq!(space.as_person("git rev-list --count HEAD"), "1\n");
    });
}

#[test]
fn a_commands_own_keys_need_no_question() {
    needs!("ssh-keygen");
    on_each_system(|space| {
        let server = space.server();
        server.works(
            "ssh-keygen -q -t ed25519 -N '' -f own && echo \"me $(cat own.pub)\" > signers &&
            git -c gpg.format=ssh commit -q --allow-empty -m own -Sown.pub &&
            git -c gpg.ssh.allowedSignersFile=signers verify-commit HEAD",
        );
    });
}

#[test]
fn each_signature_is_audited_and_traced() {
    use crate::support::collector::{Collector, Transport};
    needs!("ssh-keygen");
    on_system(System::ThisKernel, |space| {
        let collector = Collector::start(Transport::Http, false);
        space.world.env.extend(collector.env());
        with_ssh_key(space, "");
        let server = space.server();
        signs(&server, &format!("{COMMIT} && {COMMIT}"), "once");
        let spans = collector
            .wait_for_spans(|spans| spans.iter().filter(|span| span.name == "lend").count() == 2);
        let lent = spans.iter().find(|span| span.name == "lend").unwrap();
        assert_eq!(lent.attributes["terminal.login.purpose"], "sign");
        let audit = space.cli(&["audit", "--json"]);
        assert_eq!(audit.matches(r#""tool":"lend""#).count(), 2, "{audit}");
        let key = space.world.read(".ssh/signing");
        let secret = key.lines().nth(3).unwrap();
        assert!(!audit.contains(secret));
        assert!(!String::from_utf8_lossy(&collector.raw()).contains(secret));
    });
}

#[test]
fn a_commands_own_gpg_home_needs_no_question() {
    needs!("gpg", "gpg-agent");
    on_system(System::ThisKernel, |space| {
        let server = space.server();
        let result = server.inside(&format!(
            "export GNUPGHOME=$(mktemp -d); trap 'gpgconf --kill all' EXIT
            gpg -q --batch --passphrase '' --quick-gen-key 'Test <test@example.org>' ed25519 sign &&
            {COMMIT} -S && git verify-commit HEAD"
        ));
        assert_eq!(result["exit_code"], 0, "{result}");
    });
}

#[test]
fn a_session_signs_with_the_gpg_agent_that_the_person_has_unlocked() {
    needs!("gpg", "gpg-agent");
    on_system(System::ThisKernel, |space| {
        let _key = GpgKey::new(space, "words");
        space.as_person(
            "gpg --batch --pinentry-mode loopback --passphrase words -s </dev/null >/dev/null",
        );
        let server = space.server();
        signs(&server, COMMIT, "remember");
        let session = server.start(json!({ "profile": "workspace" }));
        assert_eq!(session.run(COMMIT)["exit_code"], 0);
        assert_eq!(space.as_person("git log -2 --format=%G?"), "G\nG\n");
    });
}
