//! Programs that can print variables or reach a host in ways that the argument table does not show.

use super::super::expand::{Arg, Shape, UNKNOWN};
use super::super::names::listed;
use super::super::network::Host;
use super::super::usage::{Shown, Usage};

/// Network programs whose arguments are not read for a host.
const CONNECTORS: &str = "nc ncat netcat socat telnet ssh scp sftp rsync ftp http https xh aria2c \
    nslookup traceroute tracepath mtr whois nmap";
/// ps options that take a value, after a dash and without one.
const PS_VALUED: [&str; 2] = ["CGgOopqstUu", "kOopqtU"];
const PS_LONG_VALUED: &str = "--sort --format --pid --ppid --user --group --cols --width";

pub fn add(name: &str, args: &[Arg], usage: &mut Usage) {
    let mentions = |text: &str| args.iter().any(|arg| arg.text.contains(text));
    let has_unknown = args.iter().any(|arg| !arg.is_known());
    usage.follows_links = usage.recursion == Some(Shown::Contents)
        && (listed("diff zcat", name) || args.iter().any(|arg| asks_to_follow(name, &arg.text)));
    usage.follows_redirects = name == "wget";
    match name {
        "env" => usage.prints_any_variable = usage.inner.is_empty(),
        "set" | "export" | "declare" | "typeset" => {
            usage.prints_any_variable = args.iter().all(|arg| arg.text.starts_with('-'));
            usage.prints_any_variable &= name != "set" || args.is_empty();
        }
        "printenv" => {
            let names = args.iter().filter(|arg| !arg.text.starts_with('-'));
            usage.printed_variables = names.map(|arg| arg.text.clone()).collect();
            usage.prints_any_variable = has_unknown || usage.printed_variables.is_empty();
        }
        "ps" => usage.prints_any_variable = mentions("environ") || ps_shows_variables(args),
        "awk" | "gawk" | "mawk" | "nawk" => {
            usage.prints_any_variable = mentions("ENVIRON");
            // gawk opens a connection for such a file name.
            usage
                .hosts
                .extend(mentions("/inet").then_some(Host::Unknown));
        }
        "yq" => usage.prints_any_variable = has_unknown || mentions("env") || mentions("ENV"),
        // These look up the names in a filter, which sends them to a name server.
        "lsof" if has_unknown || mentions("@") => usage.hosts.push(Host::Unknown),
        "ss" if names_peer(args) => usage.hosts.push(Host::Unknown),
        _ if listed(CONNECTORS, name) => usage.hosts.push(Host::Unknown),
        _ => {}
    }
}

/// A long option may be cut short, and a short one may stand in a cluster.
fn asks_to_follow(name: &str, word: &str) -> bool {
    let letter = if name == "rg" { 'L' } else { 'R' };
    match word.strip_prefix("--") {
        Some(long) => long.starts_with("der") || long.starts_with("fol"),
        None => word.starts_with('-') && word.contains(letter),
    }
}

fn names_peer(args: &[Arg]) -> bool {
    let words = args.iter().flat_map(|arg| arg.text.split([' ', '(', ')']));
    let is_filter = |word: &str| word.contains("dst") || word.contains("src") || word.contains('.');
    let is_name = |word: &str| {
        word.contains(|c: char| c.is_alphabetic() || UNKNOWN.contains(c))
            && !word.starts_with(':')
            && !listed("dst src sport dport and or not localhost", word)
    };
    let reads_filter = |arg: &Arg| {
        arg.text.starts_with("--fi") || (arg.text.starts_with('-') && arg.text.contains('F'))
    };
    args.iter().any(reads_filter) || words.skip_while(|word| !is_filter(word)).any(is_name)
}

/// `e` without a dash shows variables. So does `-e` when ps cannot read its arguments in the usual
/// way, for then it tries again as if there were no dashes.
fn ps_shows_variables(args: &[Arg]) -> bool {
    let mut dashed = String::new();
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        let Some(word) = arg.exact() else {
            return true;
        };
        let mut takes_next = listed(PS_LONG_VALUED, word);
        if !word.starts_with("--") {
            let has_dash = word.starts_with('-');
            let letters = word.trim_start_matches('-');
            let valued = letters.find(|c| PS_VALUED[usize::from(!has_dash)].contains(c));
            let flags = &letters[..valued.map_or(letters.len(), |at| at + 1)];
            takes_next = valued.is_some() && flags == letters;
            if has_dash {
                dashed.push_str(flags);
            } else if flags.contains('e') {
                return true;
            }
        }
        if takes_next && args.next().is_some_and(Arg::may_be_many) {
            return true;
        }
    }
    let is_usual = dashed.chars().all(|c| "eAfFjlowyHLT".contains(c))
        && dashed.matches(['H', 'L', 'T']).count() <= 1;
    dashed.contains('e') && !is_usual
}

/// jq writes and runs nothing, but its program can print variables and load files.
pub fn jq(args: &[Arg]) -> Usage {
    let mut usage = Usage::default();
    let (mut has_program, mut has_files, mut is_opaque) = (false, true, false);
    let mut later = args.iter();
    while let Some(arg) = later.next() {
        let word = arg.text.as_str();
        is_opaque |= arg.may_be_many() || (arg.may_hide_option() && !has_program);
        match word {
            "--arg" | "--argjson" | "--slurpfile" | "--rawfile" | "--argfile" => {
                let values: Vec<_> = later.by_ref().take(2).collect();
                is_opaque |= !values.iter().all(|value| value.is_one_word());
                let file = values.get(1).filter(|_| word.ends_with("file"));
                usage.paths.extend(file.map(|&file| file.clone()));
            }
            "--indent" => is_opaque |= later.next().is_some_and(|value| !value.is_one_word()),
            "--args" | "--jsonargs" => has_files = false,
            "--from-file" | "--run-tests" | "--library-path" => {
                (is_opaque, has_program) = (true, true);
            }
            _ if is_jq_option(word) => {
                let loads = !word.starts_with("--") && word.contains(['f', 'L']);
                (is_opaque, has_program) = (is_opaque || loads, has_program || loads);
            }
            _ if !has_program => {
                has_program = true;
                is_opaque |= !arg.is_known() || calls(word, "import include modulemeta");
                usage.prints_any_variable |= calls(word, "env ENV");
            }
            _ if has_files || is_opaque || !arg.is_known() => usage.paths.push(arg.clone()),
            _ => {}
        }
    }
    if is_opaque {
        usage.prints_any_variable = true;
        usage.paths.push(Arg::new(UNKNOWN, Shape::Partial));
    }
    usage
}

fn is_jq_option(word: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '-';
    word.starts_with("-L") || (word.len() > 1 && word.starts_with('-') && word.chars().all(plain))
}

/// Whether a jq program has one of these words other than as a field.
fn calls(program: &str, names: &str) -> bool {
    let words = program.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.');
    let mut heads = words.filter_map(|word| word.split('.').next());
    heads.any(|head| !head.is_empty() && listed(names, head))
}
