//! Looks through programs that run another command.

use super::expand::{Arg, Shape, UNKNOWN};
use super::names::listed;
use super::programs::SHELLS;
use super::request::Dialect;
use super::usage::{Inner, Usage};

/// What a wrapper does with the words after its own.
#[derive(Clone, Copy, PartialEq)]
enum Runs {
    Command,
    /// A command, after any `NAME=value`.
    WithVariables,
    /// A command, with more arguments from standard input.
    WithInput,
    Eval,
    /// The words joined, in a new shell.
    Joined,
    Remote,
    /// The first word is shell text if `-c` was given, and otherwise a file.
    Shell,
    /// Nothing: only an option gives it a command.
    Nothing,
}

struct Wrapper {
    names: &'static str,
    runs: Runs,
    /// Operands of its own, before the command.
    operands: usize,
    /// Options that take a value.
    valued: &'static str,
    /// Options whose value is shell text.
    scripts: &'static str,
    /// Options with which an allow-list entry still covers it. `None` if no form is covered,
    /// because the command gets another root, user or set of files.
    harmless: Option<&'static str>,
}

const fn row(names: &'static str, runs: Runs, valued: &'static str) -> Wrapper {
    Wrapper {
        names,
        runs,
        operands: 0,
        valued,
        scripts: "",
        harmless: None,
    }
}

impl Wrapper {
    const fn harmless(mut self, options: &'static str) -> Self {
        self.harmless = Some(options);
        self
    }

    const fn operands(mut self, count: usize) -> Self {
        self.operands = count;
        self
    }

    const fn scripts(mut self, options: &'static str) -> Self {
        self.scripts = options;
        self
    }
}

#[rustfmt::skip]
const WRAPPERS: &[Wrapper] = &[
    row("sudo", Runs::WithVariables, "-u -g -h -p -C -D -R -T -U -r -t --user --group --host \
        --prompt --close-from --chdir --chroot --command-timeout --other-user --role --type")
        .harmless("-n -u -g --non-interactive --user --group"),
    row("doas", Runs::Command, "-u -C -a").harmless("-n -u"),
    row("pkexec run0", Runs::Command, "-u -g -D --user --group --chdir"),
    row("env", Runs::WithVariables, "-u -C -a --unset --chdir --argv0")
        .scripts("-S --split-string").harmless("-0 --null"),
    row("timeout", Runs::Command, "-k -s --kill-after --signal").operands(1)
        .harmless("-k -s -v --kill-after --signal --foreground --preserve-status --verbose"),
    row("nice", Runs::Command, "-n --adjustment").harmless("-n --adjustment"),
    row("ionice", Runs::Command, "-c -n --class --classdata").harmless("-c -n -t"),
    row("stdbuf", Runs::Command, "-i -o -e --input --output --error").harmless("-i -o -e"),
    row("time", Runs::WithVariables, "-f -o --format --output").harmless("-p"),
    row("command", Runs::Command, "").harmless("-v -V"),
    row("exec", Runs::Command, "-a").harmless(""),
    row("nohup setsid builtin busybox", Runs::Command, "").harmless(""),
    row("noglob nocorrect - coproc unbuffer chronic fakeroot eatmydata valgrind", Runs::Command, ""),
    row("chrt taskset repeat", Runs::Command, "").operands(1),
    row("chroot", Runs::Command, "--userspec --groups").operands(1),
    row("flock", Runs::Command, "-w -E --timeout --wait --conflict-exit-code").operands(1)
        .scripts("-c --command"),
    row("strace ltrace", Runs::Command, "-o -e -p -s -u -E -P -a -I -b"),
    row("nsenter", Runs::Command, "-t -S -G --target --setuid --setgid"),
    row("unshare", Runs::Command, "-R -w -S -G --root --wd --setuid --setgid"),
    row("setpriv", Runs::Command, "--reuid --regid --groups"),
    row("systemd-run", Runs::Command, "-u -p -E -M -H --unit --property --setenv --on-active"),
    row("sshpass", Runs::Command, "-p -f -d -P"),
    row("runuser", Runs::Command, "-u -g -G -s --user --group --shell").scripts("-c --command"),
    row("su sg script", Runs::Nothing, "-s -g -G --shell --group")
        .scripts("-c --command --session-command"),
    row("xargs", Runs::WithInput, "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args \
        --max-procs --max-chars --process-slot-var")
        .harmless("-0 -r -t -x -d -E -I -L -n -P -s --null --no-run-if-empty --verbose \
        --delimiter --max-args --max-procs --max-chars"),
    row("eval", Runs::Eval, "").harmless(""),
    row("trap", Runs::Joined, ""),
    row("watch", Runs::Joined, "-n -q --interval --equexit").harmless("-n -d -t --interval"),
    row("parallel", Runs::Joined, "-j -n -N -S --jobs"),
    row("ssh", Runs::Remote, "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -P -p -Q -R -S -W -w")
        .operands(1).harmless("-4 -6 -n -q -T -t -l -p"),
    row(SHELLS, Runs::Shell, "-o -O --rcfile --init-file").harmless("-c -e -l -u -x --login --norc --noprofile"),
];

/// How a wrapper is used, or `None` for any other program.
pub fn unwrap(name: &str, args: &[Arg]) -> Option<Usage> {
    if name == "alias" {
        return Some(alias(args));
    }
    let wrapper = WRAPPERS.iter().find(|row| listed(row.names, name))?;
    let mut call = Call {
        wrapper,
        name,
        args,
        next: 0,
        options: Vec::new(),
        usage: Usage::default(),
    };
    call.usage.wraps = true;
    call.own_arguments();
    if wrapper.harmless.is_none() {
        call.usage.object(args.len(), name);
    }
    call.wrapped();
    Some(call.usage)
}

fn alias(args: &[Arg]) -> Usage {
    let mut usage = Usage::default();
    for (index, arg) in args.iter().enumerate().filter(|(_, arg)| arg.text != "-p") {
        usage.object(index, &arg.text);
        let text = arg.text.split_once('=').map(|(_, text)| text.to_owned());
        usage
            .inner
            .extend(text.map(|text| Inner::Script(text, Dialect::Bash)));
    }
    usage
}

/// One use of a wrapper, while its arguments are read.
struct Call<'a> {
    wrapper: &'a Wrapper,
    name: &'a str,
    args: &'a [Arg],
    next: usize,
    options: Vec<(String, Option<&'a str>)>,
    usage: Usage,
}

impl<'a> Call<'a> {
    /// Takes the next argument. Unless it is exact, the command may start somewhere else.
    fn take(&mut self) -> Option<&'a Arg> {
        let arg = self.args.get(self.next)?;
        if arg.exact().is_none() {
            self.usage.object(self.next, &arg.text);
        }
        self.next += 1;
        Some(arg)
    }

    fn own_arguments(&mut self) {
        let runs = self.wrapper.runs;
        let (mut operands, mut options_ended) = (self.wrapper.operands, false);
        while let Some(text) = self.args.get(self.next).map(|arg| arg.text.as_str()) {
            let is_option = text.starts_with('-') || (runs == Runs::Shell && text.starts_with('+'));
            if text == "--" && !options_ended {
                options_ended = true;
                self.take();
            } else if is_option && !options_ended {
                self.option();
            } else if runs == Runs::WithVariables && text.contains('=') {
                let assignment = self.take().cloned();
                self.usage.assignments.extend(assignment);
            } else if operands > 0 || runs == Runs::Nothing {
                operands = operands.saturating_sub(1);
                self.take();
            } else {
                return;
            }
        }
    }

    fn option(&mut self) {
        let index = self.next;
        let Some(text) = self.take().map(|arg| arg.text.as_str()) else {
            return;
        };
        if text.starts_with("--") || text.len() == 1 {
            let (name, value) = text
                .split_once('=')
                .map_or((text, None), |(n, v)| (n, Some(v)));
            self.record(index, name.to_owned(), value);
            return;
        }
        for (offset, letter) in text.char_indices().skip(1) {
            // A shell takes the value of `-o` from the next word, even inside a cluster.
            let is_shell = self.wrapper.runs == Runs::Shell;
            let rest = Some(&text[offset + letter.len_utf8()..]);
            let joined = rest.filter(|rest| !rest.is_empty() && !is_shell);
            if self.record(index, format!("-{letter}"), joined) && !is_shell {
                return;
            }
        }
    }

    /// Notes one option, and tells whether it takes a value.
    fn record(&mut self, index: usize, option: String, joined: Option<&'a str>) -> bool {
        let abbreviates = |known: &str| option.len() > 2 && known.starts_with(&option);
        let among = |list: &str| listed(list, &option) || list.split(' ').any(abbreviates);
        let is_script = among(self.wrapper.scripts);
        let valued = is_script || among(self.wrapper.valued);
        let value = valued
            .then(|| joined.or_else(|| Some(&self.take()?.text)))
            .flatten();
        if !listed(self.wrapper.harmless.unwrap_or_default(), &option) {
            self.usage.object(index, &option);
        }
        if let Some(script) = value.filter(|_| is_script) {
            self.usage
                .inner
                .push(Inner::Script(script.to_owned(), Dialect::Bash));
        }
        self.options.push((option, value));
        valued
    }

    fn given(&self, option: &str) -> bool {
        self.options.iter().any(|(name, _)| name == option)
    }

    fn wrapped(&mut self) {
        let rest = &self.args[self.next..];
        let only_looks_up = self.name == "command" && (self.given("-v") || self.given("-V"));
        if only_looks_up {
            return;
        }
        if rest.is_empty() {
            // These then read commands from their input, which nothing has judged.
            if matches!(self.wrapper.runs, Runs::Shell | Runs::Remote) || self.name == "exec" {
                self.usage.object(self.next, self.name);
            }
            return;
        }
        let inner = match self.wrapper.runs {
            Runs::Command | Runs::WithVariables | Runs::Nothing => Inner::Command(rest.to_vec()),
            Runs::WithInput => Inner::Command(self.with_input(rest)),
            Runs::Eval => Inner::Eval(self.joined(rest.len())),
            Runs::Joined => Inner::Script(self.joined(rest.len()), Dialect::Zsh),
            Runs::Remote => Inner::Remote(self.joined(rest.len())),
            Runs::Shell if self.given("-c") => self.shell_script(),
            Runs::Shell => {
                self.usage.object(self.next, &rest[0].text);
                return self.usage.paths.extend_from_slice(rest);
            }
        };
        self.usage.inner.push(inner);
    }

    fn joined(&mut self, count: usize) -> String {
        let words = (0..count).filter_map(|_| self.take());
        let words: Vec<&str> = words.map(|arg| arg.text.as_str()).collect();
        words.join(" ")
    }

    fn shell_script(&mut self) -> Inner {
        if !listed("bash sh dash zsh", self.name) {
            self.usage.object(self.next, self.name);
        }
        let dialect = if self.name == "bash" {
            Dialect::Bash
        } else {
            Dialect::Zsh
        };
        Inner::Script(self.joined(1), dialect)
    }

    fn with_input(&self, command: &[Arg]) -> Vec<Arg> {
        let mut command = command.to_vec();
        let last = self.options.iter().rfind(|(name, _)| name == "-I");
        if let Some((_, Some(marker))) = last {
            for arg in command
                .iter_mut()
                .filter(|arg| arg.text.contains(marker) || !arg.is_known())
            {
                *arg = Arg::new(arg.text.replacen(marker, UNKNOWN, 1), Shape::Anything);
            }
        }
        // A later `-L` or `-n` cancels `-I`, so input may be appended in any case.
        command.push(Arg::new(UNKNOWN, Shape::Anything));
        command
    }
}
