//! The argument table, and what an allow-list entry covers.

use super::super::Verdict::{Allow, Confirm, Deny};
use super::Setting;

#[test]
fn reading_forms_are_allowed() {
    Setting::read_only().expect(
        Allow,
        r#"
        sort -rn -t/ -k 2 passwd
        sort -to passwd
        cut -d/ -f2 passwd | tr / - | uniq -c
        uniq -f 1 passwd
        head -5 passwd; tail -n +2 -f passwd
        grep -rn -A 3 -e /usr/bin --include='*.conf' .
        grep -- -f/opt passwd
        find . -maxdepth 2 -type f \( -name '*.conf' -o -path '/opt/*' \) -mtime -1 -print0
        date -u -d '-5 minutes' +%H/%M
        date -Iseconds; date -I; date -ud "$day"
        hostname -f
        hostnamectl status
        file -b passwd
        stat -c /%s passwd
        printf '%-10s %5d%%\n' a 1
        git status -sb; git diff --stat --cached -- a/b; git log -n 3 --oneline -S/opt
        ip route list table all
        journalctl -n 5 --since '1 hour ago' --no-pager --user
        curl -sSL -o /dev/null -w '%{http_code}' -H 'Accept: */*' -X GET http://127.0.0.1/a?b=1
        curl -I localhost:8080/health
        curl file:///etc/hostname
        wget -q -O - http://127.0.0.1/
        wget --spider http://127.0.0.1/
        sed -n '1,5p;/^a/,$d' passwd
        sed -E -e 's/[0-9]+/w/g' -e 's|/usr|/opt|' passwd
        awk -F: '$3 > 100 || /a|b/ { print $1 }' passwd
        tar tvf a.tar; tar -tzf a.tgz
        rg -n -g '*.rs' /usr/bin
        env; env LC_ALL=C timeout 5 ls
        command -v reboot
    "#,
    );
}

#[test]
fn changing_forms_are_not_covered() {
    Setting::ops().expect(
        Confirm,
        r#"
        sort -o x
        sort -rox
        sort a --out=x
        sort --o x
        sort --compress-prog=x
        sort {-o,x}
        sort "$option" x
        sort -k $words
        sort --random-source -- -o x
        uniq a b
        uniq -c - b
        uniq {a,b}
        uniq host*
        find . -delete
        find . -fprint x
        find . -name a -exec touch {} \;
        find . -exec sort -o {} \;
        find . -exec uniq {} +
        find . -execdir ls \;
        find . $action
        file -C
        date -s now
        date -us now
        date --se=now
        date 01010000
        date -Id 01010000
        date -Id -s now
        git diff -L --output=x
        hostname x
        hostname -F x
        hostnamectl hostname x
        hostnamectl --unlisted status set-hostname x
        hostnamectl --static set-hostname x
        printf -v PATH x
        printf %n PATH
        printf "$format"
        test -v 'a[$(touch x)]'
        test "$a" "$b"
        test $words
        git log --output=x
        git diff --outp x
        git log --decorate-refs -- --output=x
        git diff --ext-diff
        git -c core.pager=x log
        ip addr a 127.0.0.2/8 dev lo
        ip addr flush dev lo
        ip route replace default
        journalctl -n 5 --rotate
        journalctl -n 5 --vacuum-t=1s
        systemctl status -H box
        curl -O http://127.0.0.1/a
        curl --output x http://127.0.0.1/
        curl --data-binary a http://127.0.0.1/
        curl --json '{}' http://127.0.0.1/
        curl -XPOST http://127.0.0.1/
        curl -T x http://127.0.0.1/
        curl -K x
        curl --unix-socket x http://127.0.0.1/
        curl -H @x http://127.0.0.1/
        curl -w '%output{x}' http://127.0.0.1/
        curl gopher://127.0.0.1/_x
        curl --url dict://127.0.0.1/
        wget -O x http://127.0.0.1/
        wget -qOx http://127.0.0.1/
        wget --post-data=a http://127.0.0.1/
        wget -e a=b http://127.0.0.1/
        sed -i s/a/b/ x
        sed -ni p x
        sed --in-pl p x
        sed 's/a/b/w x'
        sed 's/a/b/e'
        sed -e p -e 'w x'
        sed '1e touch x'
        sed 's/[/]/p;s/w x/p'
        sed -f x
        awk 'BEGIN { system("touch x") }'
        awk '{ print > "x" }'
        awk '{ print | "sh" }'
        awk -f x
        tar xf a.tar
        tar -cf a.tar x
        tar tf a.tar --to-command=x
        tar tIf x a.tar
        tar -tf box:a.tar
        rg --pre x a
        env touch x
        env -S 'ls'
        env -C /opt ls
        timeout 5 touch x
        timeout $words ls
        ls | xargs sort
        ls | xargs -I ls ls
        ls | xargs env
        nice ls
    "#,
    );
}

#[test]
fn files_named_by_options_are_paths() {
    Setting::read_only().expect(
        Deny,
        r#"
        grep -f/opt/x passwd
        grep -if /opt/x passwd
        grep --file=/opt/x passwd
        grep --fil=/opt/x passwd
        grep -e a /opt/x
        grep --reg=a /opt/x
        grep /opt/x -e a
        diff --from-file=/opt/x passwd
        date -f /opt/x
        wc --files0-from=/opt/x
        find /opt
        find . -newer /opt/x
        test -e /opt/x
        sed p /opt/x
        sed 'r /opt/x'
        awk 1 /opt/x
        awk 'BEGIN { getline < "/opt/x" }'
        tar tf /opt/x
        rg --files /opt
        rg -.ea /opt/x
        curl FILE://localhost/opt/x
        curl file:/opt/x
        curl file:///etc/%2e%2e/opt/x
        curl 'file:///{etc,opt}/x'
        curl '{file,http}:///opt/x'
        ls | xargs cat
    "#,
    );
}

#[test]
fn an_entry_that_spells_an_argument_out_covers_it() {
    let ops = Setting::ops().allowing("curl -o,ip addr add,git commit,git branch,touch");
    ops.expect(
        Allow,
        "curl -o x http://127.0.0.1/\n ip addr add a\n git commit -m a\n git branch -a\n touch x",
    );
    ops.expect(
        Confirm,
        "curl -o x -d a http://127.0.0.1/\n ip addr del a\n git branch -D a\n touch x > y",
    );
}

#[test]
fn an_allowed_wrapper_covers_only_allowed_commands() {
    let ops = Setting::ops().allowing("sudo,bash,eval,ssh box");
    ops.expect(
        Allow,
        "sudo -u root ls\n bash -c 'ls | wc -l'\n eval ls -l\n ssh box df -h",
    );
    ops.expect(
        Confirm,
        r#"
        sudo touch x
        sudo -s
        bash -c 'touch x'
        bash -c "ls $a"
        echo ls | bash
        bash script
        eval "$a"
        eval echo *
        ssh box touch x
        ssh box
        ssh box -o ProxyCommand=x ls
    "#,
    );
}

#[test]
fn a_program_named_by_path_must_be_the_one_on_the_path() {
    Setting::ops().expect(Allow, "/bin/ls\n /bin/../bin/cat x");
    Setting::ops().expect(Confirm, "/opt/ls\n ./ls\n bin/ls\n /bin/l?\n LS");
}

#[test]
fn a_download_may_add_a_plain_file_and_no_other() {
    let ops = Setting::ops();
    ops.expect(
        Allow,
        "wget http://127.0.0.1/.well-known/a.tgz\n wget 'http://127.0.0.1/a?b=1'\n wget 127.0.0.1
        wget -qO- http://127.0.0.1/.a\n wget --spider http://127.0.0.1/.a",
    );
    for option in "-c --continue -qc -N -r -m -Pa -ia -b --content-disposition --trust-server-names"
        .split(' ')
    {
        ops.expect(Confirm, &format!("wget {option} http://127.0.0.1/a"));
    }
    ops.expect(
        Confirm,
        r#"
        wget http://127.0.0.1/.bash_aliases
        wget http://127.0.0.1/a http://127.0.0.1/b/%2Ebashrc
        wget 'http://127.0.0.1/.bashrc?a=/b'
        wget 'http://127.0.0.1/.bashrc#/b'
        wget 127.0.0.1/.bashrc
        wget 127.0.0.1:.bashrc
        wget "http://127.0.0.1/$name"
        cd ~/.ssh && wget http://127.0.0.1/authorized_keys
        cd "$a" && wget http://127.0.0.1/a
    "#,
    );
}

#[test]
fn listed_viewers_neither_run_nor_write() {
    let ops = Setting::ops().allowing("less,man,xxd,yq,git reflog");
    ops.expect(
        Allow,
        "less -RN +G a\n less +/word a\n less +20 -x4 -p word a\n man 5 passwd\n man -k a
        xxd -ps a\n xxd -l 16 -s-4 a\n yq .a b\n git reflog show HEAD",
    );
    ops.expect(
        Confirm,
        r#"
        less '+!touch x' a
        less '++!touch x' a
        less '-N+!touch x' a
        less '-x4+!touch x' a
        less '+/a⏎!touch x' a
        less '+/a$+!touch x' a
        less -p 'a⏎!touch x' a
        less "+$a" a
        less +sx a
        less -o x a
        less --Log-file=x a
        less -k x a
        man -r 'a$+!touch x' ls
        man -c ls
        man -X ls
        xxd -ps a x
        xxd -us 1 x
        xxd a -p
        yq --split-exp-file a b
        git reflog expire --all
        file -p a
        curl user@dict.localhost/a
    "#,
    );
}
