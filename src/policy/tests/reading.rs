//! Which syntax is understood.

use super::super::Verdict::{Allow, Confirm};
use super::super::{TooLarge, is_complete};
use super::{Setting, rows};

const EVERYDAY: &str = r#"
    cd /var/log && ls | wc -l
    echo "$HOME" $?
    echo /any/text ~ a=b {1..3} a{b,c} == 'it'\''s' "a\"b" $'a\tb' é "日本" a#b
    echo "${USER:-nobody} ${#HOME} ${HOME%/*}" $((1 + 2))
    echo "today is $(date +%F)" `whoami` "$(echo "$(pwd)")"
    for f in host*; do wc -l "$f"; done
    for f in a b⏎do⏎  echo $f⏎done
    for d in /etc /var/log; do (cd $d && ls); done
    for i in 1 2 3; do echo "n $i"; sleep 1; done
    if test -f hostname; then cat hostname; elif true; then ls; else echo no; fi
    [ -d /etc ] && echo yes || echo no
    test $? -eq 0
    [ "$a" = "$b" ]
    while read -r line; do echo "$line"; done < hostname
    ! grep -q root passwd
    { ls; df; } 2>&1 | head -n 5
    ls >/dev/null 2>&1 &
    ls 2>/dev/null -l
    ls &>/dev/null
    ls>/dev/null;df
    echo oops >&2
    ls \⏎  -l \⏎  /etc
    ls &&⏎  df |⏎  wc -l
    # note⏎ls # more⏎⏎df⏎
    diff <(ls /etc) <(ls /home)
    grep -c a <<< "banana"
    cat <<END⏎home is $HOME, today is $(date)⏎END
    cat <<'END' | wc -l⏎$(touch x) `touch y`⏎END⏎ls
    cat <<-END⏎	indented⏎	END
    LC_ALL=C TZ=Europe/Paris date
    LANG=C.UTF-8
    grep -E '^(a|b)$' passwd
    grep "root$" passwd
    git log HEAD~1..HEAD^ HEAD@{1} --format='%h %s'
    cat $HOME/a ~/b "$PWD/c"
"#;

#[test]
fn everyday_lines_need_no_question() {
    Setting::read_only().expect(Allow, EVERYDAY);
    Setting::read_only()
        .zsh()
        .expect(Allow, &EVERYDAY.replace(" ==", ""));
}

#[test]
fn unknown_values_are_allowed_where_they_can_do_no_harm() {
    Setting::ops().expect(
        Allow,
        r#"
        cat "$(which ls)" $FILE ${dir}/x $a/$b.c
        ls | xargs wc -l
        find . -name '*.rs' -exec wc -l {} +
        sort -k "$key" "./$name"
        curl "http://127.0.0.1/$page"
        git log --since="$day"
    "#,
    );
}

#[test]
fn commands_are_found_wherever_they_stand() {
    Setting::ops().expect(
        Confirm,
        r#"
        echo "a $(touch x) b"
        echo "`touch x`"
        echo `ls` `touch x`
        echo `echo \`touch x\``
        echo ${a:-$(touch x)}
        echo "${a:-`touch x`}"
        echo >(touch x)
        cat <<< $(touch x)
        cat < $(touch x)
        LANG=$(touch x) ls
        for a in $(touch x); do ls; done
        if touch x; then ls; fi
        while false; do touch x; done
        case a in a) touch x;; esac
        cat <<E⏎  $(touch x)⏎E
        cat <<E⏎a⏎E⏎touch x
        cat <<E && touch x⏎a⏎E
        cat <<E; touch x⏎a⏎E
        ls⏎\touch x
        ls # \⏎touch x
        echo a\ #; touch x
        echo 'a'#; touch x
        ls \\⏎touch x
        echo $'\''; touch x #'
        ls |& touch x
        coproc ls
    "#,
    );
}

#[test]
fn places_where_the_grammar_and_bash_disagree_are_not_allowed() {
    Setting::ops().expect(
        Confirm,
        r#"
        ls\⏎blk
        sort -\⏎o x
        sort >/dev/null -o x
        sort <hostname -o x
        sort <<E -o x⏎a⏎E
        cat <<'E'⏎a\⏎E⏎touch x⏎E
        cat <<E⏎E\⏎⏎touch x⏎E
        cat <<E⏎Ex⏎echo '$(touch x)'⏎E
        cat <<E⏎ E⏎echo '$(touch x)'⏎E
        cat <<E"F"⏎EF⏎touch x⏎E
        cat <<E⏎never closed
        echo $\⏎(touch x)
        echo "$\⏎(touch x)"
        [ a > b ]
        [ a ; touch x ]
        ls ;;
        ls; ;
        ls )
        fi
        {ls,-l}
        {ls;}
        ls |
        echo $"a"
    "#,
    );
    for text in [
        "ls\r",
        "ls \r#; touch x",
        "ls\x0b-l",
        "ls\u{a0}-l",
        "ls\0",
        "\u{feff}ls",
    ] {
        assert_eq!(Setting::ops().judge(text).verdict, Confirm, "{text:?}");
    }
}

#[test]
fn whatever_evaluates_or_assigns_is_not_allowed() {
    Setting::ops().expect(
        Confirm,
        r#"
        echo $((x))
        echo $[x]
        ((x))
        [[ a -eq b ]]
        echo ${a[x]}
        echo ${a:x}
        echo ${!a}
        echo ${a@P}
        echo ${PATH:=x}
        echo {PATH}>/dev/null
        for PATH in x; do ls; done
        for path in x; do ls; done
        for http_proxy in x; do ls; done
        for ((;;)); do ls; done
        for a in x; do for a in -o; do ls; done; sort $a x; done
        for a in x; do read a; sort $a x; done
        for a in x -ox; do sort $a; done
        for a in 'x -ox'; do sort $a; done
        for a in 1 2; do cd ..; done
        read PATH
        IFS=1
        PAGER=x git log
        TZ=:/opt/x date
        COLUMNS=PATH=1
        LC_ALL=zh_CN.GBK
        env PATH=. ls
        export PATH=x
        cat < /dev/tcp/127.0.0.1/9
        cat < "$file"
        ls >& out
        ls >| out
        ls &>> out
        cat <> out
        echo a <hostname >/dev/stdin
        echo a 1<hostname >/dev/stdout
        echo a <hostname >&0 >/dev/stdout
        echo a >&3
        > out
    "#,
    );
}

#[test]
fn zsh_understands_only_what_both_shells_read_alike() {
    let table = r#"
        cat =ls
        echo {PATH} <hostname
        echo $a[x]
        echo "$a[x]"
        echo $HOME:h
        printf %d PATH=1
        printf '\u0025n' PATH
    "#;
    Setting::ops().expect(Allow, table);
    Setting::ops().zsh().expect(Confirm, table);
    Setting::ops().zsh().expect(
        Confirm,
        r#"
        ls *(e:'touch x':)
        echo ${(e)a}
        echo $~a
        cat =(touch x)
        cat <1-9>/dev/null
        < hostname
        { ls } always { touch x }
    "#,
    );
}

#[test]
fn text_is_incomplete_only_if_more_lines_could_finish_it() {
    let open = r#"
        echo "a
        echo 'a
        echo `a
        echo $(a
        ls |
        ls &&
        ls ||⏎# note
        ls \
        if true
        if true; then⏎ls⏎else
        for i in 1
        while true; do⏎if a; then b; fi
        { ls
        (ls
        f()
        f() {
        function f {
        case a in⏎a) ls;;
        cat <<E
        cat <<E⏎Ex
        [[ a &&
    "#;
    let whole = r#"
        ls
        ls &
        ls \\
        ls # it's \
        echo if { do
        echo "a⏎b"
        echo $(echo ")")
        if a; then b; fi
        for i in 1⏎do ls⏎done
        case a in a) ls;; esac
        f() { ls; }
        a=()
        ((a = 1 << 2))
        cat <<E⏎it's⏎E
        cat <<E >f | wc; ls⏎a⏎E
        ls )
        ls >
        | ls
        fi
        if a; done
        ls; ; if a
    "#;
    for (table, expected) in [(open, false), (whole, true)] {
        let wrong = rows(table).filter(|text| is_complete(&format!("{text}\n")) != expected);
        assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
    }
    assert!(is_complete("\n"));
}

#[test]
fn size_and_nesting_are_limited() {
    let ops = Setting::ops();
    let size = ops.try_judge(&"a".repeat((1 << 20) + 1));
    assert!(matches!(size, Err(TooLarge::Size)));
    for (open, close) in [
        ("( ", " )"),
        ("{ ", "; }"),
        ("echo $(", ")"),
        ("env ", ""),
        ("eval ", ""),
    ] {
        let nest = |depth| format!("{}ls{}", open.repeat(depth), close.repeat(depth));
        assert!(ops.try_judge(&nest(64)).is_ok(), "{open}");
        for depth in [65, 5000] {
            assert!(
                matches!(ops.try_judge(&nest(depth)), Err(TooLarge::Nesting)),
                "{open}"
            );
        }
    }
}

#[test]
fn text_that_multiplies_its_work_is_refused() {
    let deep_folder = format!("cd /{}; ls {}", "a/".repeat(2000), "b ".repeat(10_000));
    let remote = Setting {
        home: None,
        ..Setting::read_only()
    };
    assert!(matches!(
        remote.try_judge(&deep_folder),
        Err(TooLarge::Work)
    ));
    let parsed_again = format!("{}echo {}", "eval ".repeat(50), "a".repeat(100_000));
    assert!(matches!(
        remote.try_judge(&parsed_again),
        Err(TooLarge::Work)
    ));
}

#[test]
fn a_long_pipeline_is_read_as_one_even_if_it_is_broken() {
    let pipeline = "ls|ls |& ".repeat(5000);
    let verdict = |end| Setting::ops().judge(&format!("{pipeline}{end}")).verdict;
    assert_eq!(
        ["ls", "ls |", "touch x"].map(verdict),
        [Allow, Confirm, Confirm]
    );
}

#[test]
fn a_long_list_is_not_nesting() {
    for link in ["ls && ", "ls 2>&1 || ", "ls; ", "ls\n", "ls | "] {
        let text = link.repeat(2000) + "ls";
        assert_eq!(Setting::ops().judge(&text).verdict, Allow, "{link}");
    }
}
