use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::known::Secrets;
use super::names::{Says, says};
use super::variables::{Origin, secrets_of};
use super::*;
use crate::git::parse_settings;

const KEY: &str = "q7Zp2Lx9Vb4Nk8Rt3Wm6Yc1H";

/// The secrets of a `.env` file with this text.
fn known(text: &str) -> Secrets {
    let mut secrets = Secrets::default();
    for (name, value) in dotenv::parse(text) {
        secrets.extend(secrets_of(name, &value, Origin::Given));
    }
    secrets
}

#[test]
fn env_files_are_read_in_each_dialect() {
    for (text, expected) in [
        ("\u{feff}A=1\r\nexport B = 2", &[("A", "1"), ("B", "2")][..]),
        ("A=x#y # note\nB= # none", &[("A", "x#y")]),
        ("A='x # y' # note", &[("A", "x # y")]),
        ("A=\"x\ny\"\nB: z", &[("A", "x\ny"), ("B", "z")]),
        (r#"A="x\"y""#, &[("A", r#"x\"y"#), ("A", "x\"y")]),
        ("# A=old\n# Note: prose", &[("A", "old")]),
        ("A=\"open\nB=\"shut\"", &[("A", "open"), ("B", "shut")]),
    ] {
        let found = dotenv::parse(text);
        let found: Vec<_> = found.iter().map(|(n, value)| (*n, &**value)).collect();
        assert_eq!(found, expected, "{text}");
    }
}

#[test]
fn a_name_says_whether_its_value_is_a_secret() {
    for (names, expected) in [
        ("PGPASSWORD apiKey api-key GH_TOKEN_2 DB_PASS", Says::Secret),
        ("CACHE_KEY AUTH", Says::Maybe),
        ("TOKEN_TTL PASSWORD_FILE no-password PWD", Says::Description),
        ("COMPASS KEYBOARD TOKENIZERS _", Says::Nothing),
    ] {
        for name in names.split(' ') {
            assert_eq!(says(name), expected, "{name}");
        }
    }
}

#[test]
fn settings_that_are_no_secrets_stay() {
    let text = format!(
        "PORT=3000\nNODE_ENV=development\nAPI_URL=https://example.org/v1\nCLIENT_ID={KEY}\n\
         SECRET=\nAPI_KEY=${{OTHER}}\nPRIVATE_KEY=./key.pem\nDEBUG_TOKEN=false\n"
    );
    assert!(known(&text).is_empty(), "{:?}", known(&text));
}

#[test]
fn a_common_word_is_masked_only_as_the_password() {
    let secrets = known("DB_PASSWORD=postgres");
    for (text, expected) in [
        ("DB_PASSWORD=postgres", "DB_PASSWORD=[hidden:DB_PASSWORD]"),
        (
            "'db_password': 'postgres'",
            "'db_password': '[hidden:DB_PASSWORD]'",
        ),
        (
            "postgres://postgres:postgres@h",
            "postgres://postgres:[hidden:DB_PASSWORD]@h",
        ),
    ] {
        assert_eq!(secrets.mask(text), expected);
    }
    for text in ["image: postgres", "USER=postgres", "DB_PASSWORD=postgresql"] {
        assert_eq!(secrets.mask(text), text);
    }
}

#[test]
fn each_part_of_a_value_that_a_program_may_print_is_masked() {
    for (file, printed, expected) in [
        (format!("ANY={KEY}"), format!("x{KEY}x"), "x[hidden:ANY]x"),
        (
            "URL=pg://me:p%40ss-w0rd@h".into(),
            "p@ss-w0rd".into(),
            "[hidden:URL]",
        ),
        (
            format!("HOOK=https://h/a/{KEY}"),
            format!("/a/{KEY}"),
            "/a/[hidden:HOOK]",
        ),
        (
            format!("PEM=\"-----BEGIN PRIVATE KEY-----\\n{KEY}\\n-----END PRIVATE KEY-----\""),
            format!("-----\r\n{KEY}\r\n"),
            "-----\r\n[hidden:PEM]\r\n",
        ),
        (
            format!("A={KEY}\nB={KEY}"),
            format!("A={KEY} B={KEY}"),
            "A=[hidden:A] B=[hidden:B]",
        ),
        (
            format!("A={KEY}\nB={KEY}77"),
            format!("{KEY}77"),
            "[hidden:B]",
        ),
    ] {
        assert_eq!(known(&file).mask(&printed), expected, "{file}");
    }
}

#[test]
fn a_command_is_masked_by_its_look() {
    for (command, expected) in [
        ("cmd --token abc -v", "cmd --token [hidden:token] -v"),
        ("API_KEY='a b' make", "API_KEY='[hidden:API_KEY]' make"),
        ("mysql -pabc; ls -pq", "mysql -p[hidden:password]; ls -pq"),
        ("curl -u me:abc h", "curl -u me:[hidden:password] h"),
        (
            "echo abc | sudo -S id",
            "echo [hidden:password] | sudo -S id",
        ),
        (
            "printf '%s\\n' 'é!c'|sudo -kS id",
            "printf '%s\\n' '[hidden:password]'|sudo -kS id",
        ),
        (
            "ssh h \"printf 'abc\\n' | sudo -u x -S id\"",
            "ssh h \"printf '[hidden:password]\\n' | sudo -u x -S id\"",
        ),
        (
            "id; sudo -S id <<< \"abc\"",
            "id; sudo -S id <<< \"[hidden:password]\"",
        ),
        (
            "echo -n 'a b' | docker login --password-stdin",
            "echo -n '[hidden:password]' | docker login --password-stdin",
        ),
        (
            "echo me:abc | sudo chpasswd",
            "echo [hidden:password] | sudo chpasswd",
        ),
        (
            "x 'Authorization: Bearer abc'",
            "x 'Authorization: Bearer [hidden:Authorization]'",
        ),
        ("x https://me:abc@h/r", "x https://me:[hidden:password]@h/r"),
    ] {
        assert_eq!(mask_shapes(command), expected);
        assert_eq!(mask_shapes(expected), expected);
    }
}

#[test]
fn no_mask_hides_what_a_command_runs() {
    for command in [
        "cmd --token \"$(rm -rf x)\"",
        "cmd --token `id` --password $PW",
        "cmd --token-file t --password --verbose",
        "grep \"TOKEN=\" a; echo \"b\"",
        "git commit -m 'Add --token option'",
        "echo abc | sudo tee -a passwd; echo abc | sudo sort -S 1M",
        "echo 'rm -rf x' | sudo -S sh; echo $PW | sudo -S id",
        "echo abc || sudo -S id; sudo -S id; cat <<< abc",
    ] {
        assert_eq!(mask_shapes(command), command);
    }
}

#[test]
fn a_url_loses_its_login_but_not_a_lone_user() {
    for (text, expected) in [
        ("redis://me:pw@h:1/0", Some("redis://h:1/0")),
        ("a://:p@ss@h b://u:p/w@i", Some("a://h b://i")),
        (&format!("https://{KEY}@h"), Some("https://h")),
        ("ssh://git@h/r", None),
        ("http://h:80/@scope/name", None),
        ("http://[::1]:80/a@b", None),
    ] {
        assert_eq!(without_logins(text).as_deref(), expected, "{text}");
    }
}

#[test]
fn git_settings_lose_only_their_secrets() {
    let text = format!(
        "[user]\nname = A \\\"B\\\"\n[github]\ntoken = abc\n[core]\nbare\n\
         [http]\nextraHeader = Authorization: Bearer {KEY}\n\
         [url \"https://me:pw@h/\"]\ninsteadOf = h:\n"
    );
    let kept = parse_settings(&text);
    let kept = kept.iter().filter_map(without_secrets);
    let written: String = kept.map(|setting| setting.to_string()).collect();
    let expected =
        "[user]\nname = A \\\"B\\\"\n[core]\nbare\n[url \"https://h/\"]\ninsteadOf = h:\n";
    assert_eq!(parse_settings(&written), parse_settings(expected));
}

#[test]
fn a_mask_is_told_from_other_brackets() {
    assert_eq!(first_mask("a=[hidden:A_1] b"), Some("[hidden:A_1]"));
    assert_eq!(first_mask(r"s/\[hidden:A\]/"), Some(r"[hidden:A\]"));
    for text in ["[hidden]", "[hidden:]", "[hidden: true]", "[hidden:A"] {
        assert_eq!(first_mask(text), None, "{text}");
    }
}

#[test]
fn a_screens_edge_does_not_uncover_a_secret() {
    let secrets = known(&format!("A={KEY}"));
    let wrapped = format!("is {}\n{} ok", &KEY[..17], &KEY[17..]);
    assert_eq!(
        secrets.mask_screen(&wrapped, 20),
        "is [hidden:A]\n[hidden:A] ok"
    );
    assert_eq!(secrets.mask_screen(&KEY[9..], 80), "[hidden:A]");
}

#[test]
fn a_pause_releases_a_prompt_but_not_half_a_secret() {
    let secrets = known(&format!("A={KEY}"));
    let mut masker = Masker::default();
    assert_eq!(masker.feed(&secrets, "press q", Release::Nothing), "press ");
    assert_eq!(masker.feed(&secrets, "", Release::Prompt), "q");
    assert_eq!(masker.feed(&secrets, &KEY[1..9], Release::Prompt), "");
    assert_eq!(
        masker.feed(&secrets, &KEY[9..], Release::Nothing),
        "[hidden:A]"
    );
    let given = "press ".len() + KEY.len();
    assert_eq!(
        masker.moved(given as u64),
        Some("press q[hidden:A]".len() as u64)
    );
    assert_eq!(masker.feed(&secrets, &KEY[..9], Release::All), &KEY[..9]);
}

/// Texts made of the parts that the parsers look for.
fn texts() -> impl Strategy<Value = Vec<&'static str>> {
    let parts = vec![
        KEY,
        &KEY[..7],
        &KEY[7..],
        "postgres",
        "post",
        "PW",
        "=",
        ":",
        "://",
        "@",
        "/",
        " ",
        "\n",
        "\"",
        "'",
        "\\",
        "#",
        "é",
        "日",
        "--token",
        "curl -u",
        "mysql -p",
        "Authorization: Bearer",
    ];
    prop::collection::vec(prop::sample::select(parts), 0..24)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn pieces_are_masked_as_the_whole_text_is(pieces in texts()) {
        let secrets = known(&format!("A={KEY}\nPW=postgres"));
        let (mut masker, mut out) = (Masker::default(), String::new());
        for piece in &pieces {
            out += &masker.feed(&secrets, piece, Release::Nothing);
        }
        out += &masker.feed(&secrets, "", Release::All);
        prop_assert!(!out.contains(KEY));
        prop_assert_eq!(out, secrets.mask(&pieces.concat()));
    }

    #[test]
    fn any_text_is_unchanged_or_has_a_mask(pieces in texts()) {
        let text = pieces.concat();
        let secrets = known(&text);
        for masked in [mask_shapes(&text), secrets.mask(&text), secrets.mask_screen(&text, 9)] {
            prop_assert!(masked == text || masked.contains("[hidden:"));
        }
        prop_assert!(without_logins(&text).is_none_or(|rest| rest.len() < text.len()));
    }
}
