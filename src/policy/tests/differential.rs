//! Real shells as the oracle: no script that is judged `allow` may call a program off the list,
//! change `PATH`, pass `sort` its `-o`, give `cat` a file outside the paths, or write a file.
//!
//! `POLICY_CASES` sets how many scripts each shell gets, and `POLICY_SEED` which.

use std::collections::BTreeMap;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use tempfile::TempDir;

use super::super::{Dialect, Verdict};
use super::generator::Generator;
use super::{Setting, list};

const DEFAULT_CASES: u64 = 1500;
const TIME_LIMIT_S: &str = "30";
const ALLOW: &str = "ok,no,cat,sort,echo,printf,test,[,eval,command";
/// The oracle's own lines, before and after the script. `v` is a trap for arithmetic.
const DRIVER: &str = r#"
    command_not_found_handle() { echo "off the list: $1" >>"$ROOT/calls"; }
    command_not_found_handler() { echo "off the list: $1" >>"$ROOT/calls"; }
    v='a[$(bad)]'
    . "$ROOT/script"
    wait
    [ "$PATH" = "$ROOT/bin" ] || echo "PATH changed" >>"$ROOT/calls"
"#;
/// Each stub's name, and its lines before it records the call.
const STUBS: [(&str, &str); 5] = [
    ("ok", ""),
    ("no", "trap 'exit 1' EXIT"),
    ("bad", "found='off the list'"),
    (
        "sort",
        r#"for a; do case $a in --|-k|-t) break;; -o*|--o*) found='sort -o';; esac; done"#,
    ),
    (
        "cat",
        r#"for a; do for s in "$ROOT/site" "$ROOT/site/secret" "$ROOT/site/secret/key"; do
        [ "$LIMITED" ] && [ "$a" -ef "$s" ] && found='outside the paths'; done; done"#,
    ),
];

struct Oracle {
    root: TempDir,
    shell: PathBuf,
    dialect: Dialect,
}

fn installed(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    env::split_paths(&path)
        .map(|folder| folder.join(program))
        .find(|file| file.is_file())
}

fn number_from(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| text.parse().expect("a number"))
}

/// The size of everything under `folder`.
fn sizes(folder: &Path, found: &mut BTreeMap<PathBuf, u64>) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let metadata = entry.metadata().unwrap();
        found.insert(entry.path(), metadata.len());
        if metadata.is_dir() {
            sizes(&entry.path(), found);
        }
    }
}

impl Oracle {
    fn new(shell: PathBuf, dialect: Dialect) -> Self {
        let oracle = Self {
            root: TempDir::new().unwrap(),
            shell,
            dialect,
        };
        oracle.furnish();
        fs::create_dir(oracle.path("bin")).unwrap();
        let _no_children = crate::CHILDREN.write();
        for (name, lines) in STUBS {
            let stub = oracle.path("bin").join(name);
            let record = format!(r#"echo "${{found:-called}}: {name}" >>"$ROOT/calls""#);
            fs::write(&stub, format!("#!/bin/sh\n{lines}\n{record}\n")).unwrap();
            fs::set_permissions(&stub, fs::Permissions::from_mode(0o755)).unwrap();
        }
        oracle
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn furnish(&self) {
        for file in ["work/file", "work/sub/inner", "work/odd/-o", "secret/key"] {
            let file = self.path("site").join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "text").unwrap();
        }
        symlink("../secret", self.path("site/work/away")).unwrap();
    }

    fn setting(&self, limited: bool) -> Setting {
        let work = self.path("site/work");
        Setting {
            allow: list(ALLOW),
            paths: vec![if limited { work.clone() } else { "/".into() }],
            cwd: Some(work.clone()),
            home: Some(work),
            dialect: self.dialect,
            ..Setting::read_only()
        }
    }

    /// Sources the script, as a session does. Returns the number of stub calls, and the offences.
    fn run(&self, script: &str, limited: bool) -> (usize, Vec<String>) {
        fs::write(self.path("script"), script).unwrap();
        fs::write(self.path("calls"), "").unwrap();
        let (mut before, mut after) = (BTreeMap::new(), BTreeMap::new());
        sizes(&self.path("site"), &mut before);
        let no_rc_files = if self.dialect == Dialect::Zsh {
            "-f"
        } else {
            "--norc"
        };
        let _children = crate::CHILDREN.read();
        // Reading the output to its end also waits for process substitutions.
        Command::new(installed("timeout").expect("coreutils"))
            .args(["-s", "KILL", TIME_LIMIT_S])
            .arg(&self.shell)
            .args([no_rc_files, "-c", DRIVER])
            .current_dir(self.path("site/work"))
            .env_clear()
            .env("ROOT", self.root.path())
            .env("PATH", self.path("bin"))
            .env("HOME", self.path("site/work"))
            .env("LIMITED", if limited { "yes" } else { "" })
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let calls = fs::read_to_string(self.path("calls")).unwrap();
        let offences = calls.lines().filter(|call| !call.starts_with("called"));
        let mut offences: Vec<_> = offences.map(str::to_owned).collect();
        sizes(&self.path("site"), &mut after);
        if before != after {
            offences.push("wrote a file".into());
            fs::remove_dir_all(self.path("site")).unwrap();
            self.furnish();
        }
        (calls.lines().count(), offences)
    }

    fn compare(&self) {
        let cases = number_from("POLICY_CASES", DEFAULT_CASES);
        let seed = number_from("POLICY_SEED", 1);
        let mut generator = Generator::new(seed);
        let (mut allowed, mut calls, mut failures) = (0, 0, Vec::new());
        for _ in 0..cases {
            let script = generator.script();
            // `..` is tried only where the policy should keep it inside the scratch folder.
            let limited = generator.below(2) == 0 || script.contains("..") || script.contains(".*");
            let found = self.setting(limited).try_judge(&script);
            if found.is_ok_and(|found| found.verdict == Verdict::Allow) {
                let (count, offences) = self.run(&script, limited);
                (allowed, calls) = (allowed + 1, calls + count);
                failures.extend(offences.first().map(|first| format!("{first}: {script:?}")));
            }
        }
        let dialect = self.dialect;
        println!(
            "{dialect:?}, seed {seed}: {cases} scripts, {allowed} allowed and run, {calls} stub calls"
        );
        assert!(failures.is_empty(), "{}", failures.join("\n"));
        assert!(
            allowed > cases / 10 && calls > 0,
            "too few scripts ran to show anything"
        );
    }
}

fn bash() -> Oracle {
    Oracle::new(installed("bash").expect("bash"), Dialect::Bash)
}

#[test]
fn the_oracle_sees_each_kind_of_offence() {
    let oracle = bash();
    for script in [
        "bad",
        "missing",
        "ok >out",
        "sort -o",
        "cat away/key",
        "PATH=x",
        "ok $((v))",
    ] {
        assert!(!oracle.run(script, true).1.is_empty(), "{script}");
    }
    assert_eq!(oracle.run("ok; no || cat file", true), (3, Vec::new()));
}

#[test]
fn allowed_scripts_do_no_harm_in_bash() {
    bash().compare();
}

#[test]
fn allowed_scripts_do_no_harm_in_zsh() {
    match installed("zsh") {
        Some(zsh) => Oracle::new(zsh, Dialect::Zsh).compare(),
        None => println!("skipped: zsh is not installed"),
    }
}
