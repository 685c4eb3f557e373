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

/// The person's, which servers that start later know of.
fn ssh_agent(space: &mut Workspace) -> Owned {
    let socket = space.world.outside("agent");
    space.world.set("SSH_AUTH_SOCK", &socket);
    let mut agent = space.command("ssh-agent");
    let agent = Owned::spawn(
        agent
            .arg("-Da")
            .arg(&socket)
            .stdout(std::process::Stdio::null()),
    );
    until_true("the agent listens", || {
        std::os::unix::net::UnixStream::connect(&socket).is_ok()
    });
    agent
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
        until_true("the agent has ended", || {
            space.world.processes("gpg-agent").is_empty()
        });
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
        let _agent = ssh_agent(space);
        with_ssh_key(space, "");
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
        space.as_person("git config --global user.signingKey ~/spare");
        signs(&server, COMMIT, "once");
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
        assert_contains!(fails(&server, COMMIT), "move it out of the projects");
        space.as_person(
            "mv signer ~/vault/moved; git config --global gpg.ssh.program ~/vault/moved",
        );
        server.works(COMMIT);
    });
}

#[test]
fn a_locked_gpg_key_signs_after_the_command_in_the_note() {
    needs!("gpg", "gpg-agent", "pinentry-curses");
    on_system(System::ThisKernel, |space| {
        let _key = GpgKey::new(space, "words");
        let server = space.server();
        let unlock = way_to_unlock(&server);
        assert_eq!(space.as_person("git rev-list --count HEAD"), "1\n");
        space.as_person(&format!(r#"gpg() {{ command gpg --batch --pinentry-mode loopback --passphrase words "$@"; }}; {unlock}"#));
        signs(&server, COMMIT, "once");
        space.as_person("git verify-commit HEAD");
    });
}

#[test]
fn a_locked_ssh_key_signs_after_the_steps_in_the_notes() {
    needs!("ssh-keygen", "ssh-agent");
    on_system(System::ThisKernel, |space| {
        with_ssh_key(space, "words");
        let (_, result) = asked(&space.server(), COMMIT, "once");
        assert_contains!(text(&result["note"]), "is locked", "pass SSH_AUTH_SOCK");
        let _agent = ssh_agent(space);
        let server = space.server();
        let unlock = way_to_unlock(&server);
        assert_eq!(space.as_person("git rev-list --count HEAD"), "1\n");
        space.world.write("typist", "#!/bin/sh\necho words\n");
        space.as_person(&format!(
            "chmod +x ~/typist; SSH_ASKPASS=~/typist SSH_ASKPASS_REQUIRE=force {unlock}"
        ));
        signs(&server, COMMIT, "once");
        space.as_person("git config --global user.signingKey ~/.ssh/signing");
        signs(&server, COMMIT, "once");
        assert_eq!(space.as_person("git log -2 --format=%G?"), "G\nG\n");
    });
}

#[track_caller]
fn way_to_unlock(server: &Server) -> String {
    let (_, result) = asked(server, COMMIT, "once");
    let note = text(&result["note"]);
    assert_contains!(note, "is locked");
    let (_, way) = note.split_once("terminal with `").unwrap();
    way.split('`').next().unwrap().into()
}

/// Each of these ways to sign asks nothing after the first, and is judged inside as it is outside.
fn signs_in_every_way(space: &Workspace, secret: &str) {
    let work = "set -e; export GIT_TRACE=1 GIT_TRACE2=1 GIT_TRACE2_ENV_VARS=SSH_AUTH_SOCK,GNUPGHOME; exec 2>.git/trace
        for name in a b; do echo $name >$name; git add $name; git commit -qm \"Zoë $name\"; done
        git tag -sm one v1; git tag -sm '' empty; git tag -sm nested outer v1
        git commit -q --amend --no-edit --fixup HEAD~; GIT_SEQUENCE_EDITOR=: git rebase -qi --autosquash --root
        git revert --no-edit HEAD; git cherry-pick HEAD~; git merge -q --no-edit --no-ff -s ours --allow-unrelated-histories --verify-signatures v1
        git -c i18n.commitEncoding=latin1 commit -q --allow-empty -m \"$(printf 'Zo\\353')\"
        git worktree add -q $TMPDIR/tree; cd $TMPDIR/tree; git commit -q --allow-empty -m aside
        git init -q --object-format=sha256 $TMPDIR/long; cd $TMPDIR/long; git commit -q --allow-empty -m long; git verify-commit HEAD";
    let server = space.server();
    signs(&server, work, "once");
    let shown = "git log --format='%G? %GS %GK %GF %GP %GT' main tree; git log -1 --show-signature --format=%h; git verify-tag v1 empty outer 2>&1";
    let inside = server.works(shown);
    assert_eq!(inside, space.as_person(shown));
    assert!(
        inside.starts_with("G ") && !inside.contains("\nB "),
        "{inside}"
    );
    let trace = space.as_person("cat -v .git/trace");
    assert!(trace.contains("git-signer") && !trace.contains(secret));
}

#[test]
fn everyday_signing_works_with_an_ssh_key_under_tracing() {
    needs!("ssh-keygen");
    on_system(System::ThisKernel, |space| {
        with_ssh_key(space, "");
        let key = space.world.read(".ssh/signing");
        signs_in_every_way(space, key.lines().nth(3).unwrap());
    });
}

#[test]
fn everyday_signing_works_with_a_gpg_subkey_under_tracing() {
    needs!("gpg", "gpg-agent");
    on_system(System::ThisKernel, |space| {
        let _key = GpgKey::new(space, "");
        let subkey = space.as_person(
            "set -e; ids() { gpg -K --with-colons | grep ^fpr | cut -d: -f10; }
            for _ in 1 2; do gpg -q --batch --passphrase '' --quick-add-key $(ids | head -1) ed25519 sign; done
            git config --global user.signingKey $(ids | sed -n 2p)!; ids | sed -n 2p; gpg -q --check-trustdb",
        );
        signs_in_every_way(space, "private-key");
        assert_eq!(space.as_person("git log -1 --format=%GF"), subkey);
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

#[test]
fn a_key_that_is_missing_or_refused_signs_once_the_note_is_followed() {
    needs!("ssh-keygen", "ssh-agent", "gpg", "gpg-agent");
    on_system(System::ThisKernel, |space| {
        let _agent = ssh_agent(space);
        let _key = GpgKey::new(space, "");
        let server = space.server();
        assert_contains!(
            fails(&server, &format!("{COMMIT} -STest")),
            "e-mail address"
        );
        let by_address = format!("{COMMIT} -Stest@example.org");
        assert_contains!(
            asked(&server, &by_address, "deny").1["note"],
            "allow it when they are asked"
        );
        signs(&server, &by_address, "once");

        space.as_person("git config --global user.signingKey other@example.org");
        assert_contains!(
            asked(&server, COMMIT, "once").1["note"],
            "check user.signingKey"
        );
        space.as_person("git config --global user.signingKey test@example.org");
        signs(&server, COMMIT, "once");

        with_ssh_key(space, "");
        space.as_person("git config --global --unset user.signingKey; git config --global gpg.ssh.defaultKeyCommand 'ssh-add -L'");
        assert_contains!(fails(&server, COMMIT), "load the key");
        space.as_person("ssh-add -q ~/.ssh/signing");
        signs(&server, COMMIT, "once");
    });
}

#[test]
fn a_signature_that_could_not_be_audited_is_made_once_the_log_is_writable() {
    needs!("ssh-keygen");
    on_system(System::ThisKernel, |space| {
        with_ssh_key(space, "");
        let server = space.server();
        signs(&server, COMMIT, "remember");
        let call = server.begin(
            "exec_once",
            inside(&format!("touch waits; {UNTIL_GO}; {COMMIT}")),
        );
        until_true("it waits", || space.world.has("src/app/waits"));
        space.as_person("chmod 400 $(find ~ -name audit.jsonl); touch go");
        assert_contains!(server.outcome(call).unwrap()["note"], "make it writable");
        space.as_person("chmod 600 $(find ~ -name audit.jsonl)");
        server.works(COMMIT);
    });
}

#[test]
fn a_signing_program_that_fails_shows_the_person_why_in_their_own_terminal() {
    needs!("ssh-keygen");
    on_system(System::ThisKernel, |space| {
        with_ssh_key(space, "");
        let script = "#!/bin/sh\n[ -e ~/vault/open ] || { echo open the vault >&2; exit 3; }\nexec ssh-keygen \"$@\"\n";
        space.world.write("vault/signer", script);
        space.as_person(
            "chmod +x ~/vault/signer; git config --global gpg.ssh.program ~/vault/signer",
        );
        let server = space.server();
        assert_contains!(
            asked(&server, COMMIT, "remember").1["note"],
            "try a signed commit in their own terminal"
        );
        assert_contains!(
            space.as_person(&format!("! {COMMIT} 2>&1")),
            "open the vault"
        );
        space.as_person("touch ~/vault/open");
        server.works(COMMIT);
    });
}

#[test]
fn a_commit_that_found_the_keeper_too_busy_is_signed_among_fewer() {
    needs!("ssh-keygen", "python3");
    on_system(System::ThisKernel, |space| {
        with_ssh_key(space, "");
        space.world.write(
            "src/app/crowd.py",
            r#"import socket, subprocess, sys
held = [socket.socket(socket.AF_UNIX) for _ in range(int(sys.argv[1]))]
for one in held: one.connect("\0mcp-wezterm/own-keeper")
exit(subprocess.call(sys.argv[2:]))"#,
        );
        let server = space.server();
        assert_contains!(
            fails(&server, &format!("python3 crowd.py 64 {COMMIT}")),
            "run fewer at a time"
        );
        signs(&server, &format!("python3 crowd.py 8 {COMMIT}"), "once");
    });
}
