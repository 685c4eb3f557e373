//! Which commands "always" may approve by their first words.
//!
//! A prefix covers any operands, so only programs whose operands are not the risk are listed.
//! Every other command, of an unknown program too, can be approved only exactly.

use super::expand::Arg;
use super::names::{base_name, listed};

/// With a subcommand, a name is `program:subcommand`. The argument table tells by which arguments
/// these would change something.
const READERS: &str = "ls cat head tail wc du df cut tr stat file diff cmp comm sort uniq nl tac \
    grep egrep fgrep rg fd fdfind find tree jq echo pwd true false sleep seq basename dirname \
    realpath readlink which whoami id groups uname uptime free ps pgrep nproc date hostname \
    md5sum sha1sum sha256sum sha512sum lsblk lscpu ss dmesg journalctl \
    git:status git:log git:diff git:show git:blame git:shortlog git:describe git:grep \
    git:rev-parse git:rev-list git:ls-files git:ls-tree git:show-ref git:merge-base \
    systemctl:status systemctl:show systemctl:cat systemctl:is-active systemctl:is-enabled \
    systemctl:list-units systemctl:list-timers";

/// Programs that add, build or inspect, and the only options that their prefix covers. An option
/// that ends in `=` takes a value.
#[rustfmt::skip]
const WORKERS: &[(&str, &str)] = &[
    ("touch", "-a -c -m --no-create"),
    ("mkdir", "-p -v --parents --verbose"),
    ("git:add", "-A -N -n -u -v --all --dry-run --intent-to-add --update --verbose"),
    ("git:commit", "-a -m= -q -s -v --all --allow-empty --message= --quiet --signoff --verbose"),
    ("cargo:build cargo:check cargo:test cargo:bench cargo:clippy cargo:doc cargo:tree",
        "-A= -D= -F= -W= -j= -p= -q -r -v --all --all-features --all-targets --bench= --benches \
        --bin= --bins --color= --doc --exact --example= --examples --exclude= --features= --frozen \
        --ignored --include-ignored --jobs= --lib --list --locked --message-format= --no-capture \
        --no-default-features --no-deps --no-fail-fast --no-run --nocapture --offline --package= \
        --profile= --quiet --release --show-output --skip= --test= --test-threads= --tests \
        --verbose --workspace"),
    ("go:build go:test go:vet",
        "-v -x -bench= -count= -cover -failfast -json -race -run= -short -tags= -timeout="),
    ("npm:test pnpm:test yarn:test", "-s --silent"),
    ("pytest", "-k= -m= -q -r= -s -v -x --collect-only --durations= --exitfirst --ff --lf \
        --maxfail= --no-header --quiet --tb= --verbose"),
    ("make", "-B -j -k -n -s --always-make --dry-run --jobs --keep-going --silent"),
    ("docker:ps docker:images docker:logs podman:ps podman:images podman:logs",
        "-a -f -n= -q -t --all --filter= --follow --format= --no-trunc --quiet --since= --tail="),
];

/// By custom, a make target with one of these in its name removes or ships something.
const RISKY_TARGETS: [&str; 9] = [
    "clean", "install", "deploy", "publish", "release", "push", "destroy", "reset", "purge",
];

/// The words that "always" would approve for this command, if a prefix is safe for it.
pub fn approvable<'a>(program: &'a str, args: &'a [Arg]) -> Option<Vec<&'a str>> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-+./".contains(c);
    // A relative path names another file in each folder.
    let relative = program.contains('/') && !program.starts_with('/');
    if relative || !program.chars().all(plain) {
        return None;
    }
    let name = base_name(program);
    if covers(name, args) {
        return Some(vec![program]);
    }
    let (subcommand, rest) = args.split_first()?;
    let subcommand = subcommand.exact()?;
    covers(&format!("{name}:{subcommand}"), rest).then(|| vec![program, subcommand])
}

fn covers(name: &str, args: &[Arg]) -> bool {
    let Some((_, options)) = WORKERS.iter().find(|(names, _)| listed(names, name)) else {
        return listed(READERS, name);
    };
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        let is_covered = match arg.exact() {
            Some("--") => true,
            Some(word) if word.starts_with('-') => match values_after(options, word) {
                Some(count) => !args.by_ref().take(count).any(Arg::may_be_many),
                None => false,
            },
            _ if name == "make" => arg.exact().is_some_and(is_ordinary_target),
            _ => !arg.may_hide_option(),
        };
        if !is_covered {
            return false;
        }
    }
    true
}

/// How many of the next words are this option's value. `None` if it is not among `options`.
fn values_after(options: &str, word: &str) -> Option<usize> {
    let takes_value = |option: &str| listed(options, &format!("{option}="));
    let (name, joined) = word.split_once('=').map_or((word, false), |w| (w.0, true));
    if takes_value(name) {
        return Some(usize::from(!joined));
    }
    if listed(options, name) {
        return Some(0);
    }
    // A cluster of short options, such as `-am` or `-j8`.
    for (offset, letter) in word.char_indices().skip(1) {
        let option = format!("-{letter}");
        if takes_value(&option) {
            return Some(usize::from(offset + 1 == word.len()));
        }
        if !listed(options, &option) && !letter.is_ascii_digit() {
            return None;
        }
    }
    Some(0)
}

/// `NAME=value` can replace any command of a makefile.
fn is_ordinary_target(target: &str) -> bool {
    !target.contains('=') && !RISKY_TARGETS.iter().any(|word| target.contains(word))
}
