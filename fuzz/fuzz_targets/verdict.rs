//! No text may make the policy panic or hang, or be allowed by the stricter of two profiles only.
//! The text is judged and never run.
//!
//! Run with `cargo +nightly fuzz run verdict -- -dict=fuzz/verdict.dict -timeout=10`.

#![no_main]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use mcp_wezterm::internals::{
    Dialect, HiddenVariables, PathSet, Permissions, Place, Request, Rules, Verdict, deny_listed,
    is_complete, judge,
};

const ALLOW: &str = "ls,cat,echo,grep,sort,uniq,find,sed,awk,tar,curl,wget,git,ip,printf,test,[,\
    read,export,env,sudo,xargs,eval,bash,ssh";
const DENY: &str = "rm -rf /,dd if=/dev,:(){:|:&};:,reboot";

static READ_ONLY: LazyLock<Rules> = LazyLock::new(|| rules("/etc", false));
static OPS: LazyLock<Rules> = LazyLock::new(|| rules("/", true));

fn rules(allowed_path: &str, writes: bool) -> Rules {
    let list = |entries: &str| entries.split(',').map(String::from).collect::<Vec<_>>();
    Rules::new(Permissions {
        allow: list(ALLOW),
        deny: list(DENY),
        allowed_paths: vec![PathBuf::from(allowed_path)],
        writes,
        confirm: true,
        own_files: vec![PathBuf::from("/etc/own")],
        hidden: PathSet::new(["/etc/shadow*", "/etc/.ssh", "/etc/**/*.env"].map(PathBuf::from)),
        home: "/etc".into(),
        hidden_variables: HiddenVariables::new(&list("*TOKEN*"), &[]),
        ..Permissions::default()
    })
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    let local = Place::Local {
        home: Path::new("/etc"),
        path: "/usr/bin:/bin",
    };
    // The length picks the circumstances, so that a corpus file is plain shell text.
    let request = Request {
        text: &text,
        cwd: Some(Path::new("/etc")),
        env: &BTreeMap::new(),
        dialect: [Dialect::Bash, Dialect::Zsh][data.len() % 2],
        place: [local, local, Place::Remote][data.len() % 3],
        approved: &[],
    };
    is_complete(&format!("{text}\n"));
    let Ok(strict) = judge(&READ_ONLY, &request) else {
        deny_listed(&OPS, &text);
        return;
    };
    assert_ne!(strict.verdict, Verdict::Confirm);
    assert!(!strict.reason.contains(char::is_control));
    if strict.verdict == Verdict::Allow
        && let Ok(lenient) = judge(&OPS, &request)
    {
        assert_eq!(lenient.verdict, Verdict::Allow, "{}", lenient.reason);
    }
});
