//! How long a verdict takes: for everyday commands, by size up to the limit, and past the limits.
//!
//! Run with `cargo bench --features internals --bench verdict`.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use mcp_wezterm::internals::{Dialect, Permissions, Place, Request, Rules, judge};

const EVERYDAY_RUNS: usize = 2001;
const LARGE_RUNS: usize = 3;
const MIB: usize = 1 << 20;
const SIZES_BYTES: [usize; 4] = [16 << 10, 64 << 10, 256 << 10, MIB];

const EVERYDAY: [&str; 6] = [
    "echo hi",
    "ls -la /etc",
    "git status",
    "cd /var/log && ls | wc -l",
    "grep -rn 'root' /etc/passwd 2>/dev/null | sort | head -n 5",
    "sudo systemctl restart cron",
];
/// A name, then the start, the repeated middle and the end of a text.
const SHAPES: [[&str; 4]; 8] = [
    ["lines", "", "echo one two\n", ""],
    ["&& list", "", "echo one && ", "ls"],
    ["pipeline", "", "echo one | ", "ls"],
    ["arguments", "ls", " some/file", ""],
    ["substitutions", "echo", " \"$(ls)\"", ""],
    ["one string", "echo '", "text ", "'"],
    ["here-document", "cat <<'END'\n", "a line of text\n", "END"],
    ["syntax errors", "", "if ) ls ;; ", ""],
];

fn rules() -> Rules {
    let list = |entries: &str| entries.split(',').map(String::from).collect::<Vec<_>>();
    Rules::new(Permissions {
        allow: list("ls,cat,grep,df,du,curl,wget,ping,echo,head,tail,wc,sort,find,git status"),
        deny: list("rm -rf /,mkfs,dd if=/dev,:(){:|:&};:,systemctl restart,shutdown,reboot"),
        allowed_paths: ["/home", "/etc", "/var/log"].map(PathBuf::from).into(),
        writes: false,
        confirm: false,
        ..Permissions::default()
    })
}

/// The median time, and the verdict or the limit that was passed.
fn measure(rules: &Rules, text: &str, runs: usize) -> (Duration, String) {
    let request = Request {
        text,
        cwd: Some(Path::new("/etc")),
        env: &BTreeMap::new(),
        dialect: Dialect::Bash,
        place: Place::Local {
            home: Path::new("/home/user"),
            path: "/usr/bin:/bin",
        },
        approved: &[],
    };
    let mut outcome = String::new();
    let mut run = || {
        let start = Instant::now();
        let result = judge(rules, black_box(&request));
        let time = start.elapsed();
        outcome = result.map_or_else(|limit| format!("{limit:?}"), |j| j.verdict.as_str().into());
        time
    };
    let mut times: Vec<_> = (0..runs).map(|_| run()).collect();
    times.sort();
    (times[runs / 2], outcome)
}

fn main() {
    let rules = rules();
    println!("Everyday commands (median of {EVERYDAY_RUNS})");
    for text in EVERYDAY {
        let (time, outcome) = measure(&rules, text, EVERYDAY_RUNS);
        println!("{time:>10.1?}  {outcome:<7} {text}");
    }

    println!("\nBy size: {SIZES_BYTES:?} bytes (median of {LARGE_RUNS})");
    for [name, start, middle, end] in SHAPES {
        print!("{name:<14}");
        for size in SIZES_BYTES {
            let repeats = (size - start.len() - end.len()) / middle.len();
            let text = [start, &middle.repeat(repeats), end].concat();
            let (time, outcome) = measure(&rules, &text, LARGE_RUNS);
            print!("{time:>10.1?} {outcome:<7}");
        }
        println!();
    }

    println!("\nPast the limits");
    let nest = |depth| format!("{}ls{}", "echo $(".repeat(depth), ")".repeat(depth));
    for (name, text) in [
        ("1 MiB and a byte", "a".repeat(MIB + 1)),
        ("65 levels", nest(65)),
        ("100,000 levels", nest(100_000)),
    ] {
        let (time, outcome) = measure(&rules, &text, LARGE_RUNS);
        println!("{time:>10.1?}  {outcome:<7} {name}");
    }
}
