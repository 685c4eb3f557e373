use super::*;

const REFERENCE: &str = include_str!("../../tests/data/reference-config.yaml");

fn parse(text: &str) -> Result<Config, String> {
    document::parse(text.as_bytes(), Path::new("/home/a")).map_err(|error| error.to_string())
}

#[test]
fn the_python_servers_configuration_loads_unchanged() {
    let config = parse(REFERENCE).unwrap();
    let [read_only, ops] = config.profiles.as_slice() else {
        panic!("{config:?}");
    };
    assert_eq!(config.default_profile, "read_only");
    assert_eq!(
        (read_only.writes, ops.writes, ops.confirm),
        (false, true, true)
    );
    assert_eq!((ops.allow.len(), ops.deny.len()), (13, 8));
    assert_eq!(ops.confirm_methods, [ConfirmMethod::Zenity]);
    assert!(read_only.wants_confinement() && !ops.wants_confinement());
}

#[test]
fn the_shipped_configuration_keeps_every_rule_of_the_reference() {
    let (shipped, reference) = (parse(BUILT_IN).unwrap(), parse(REFERENCE).unwrap());
    for (ours, theirs) in shipped.profiles.iter().zip(&reference.profiles) {
        assert_eq!((&ours.name, ours.writes), (&theirs.name, theirs.writes));
        assert!(theirs.allow.iter().all(|entry| ours.allow.contains(entry)));
        assert_eq!(ours.deny, theirs.deny);
    }
}

#[test]
fn the_ways_people_save_a_file_give_the_same_result() {
    for variant in [
        REFERENCE.replace('\n', "\r\n"),
        format!("\u{feff}{REFERENCE}"),
        REFERENCE
            .replace("DENYLIST", "denylist")
            .replace("profiles", "PROFILES"),
        REFERENCE.replace("60", "\"60\""),
        REFERENCE.replace("true", "Yes").replace("false", "'no'"),
        REFERENCE.replace("DENYLIST: []", "DENYLIST:"),
        REFERENCE.replace(": zenity", ":\t[Zenity]"),
        format!("---\n{REFERENCE}"),
    ] {
        assert_eq!(parse(&variant), parse(REFERENCE), "{variant}");
    }
}

#[test]
fn a_bare_tilde_and_a_bare_true_are_text() {
    let config =
        parse("ALLOWLIST: [true]\nprofiles:\n  a:\n    ALLOWED_PATHS: [~, ~/src]").unwrap();
    assert_eq!(config.default_profile, "a");
    assert_eq!(config.profiles[0].allow, ["true"]);
    let paths = [Path::new("/home/a"), Path::new("/home/a/src")];
    assert_eq!(config.profiles[0].allowed_paths, paths);
}

#[test]
fn a_mistake_is_reported_with_its_line_and_cause() {
    for (text, expected) in [
        ("SHELL: bash\nDENYLST: [a]", ["line 2", "`DENYLIST`"]),
        ("DENYLIST: [a]\ndenylist: [b]", ["line 2", "twice"]),
        ("profiles:\n  a:\n  a:\n", ["line 3", "twice"]),
        (
            "profiles:\n  a:\n    CONFINED: off",
            ["line 3", "`CONFINE`"],
        ),
        ("profiles:\n\ta: {}", ["line 2", "tab"]),
        ("SHELL: bash\nMAX_WAIT_S: soon", ["line 2", "not a number"]),
        ("```yaml\nSHELL: bash\n```", ["line 1", "Markdown"]),
        ("\nSHELL: fish", ["line 2", "bash, zsh"]),
        ("\nDENYLIST: reboot, halt", ["line 2", "as a list"]),
        ("\nDENYLIST: [“reboot”]", ["line 2", "curly"]),
        (
            "profiles:\n  a:\n    ALLOWED_PATHS: [src]",
            ["line 3", "relative"],
        ),
        ("profiles: {a: {}, b: {}}", ["DEFAULT_PROFILE", "a, b"]),
    ] {
        let error = parse(text).unwrap_err();
        assert!(
            expected.iter().all(|part| error.contains(part)),
            "{text}: {error}"
        );
    }
}

fn extended(changes: &str) -> Config {
    parse(&format!("{changes}\nEXTENDS: built-in")).unwrap()
}

#[test]
fn the_short_file_is_the_built_in_configuration_with_another_default() {
    let expected = Config {
        extends_built_in: true,
        default_profile: "workspace".into(),
        ..parse(BUILT_IN).unwrap()
    };
    let short = short_file("workspace");
    assert_eq!(parse(&short), Ok(expected));
    let (start, examples) = short.split_once("#\n").unwrap();
    let config = parse(&format!("{start}{}", examples.replace("# ", ""))).unwrap();
    assert_eq!(
        config.find("workspace").unwrap().allowed_domains,
        ["example.org"]
    );
}

#[test]
fn plain_entries_add_to_a_built_in_list_and_remove_takes_from_it() {
    let config = extended(
        "DENYLIST: [halt]\nALLOWLIST: {REMOVE: [curl, git log], ADD: make}\n\
         profiles: {ops: {HIDDEN_PATHS: {remove: ~/.ssh/}, PASS_ENV: {ONLY: [A]}}}",
    );
    for (own, built_in) in config
        .profiles
        .iter()
        .zip(parse(BUILT_IN).unwrap().profiles)
    {
        assert_eq!(own.deny, [built_in.deny, vec!["halt".into()]].concat());
        let mut allow = built_in.allow;
        allow.retain(|entry| entry != "curl" && entry != "git log");
        allow.push("make".into());
        assert_eq!(own.allow, allow);
        let hides_keys = own.hidden_paths.contains(&"/home/a/.ssh".into());
        assert_eq!(
            (hides_keys, own.pass_env != ["A"]),
            (own.name != "ops", own.name != "ops")
        );
    }
}

#[test]
fn what_the_person_narrows_stays_narrow_over_a_built_in_profile() {
    let config = extended(
        "NETWORK: none\nprofiles: {ops: {ALLOWED_PATHS: [/srv], CONFIRM_METHOD: zenity, ALLOWED_HOSTS: [web]}}",
    );
    assert!(config.profiles.iter().all(|p| p.network == Network::None));
    let ops = config.find("ops").unwrap();
    assert_eq!(ops.allowed_paths, [Path::new("/srv")]);
    assert_eq!(ops.confirm_methods, [ConfirmMethod::Zenity]);
    assert_eq!(ops.allowed_hosts, Some(vec!["web".into()]));
    assert!(ops.writes);
}

#[test]
fn a_profile_can_be_added_derived_from_a_built_in_one_or_disabled() {
    let config = extended(
        "profiles: {ops: {ENABLED: no}, mine: {}, data: {EXTENDS: workspace, ALLOWED_PATHS: {ADD: /data}}}",
    );
    assert!(config.find("ops").is_none());
    let mine = config.find("mine").unwrap();
    assert!(mine.hidden_paths.contains(&"/home/a/.ssh".into()) && mine.network == Network::Ask);
    let mut expected = config.find("workspace").unwrap().clone();
    expected.name = "data".into();
    expected.allowed_paths.push("/data".into());
    assert_eq!(config.find("data"), Some(&expected));
}

#[test]
fn a_change_that_would_miss_its_target_is_refused() {
    for (text, expected) in [
        ("ALLOWLIST: {REMOVE: [crul]}", "ALLOWLIST removes `crul`"),
        ("ALLOWLIST: {REMOV: [curl]}", "`REMOVE` at line 2"),
        (
            "profiles: {ops: {DENYLIST: {REMOVE: x}}}",
            "DENYLIST of profile `ops` removes `x`",
        ),
        (
            "profiles: {opps: {ENABLED: false}}",
            "`opps` names no built-in profile",
        ),
        (
            "profiles: {a: {EXTENDS: work}}",
            "names no built-in profile",
        ),
        ("profiles: {read_only: {ENABLED: false}}", "DEFAULT_PROFILE"),
        ("profiles: {workspace: {CONFINE: off}}", "only the kernel"),
    ] {
        let error = parse(&format!("EXTENDS: built-in\n{text}")).unwrap_err();
        assert!(error.contains(expected), "{text}: {error}");
    }
    assert!(
        parse("EXTENDS: base.yaml")
            .unwrap_err()
            .contains("not one of: built-in")
    );
    assert!(
        parse("profiles: {a: {EXTENDS: ops}}")
            .unwrap_err()
            .contains("at its top")
    );
}

#[test]
fn a_file_without_extends_gets_nothing_that_is_built_in() {
    for profile in parse(REFERENCE).unwrap().profiles {
        assert!(profile.hidden_paths.is_empty() && profile.network == Network::Any);
    }
}
