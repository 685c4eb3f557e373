//! What a judgement says besides its verdict.

use super::super::Verdict::{Allow, Confirm, Deny};
use super::super::is_shell;
use super::{Setting, list, rows};

#[test]
fn the_reason_names_the_part_and_the_rule_names_none() {
    let cases = [
        ("ls", "ALLOWLIST", "every part"),
        (
            "ls; touch secret",
            "not on the allow list",
            "`touch secret`",
        ),
        ("sort -o secret", "not on the allow list", "with `-o`"),
        ("echo $((secret))", "not understood", "$((secret))"),
        ("touch a; cat /secret", "ALLOWED_PATHS", "`/secret`"),
        (
            "cat /a; reboot secret",
            "DENYLIST: reboot",
            "`reboot secret`",
        ),
    ];
    for (text, rule, part) in cases {
        let found = Setting::read_only().judge(text);
        assert_eq!(found.rule, rule);
        assert!(found.reason.contains(part), "{}", found.reason);
        assert_eq!(found.beyond_allow_list, rule != "ALLOWLIST");
    }
}

#[test]
fn a_reason_is_short_and_inert() {
    let text = format!("touch '\x1b[2J\u{202e}\n{}'", "é".repeat(5000));
    let reason = Setting::ops().judge(&text).reason;
    assert!(reason.chars().count() < 200, "{reason}");
    assert!(!reason.contains(['\x1b', '\u{202e}', '\n']), "{reason}");
}

#[test]
fn programs_are_listed_once_and_bounded() {
    let programs = |text: &str| Setting::ops().judge(text).programs;
    assert_eq!(programs("/bin/ls | sudo wc; ls"), ["ls", "sudo", "wc"]);
    let many: String = (0..100).map(|n| format!("p{n};")).collect();
    assert_eq!(programs(&many).len(), 16);
}

#[test]
fn an_approved_prefix_covers_its_own_words_and_nothing_else() {
    let approved = list("cargo test,rm,sort");
    let ops = Setting {
        approved: approved.clone(),
        ..Setting::ops()
    };
    let found = ops.judge("cargo test --all | wc -l");
    assert_eq!(
        (found.verdict, found.rule.as_str()),
        (Allow, "approved always")
    );
    assert!(found.beyond_allow_list);
    ops.expect(
        Confirm,
        "cargo tests\n cargo test > a\n PATH=a cargo test\n sudo rm a\n sort -o a",
    );
    ops.expect(Deny, "rm -rf /");
    Setting {
        approved,
        ..Setting::read_only()
    }
    .expect(Deny, "cargo test");
}

#[test]
fn the_env_argument_is_judged_like_a_prefix() {
    let cases = [
        ("LC_ALL", "C", Allow),
        ("NO_COLOR", "1", Allow),
        ("BASH_ENV", "a", Confirm),
        ("LD_PRELOAD", "a", Confirm),
        ("LC_$(a)", "C", Confirm),
        ("TERM", "../a", Confirm),
    ];
    for (name, value, verdict) in cases {
        let env = [(name.into(), value.into())].into();
        assert_eq!(
            Setting {
                env,
                ..Setting::ops()
            }
            .judge("")
            .verdict,
            verdict,
            "{name}"
        );
    }
}

#[test]
fn shells_and_interpreters_that_wait_for_code_are_interactive() {
    let waiting = "bash\n python3\n python3 -i a.py\n ssh -p 22 box\n sudo -i\n su - root\n env zsh -l\n psql db";
    let finishing =
        "ls\n bash -c ls\n bash a.sh\n python3 a.py\n node --version\n ssh box ls\n sudo ls";
    for (table, expected) in [(waiting, true), (finishing, false)] {
        for text in rows(table) {
            assert_eq!(Setting::ops().judge(&text).interactive, expected, "{text}");
        }
    }
    assert!(
        ["bash", "-zsh", "/usr/bin/ssh", "tmux"]
            .into_iter()
            .all(is_shell)
    );
    assert!(!["python3", "shuf", ""].into_iter().any(is_shell));
}
