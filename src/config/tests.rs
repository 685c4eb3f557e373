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
