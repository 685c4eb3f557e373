//! Programs whose arguments are an expression or a language, and not options and operands.

use super::super::expand::{Arg, FOUND, Shape};
use super::super::names::{is_number, listed};
use super::super::request::Dialect;
use super::super::usage::{Inner, Shown, Usage};

const FIND_TEXT: &str = "-name -iname -path -ipath -wholename -iwholename -regex -iregex -lname \
    -ilname -regextype -type -xtype -size -perm -user -group -uid -gid -maxdepth -mindepth -mtime \
    -atime -ctime -mmin -amin -cmin -used -links -inum -fstype -context -printf -newermt -newerat \
    -newerct";
const FIND_FILES: &str = "-newer -anewer -cnewer -samefile";
const FIND_FLAGS: &str = "-H -L -P -a -and -o -or -not -print -print0 -ls -prune -quit -empty \
    -true -false -depth -xdev -mount -follow -daystart -noleaf -nouser -nogroup -readable \
    -writable -executable ( ) ! , --version";
const IP_FLAGS: &str = "-4 -6 -s -d -o -j -p -c -r -h -br -brief -json -pretty -color -stats \
    -details -oneline -V";
/// ip accepts any start of a verb, and `ip link s` is `set`, so only whole words are listed.
const IP_READING_VERBS: &str = "show sh list ls lst get help";
const TEST_FILE_OPERATORS: &str =
    "-a -b -c -d -e -f -g -h -k -p -r -s -u -w -x -G -L -N -O -S -nt -ot -ef";
const TEST_COMPARISONS: &str = "= == != -eq -ne -lt -le -gt -ge -a -o ] )";

pub fn find(args: &[Arg]) -> Usage {
    let mut usage = Usage::default();
    let mut index = 0;
    while let Some(arg) = args.get(index) {
        let word = arg.text.as_str();
        if arg.may_hide_option() {
            usage.object(index, word);
        }
        if listed("-exec -execdir -ok -okdir", word) {
            index = find_action(args, index, &mut usage);
        } else if listed(FIND_TEXT, word) || listed(FIND_FILES, word) {
            index += 1;
            let Some(value) = args.get(index) else { break };
            if value.shape != Shape::Partial && value.may_hide_option() {
                usage.object(index, &value.text);
            }
            if listed(FIND_FILES, word) {
                // With no start point before it, find starts here.
                if usage.paths.is_empty() {
                    usage.paths.push(Arg::new(".", Shape::Exact));
                }
                usage.paths.push(value.clone());
            }
        } else if listed(FIND_FLAGS, word) {
        } else if word.starts_with('-') {
            usage.object(index, word);
        } else {
            usage.paths.push(arg.clone());
        }
        index += 1;
    }
    if usage.paths.is_empty() {
        usage.paths.push(Arg::new(".", Shape::Exact));
    }
    usage.recursion = Some(if usage.wraps {
        Shown::Contents
    } else {
        Shown::Names
    });
    usage
}

/// Reads the command of the `-exec` at `start`, and returns the index of its last word.
fn find_action(args: &[Arg], start: usize, usage: &mut Usage) -> usize {
    let ends =
        |&i: &usize| args[i].text == ";" || (args[i].text == "+" && args[i - 1].text == "{}");
    let end = (start + 1..args.len()).find(ends).unwrap_or(args.len());
    let words = &args[start + 1..end];
    // An unknown word could be the `;`, and `-execdir` runs in folders that are not known.
    if args[start].text != "-exec" || !words.iter().all(|word| word.exact().is_some()) {
        usage.object(start, &args[start].text);
    }
    // A found name starts with a start point, so it is never an option.
    let many = args.get(end).is_some_and(|end| end.text == "+");
    let mut command = Vec::new();
    for word in words {
        if word.text.contains("{}") {
            let name = Arg::new(word.text.replace("{}", FOUND), Shape::Partial);
            command.extend(std::iter::repeat_n(name, if many { 2 } else { 1 }));
        } else {
            command.push(word.clone());
        }
    }
    usage.wraps = true;
    usage.inner.push(Inner::Command(command));
    end
}

/// `ip [flags] object [verb ...]`.
pub fn ip(args: &[Arg]) -> Usage {
    let mut usage = Usage::default();
    let is_flag = |arg: &&Arg| arg.exact().is_some_and(|flag| listed(IP_FLAGS, flag));
    let object = args.iter().take_while(is_flag).count();
    for (index, arg) in args.iter().enumerate().skip(object).take(2) {
        let harmless = arg.exact().is_some_and(|word| match index - object {
            0 => !word.starts_with('-'),
            _ => listed(IP_READING_VERBS, word),
        });
        if !harmless {
            usage.object(index, &arg.text);
        }
    }
    // `ip netns exec NAME command`.
    if let Some([_, verb, _, command @ ..]) = args.get(object..)
        && verb.text == "exec"
    {
        usage.wraps = true;
        usage.inner.push(Inner::Command(command.to_vec()));
    }
    usage
}

/// `-v` and `%n` assign to a variable, and zsh evaluates numeric arguments as arithmetic.
pub fn printf(args: &[Arg], dialect: Dialect) -> Usage {
    let mut usage = Usage::default();
    let start = usize::from(args.first().and_then(Arg::exact) == Some("--"));
    let Some((format, values)) = args[start..].split_first() else {
        return usage;
    };
    let conversions = conversions(&format.text);
    let is_option = start == 0 && format.text.starts_with('-');
    let known = conversions.iter().all(|&c| "sbqcdiouxXeEfgG".contains(c));
    // zsh reads `\u0025` as the percent sign that starts a conversion.
    let hides = dialect == Dialect::Zsh && ["\\u", "\\U"].iter().any(|u| format.text.contains(u));
    if format.exact().is_none() || is_option || !known || hides {
        usage.object(start, &format.text);
    }
    if dialect == Dialect::Zsh {
        let numeric = |c: &char| !"sbqc".contains(*c);
        let shifts = values.iter().any(Arg::may_be_many) && conversions.iter().any(numeric);
        for (index, (value, conversion)) in
            values.iter().zip(conversions.iter().cycle()).enumerate()
        {
            let plain = value
                .exact()
                .is_some_and(|text| is_number(&text.replace(['.', '-'], "")));
            if shifts || (numeric(conversion) && !plain) {
                usage.object(start + 1 + index, &value.text);
            }
        }
    }
    usage
}

/// The character that ends each conversion of a format, after its flags and width.
fn conversions(format: &str) -> Vec<char> {
    let mut letters = format.chars();
    let mut found = Vec::new();
    while letters.any(|c| c == '%') {
        let conversion = letters.find(|&c| !c.is_ascii_digit() && !"-+ #.'".contains(c));
        found.extend(conversion.filter(|&c| c != '%'));
    }
    found
}

/// The word after `-v`, `-R` or `-t` is evaluated, and a subscript in it can run a command.
pub fn test(args: &[Arg]) -> Usage {
    let mut usage = Usage::default();
    for (index, arg) in args.iter().enumerate() {
        let next = args.get(index + 1);
        let next_passes =
            |check: fn(&str) -> bool| next.is_none_or(|n| n.exact().is_some_and(check));
        let harmless = match arg.exact() {
            Some("-v" | "-R" | "-t") => next_passes(is_number),
            _ if arg.may_be_many() => arg.shape != Shape::Anything && !arg.may_hide_option(),
            _ if arg.may_hide_option() => next_passes(|word| listed(TEST_COMPARISONS, word)),
            _ => true,
        };
        if !harmless {
            usage.object(index, &arg.text);
        }
        if listed(TEST_FILE_OPERATORS, &arg.text) {
            usage.paths.extend(next.cloned());
        }
        if next.is_some_and(|next| listed("-nt -ot -ef", &next.text)) {
            usage.paths.push(arg.clone());
        }
    }
    usage
}

/// `read` may set the variables that a `for` loop may.
pub fn read(args: &[Arg], may_assign: impl Fn(&str) -> bool) -> Usage {
    let mut usage = Usage::default();
    for (index, arg) in args.iter().enumerate() {
        if !arg
            .exact()
            .is_some_and(|word| word == "-r" || may_assign(word))
        {
            usage.object(index, &arg.text);
        }
    }
    usage
}

/// `export` and its kin. Anything but an assignment changes how a variable behaves.
pub fn declaration(args: &[Arg]) -> Usage {
    let mut usage = Usage::default();
    for (index, arg) in args.iter().enumerate() {
        if arg.text.contains('=') {
            usage.assignments.push(arg.clone());
        } else {
            usage.object(index, &arg.text);
        }
    }
    usage
}
