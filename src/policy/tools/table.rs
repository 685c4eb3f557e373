//! The argument table. Each list is blank-separated.

use super::super::expand::Arg;
use super::super::names::{is_number, listed};
use super::row::{ANY, Operands, Tool};
use super::values;

pub fn lookup(name: &str, args: &[Arg]) -> &'static Tool {
    let find = |name: &str| TOOLS.iter().find(|tool| listed(tool.names, name));
    let Some(tool) = find(name) else {
        return &ANY;
    };
    let verb = args
        .first()
        .filter(|_| matches!(tool.operands, Operands::Verb(_)));
    verb.and_then(|verb| find(&format!("{name}:{}", verb.text)))
        .unwrap_or(tool)
}

const GIT_CHANGES: &str = "--output --ext-diff --exec --upload-pack --receive-pack --exec-path \
    --open-files-in-pager --show-signature --config-env --help";

#[rustfmt::skip]
const TOOLS: &[Tool] = &[
    Tool { names: "echo pwd true false : sleep seq tr basename dirname whoami id groups uname \
        uptime free ps pgrep nproc arch tty printenv type which expr yes exit break continue \
        pidof pstree top w vmstat iostat mpstat netstat lsmod getconf locale lsb_release cal",
        operands: Operands::Text, ..ANY },
    Tool { names: "cat rev od hexdump base64 base32 cmp readlink realpath who last expand unexpand \
        fold fmt findmnt lscpu", ..ANY },
    Tool { names: "md5sum sha1sum sha224sum sha256sum sha384sum sha512sum b2sum cksum", ..ANY },
    Tool { names: "nl", text: "-b -d -f -h -i -l -n -s -v -w", ..ANY },
    Tool { names: "paste", text: "-d --delimiters", ..ANY },
    Tool { names: "tac", text: "-s --separator", ..ANY },
    Tool { names: "join", text: "-t -e", ..ANY },
    Tool { names: "comm", text: "--output-delimiter", ..ANY },
    Tool { names: "column", text: "-s -o -c -N --separator --output-separator", ..ANY },
    Tool { names: "strings", operands: Operands::PathsOrCommands(values::is_no_response_file), ..ANY },
    Tool { names: "zcat", reads_tree: "-r --recursive", ..ANY },
    Tool { names: "lsblk", operands: Operands::Text, ..ANY },
    Tool { names: "lsof", operands: Operands::Text, changes: "-D", ..ANY },
    Tool { names: "dpkg", operands: Operands::Text, closed: true,
        flags: "-l -L -s -S --list --listfiles --status --search --no-pager", ..ANY },
    Tool { names: "getent", operands: Operands::Verb("passwd group services protocols"), ..ANY },
    Tool { names: "getent:hosts getent:ahosts", operands: Operands::Hosts, ..ANY },
    Tool { names: "ls", text: "-I -w -T --ignore --hide --width --time-style --block-size",
        flags: "--time", recurses: "-R --recursive", lists_tree: "-R --recursive", ..ANY },
    Tool { names: "grep egrep fgrep zgrep", operands: Operands::Pattern,
        text: "-e -m -A -B -C -d -D --regexp --max-count --after-context --before-context \
        --context --directories --devices --include --exclude --exclude-dir --label \
        --binary-files --group-separator",
        files: "-f --file --exclude-from", flags: "--binary",
        gives_pattern: "-e -f --regexp --file",
        recurses: "-r -R -d --recursive --dereference-recursive --directories",
        reads_tree: "-r -R -d --recursive --dereference-recursive --directories", ..ANY },
    Tool { names: "head tail", text: "-n -c -s --lines --bytes --pid --sleep-interval", ..ANY },
    Tool { names: "wc", lists: "--files0-from", ..ANY },
    Tool { names: "du", text: "-d -B -t --max-depth --block-size --threshold --exclude",
        files: "-X --exclude-from", lists: "--files0-from", recurses: "*",
        lists_tree: "-a --all", ..ANY },
    Tool { names: "df", text: "-B -t -x --block-size --type --exclude-type", ..ANY },
    Tool { names: "cut", text: "-b -c -d -f --bytes --characters --delimiter --fields \
        --output-delimiter", ..ANY },
    Tool { names: "stat", text: "-c --format --printf", ..ANY },
    Tool { names: "sort", text: "-k -t -S --key --field-separator --buffer-size --parallel \
        --batch-size --sort", files: "--random-source", lists: "--files0-from",
        changes: "-o -T -y --output --temporary-directory --compress-program", ..ANY },
    Tool { names: "uniq", operands: Operands::AtMost(1),
        text: "-f -s -w --skip-fields --skip-chars --check-chars",
        flags: "-c -d -u -i -z", ..ANY },
    Tool { names: "diff", text: "-C -U -W -I -F -x -D -L --width --label --exclude \
        --ignore-matching-lines --show-function-line",
        files: "-X -S --exclude-from --from-file --to-file", reads_tree: "*", ..ANY },
    Tool { names: "file", text: "-e -F -P --exclude --separator --parameter",
        files: "-m --magic-file", lists: "-f --files-from", 
        changes: "-C -p -S --compile --preserve-date --no-sandbox", ..ANY },
    Tool { names: "date", operands: Operands::Checked(values::is_date_format),
        text: "-d --date --rfc-3339", files: "-f -r --file --reference", changes: "-s --set",
        flags: "-u -R --utc -Iseconds -Iminutes -Ihours -Idate -Ins", ..ANY },
    Tool { names: "hostname", operands: Operands::AtMost(0), changes: "-F -b --file --boot", ..ANY },
    Tool { names: "hostnamectl timedatectl localectl",
        operands: Operands::Verb("status show list-timezones list-locales timesync-status"),
        text: "-p --property --json", flags: "--static --pretty --transient --no-pager",
        changes: "-H -M --host --machine", ..ANY },
    Tool { names: "hostnamectl:hostname hostnamectl:chassis hostnamectl:icon-name \
        hostnamectl:deployment hostnamectl:location", operands: Operands::AtMost(1),
        changes: "-H -M --host --machine", ..ANY },
    Tool { names: "systemctl", operands: Operands::Verb("status show cat is-active is-enabled \
        is-failed is-system-running get-default list-units list-unit-files list-timers \
        list-sockets list-jobs list-dependencies list-paths list-automounts"),
        text: "-t -p -P -n -o --type --property --state --lines --output", files: "--root",
        flags: "-a -l -q --all --full --quiet --user --system --failed --no-pager --no-legend \
        --plain --value --reverse",
        changes: "-H -M --host --machine --image", ..ANY },
    Tool { names: "journalctl", operands: Operands::Text,
        text: "-u -t -p -g -o -S -U -c -F --unit --user-unit --identifier \
        --priority --grep --output --since --until --cursor --after-cursor --field",
        files: "-D -i --directory --file --root", flags: "--user",
        changes: "--vacuum-size --vacuum-time --vacuum-files --rotate --flush --sync \
        --relinquish-var --smart-relinquish-var --setup-keys --update-catalog --cursor-file \
        --image", ..ANY },
    Tool { names: "ping ping6", operands: Operands::Hosts, changes: "-f",
        text: "-c -e -F -i -I -l -m -M -p -Q -s -S -t -T -w -W", strays: "-N", ..ANY },
    Tool { names: "dig", operands: Operands::Hosts, closed: true, flags: "-4 -6 -r -v -x",
        text: "-t", ..ANY },
    Tool { names: "host", operands: Operands::Hosts, closed: true, flags: "-4 -6 -a -v -T",
        text: "-t -W", ..ANY },
    Tool { names: "curl", operands: Operands::Urls, closed: true,
        flags: "-s -S -f -L -I -i -v -k -g -G -N -q -V -h -4 -6 -# --silent --show-error --fail \
        --fail-with-body --location --head --include --verbose --insecure --globoff --get \
        --no-buffer --compressed --no-progress-meter --progress-bar --ipv4 --ipv6 --http1.0 \
        --http1.1 --http2 --tlsv1.2 --tlsv1.3 --retry-connrefused --retry-all-errors --version \
        --help",
        text: "-m -A -e -u -r --max-time --connect-timeout --retry --retry-delay --max-redirs \
        --retry-max-time --user-agent --referer --user --range --resolve --limit-rate \
        --max-filesize --noproxy",
        files: "--cacert --capath",
        strays: "-L -x -K --location --resolve --connect-to --proxy --config",
        changes: "-O -d -T -F -K -c --data --upload-file --form --config --cookie-jar",
        checked: &[
            ("-o -D --output --dump-header", values::is_no_file),
            ("-X --request", values::is_reading_method),
            ("-H --header", values::is_inline_header),
            ("-w --write-out", values::is_plain_write_out),
            ("--url", values::is_web_url),
        ], ..ANY },
    Tool { names: "wget", operands: Operands::Urls, closed: true,
        flags: "-q -v -S -4 -6 -V -h -nv -nc --quiet --verbose --no-verbose --server-response \
        --spider --no-clobber --no-check-certificate --show-progress --no-hsts \
        --no-proxy --version --help",
        text: "-T -t -U -w --timeout --tries --user-agent --wait --max-redirect --header \
        --limit-rate --connect-timeout --read-timeout --progress",
        files: "--ca-certificate", strays: "-e -i -H --execute --input-file --config",
        changes: "-P -o -a -i -e -c --continue",
        checked: &[
            ("-O --output-document", values::is_no_file),
            ("--method", values::is_reading_method),
        ],
        saves_unless: "-O --output-document --spider -V -h --version --help", ..ANY },
    Tool { names: "git", operands: Operands::Verb("status log diff show blame shortlog describe \
        rev-parse rev-list ls-files ls-tree cat-file show-ref merge-base version for-each-ref \
        name-rev count-objects check-ignore check-attr cherry show-branch"),
        text: "-m --message", files: "-C --git-dir --work-tree", flags: "-a -P --no-pager",
        changes: "-c --output --ext-diff --exec --upload-pack --receive-pack --exec-path \
        --open-files-in-pager --show-signature --config-env --help", ..ANY },
    Tool { names: "git:status git:log git:diff git:show git:blame git:shortlog git:ls-files \
        git:diff-tree git:range-diff git:rev-list git:merge-base", only_writes: true,
        reads_tree: "--no-index",
        text: "-n -S -G -L --grep --author --committer --since --until --after --before",
        files: "-O", flags: "--format --pretty --date", changes: GIT_CHANGES, ..ANY },
    Tool { names: "git:grep", operands: Operands::Pattern,
        text: "-e -m -A -B -C --max-count --max-depth --context --threads", files: "-f",
        gives_pattern: "-e -f", recurses: "--no-index", reads_tree: "--no-index",
        changes: "-O --open-files-in-pager --help", ..ANY },
    Tool { names: "git:reflog", operands: Operands::Checked(values::is_reading_reflog),
        changes: GIT_CHANGES, ..ANY },
    Tool { names: "git:branch git:tag", operands: Operands::AtMost(1), closed: true,
        flags: "-a -r -v -l -i -n -1 -2 -3 -4 -5 -6 -7 -8 -9 --all --remotes --verbose --list \
        --show-current --color --no-color --column --no-column --ignore-case --contains \
        --no-contains --merged --no-merged", text: "--sort --format --points-at",
        lists_with: "-l --list --contains --no-contains --merged --no-merged --points-at", ..ANY },
    Tool { names: "git:remote", operands: Operands::Verb("get-url"), closed: true,
        flags: "-v --verbose --push --all", ..ANY },
    Tool { names: "sed", operands: Operands::Program(values::is_reading_sed), closed: true,
        flags: "-n -E -r -s -u -z --quiet --silent --regexp-extended --separate --null-data \
        --unbuffered --posix --sandbox --version", changes: "-i -f --in-place --file",
        checked: &[("-e --expression", values::is_reading_sed)],
        gives_pattern: "-e -f --expression --file", ..ANY },
    Tool { names: "awk gawk mawk nawk", operands: Operands::Program(values::is_reading_awk),
        closed: true, text: "-F -v --field-separator --assign", changes: "-f -i -l -E --file",
        gives_pattern: "-f -E --file", ..ANY },
    Tool { names: "rg", operands: Operands::Pattern,
        text: "-e -g -t -T -m -A -B -C -r -j -M -d -E --regexp --glob --iglob --type --type-not \
        --max-count --context --replace --max-depth --sort --color --sortr --colors --after-context \
        --before-context --max-columns --max-filesize --threads --encoding --engine --type-add \
        --type-clear --pre-glob --path-separator --context-separator --field-context-separator \
        --field-match-separator --dfa-size-limit --regex-size-limit --hyperlink-format --maxdepth \
        --generate",
        files: "-f --file --ignore-file", flags: "-. --files --ignore",
        changes: "-z --pre --hostname-bin --search-zip", reads_tree: "*",
        gives_pattern: "-e -f --regexp --file --files", recurses: "*", ..ANY },
    Tool { names: "fd fdfind", operands: Operands::Pattern,
        text: "-c -d -e -E -j -o -S -t --color --max-depth --min-depth --extension --exclude \
        --threads --owner --size --type --changed-within --changed-before --max-results",
        files: "-C --base-directory --search-path --ignore-file",
        changes: "-x -X -l --exec --exec-batch --list-details",
        recurses: "*", lists_tree: "*", ..ANY },
    Tool { names: "tar", closed: true, dashless: true,
        flags: "-t -v -z -j -J -a --list --verbose --gzip --bzip2 --xz --zstd --wildcards",
        text: "--exclude", changes: "-x -c -r -u -A -I -F -C",
        checked: &[("-f --file", values::is_local_archive)], ..ANY },
    Tool { names: "yq", changes: "-i -s --inplace --in-place --split-exp --split-exp-file \
        --security-enable-system-operator", ..ANY },
    Tool { names: "dd", operands: Operands::Keyed, ..ANY },
    Tool { names: "xxd", operands: Operands::AtMost(1), text: "-c -g -l -s", closed: true,
        flags: "-a -b -e -i -p -ps -r -u", single_options: true, ..ANY },
    Tool { names: "tree", changes: "-o -R", recurses: "*", lists_tree: "*", ..ANY },
    Tool { names: "shuf iconv", changes: "-o --output", ..ANY },
    Tool { names: "less zless", operands: Operands::PathsOrCommands(values::is_reading_less),
        closed: true,
        flags: "-a -c -e -E -f -F -g -G -i -I -J -K -L -m -M -n -N -q -Q -r -R -s -S -u -U -V -w \
        -W -X --chop-long-lines --ignore-case --line-numbers --LINE-NUMBERS --no-init --no-lessopen \
        --quit-at-eof --quit-if-one-screen --raw-control-chars --RAW-CONTROL-CHARS --help --version",
        changes: "-o -O -k --log-file --LOG-FILE --lesskey-file",
        checked: &[
            ("-b -h -j -x -y -z --tabs --window", is_number),
            ("-p --pattern", values::is_plain_search),
        ], ..ANY },
    Tool { names: "man", closed: true,
        flags: "-a -f -i -I -k -K -l -w -W -V --all --apropos --global-apropos --local-file --nh --nj \
        --path --regex --whatis --where --wildcard --help --version",
        text: "-s -S -L --sections --locale", files: "-M --manpath",
        changes: "-P -H -C --pager --html --config-file", ..ANY },
    Tool { names: "dmesg", changes: "-c -C -D -E -n --clear --read-clear --console-off \
        --console-on --console-level", files: "-F --file", ..ANY },
    Tool { names: "ss", operands: Operands::Text, changes: "-K -D --kill --diag", files: "-F --filter", ..ANY },
    Tool { names: "sysctl", operands: Operands::Checked(values::is_no_assignment),
        changes: "-w -p -f --write --load --system", ..ANY },
    Tool { names: "mount", operands: Operands::AtMost(0), closed: true, flags: "-l", text: "-t",
        ..ANY },
];
