//! What "always" is offered for, and what it then covers.

use super::super::Always;
use super::super::Verdict::{Allow, Confirm};
use super::{Setting, list, rows};

#[track_caller]
fn expect_offer(expected: &Always, table: &str) {
    let offer = |text: &String| Setting::ops().judge(text).always;
    let wrong: Vec<_> = rows(table).filter(|t| offer(t) != *expected).collect();
    assert!(wrong.is_empty(), "not {expected:?}: {wrong:#?}");
}

#[test]
fn a_prefix_is_offered_where_operands_are_not_the_risk() {
    for (text, prefixes) in [
        ("cargo test -q 2>&1 | tail; touch a b", "cargo test,touch"),
        ("cargo clippy --tests -- -D warnings", "cargo clippy"),
        ("git add -A && git commit -am \"$a\"", "git add,git commit"),
        ("make -j8 check", "make"),
        ("npm test", "npm test"),
        ("git rev-parse HEAD", "git rev-parse"),
    ] {
        expect_offer(&Always::Prefixes(list(prefixes)), text);
    }
}

#[test]
fn the_exact_command_is_offered_where_no_prefix_is_safe() {
    let table = "rm -rf __pycache__\n /bin/rm a\n rm *.o\n rmdir a\n mv a b\n cp a b\n dd of=a
        tee a\n ln -sf a b\n install a b\n rsync a b\n scp a box:\n tar xf a\n unzip a
        truncate -s0 a\n shred a\n kill 7\n pkill a\n chmod 600 a\n chown a b\n setfacl -b a
        mount a b\n git push\n git reset --hard\n git clean -fd\n git checkout a\n git restore a
        git rm a\n git branch -D a\n git stash\n git config a b\n git -C a push\n docker rm a
        docker run a\n docker exec a ls\n kubectl delete pod a\n kubectl apply -f a
        systemctl disable a\n apt-get install a\n pip install a\n npm install a\n cargo install a
        cargo run\n unheard-of a\n touch a; rm b\n python -m pytest -q\n PYTHONPATH=. pytest
        echo x > f\n ./run.sh\n sh -c true\n sudo touch a\n sort -o a\n rm ~/a \"$PWD/b\"
        find . -exec rm {} +\n for f in a b; do rm $f; done\n curl -d a http://127.0.0.1/";
    expect_offer(&Always::ExactCommand, table);
}

#[test]
fn nothing_is_offered_for_text_that_can_mean_something_else_next_time() {
    let table = "rm $a\n rm \"a/$b\"\n rm $(cat a)\n rm `cat a`\n $a\n touch $((a))\n kill $!
        kill %1\n echo a > \"$b\"\n A=$b make\n sh -c 'rm $a'\n cat a | xargs rm\n cd -; rm a
        false && a=b; rm $a\n tee a <<END⏎$b⏎END\n tee a <<< $b\n tee a < <(ls)\n fc -s
        case a in b) rm c;; esac\n touch a; reboot\n ls";
    expect_offer(&Always::NotOffered, table);
}

#[test]
fn nothing_is_offered_for_a_program_that_waits_for_code() {
    let table = "bash\n bash -o vi\n python3\n python3 -W ignore\n sudo -i\n ssh box\n A=1 node
        docker exec -it a sh\n kubectl exec a -i -- sh\n uv run python\n poetry shell";
    expect_offer(&Always::NotOffered, table);
}

#[test]
fn a_prefix_does_not_cover_the_risky_forms_of_its_program() {
    let ops = Setting {
        allow: Vec::new(),
        approved: list("find,sort,make,git commit,git log,cargo build,npm test,pytest,mkdir,rm"),
        ..Setting::ops()
    };
    ops.expect(Allow, "find .\n make all\n pytest -xq -k a\n mkdir -p a");
    ops.expect(
        Confirm,
        "find . -delete\n find . -exec rm {} +\n sort -o a\n make -f a\n make -kEa\n make CC=a
        make install\n make \"a$b\"\n git commit --amend\n git commit -m $a\n git log --output=a
        cargo build --config a\n cargo build $a\n npm test --script-shell=a\n pytest --basetemp=a
        mkdir -m 777 a\n rm a",
    );
}

#[test]
fn the_programs_that_need_the_yes_are_named_however_many_come_before() {
    for (text, unapproved, has_others) in [
        ("ls | sudo rm a; cat b; rm c", "sudo,rm", false),
        ("ls; echo a > b", "echo", false),
        ("ls; { pwd; id; } > b", "pwd,id", false),
        ("echo \"$(rm a)\"", "rm", false),
        ("rm a; $b", "rm", true),
        (
            "ls;cat;df;du;pwd;echo;head;tail;wc;sort;uniq;cut;tr;id;ps;free;seq;rm a",
            "rm",
            true,
        ),
    ] {
        let found = Setting::ops().judge(text);
        assert_eq!(found.unapproved_programs, list::<String>(unapproved));
        assert_eq!(found.has_other_programs, has_others, "{text}");
        let is_named = |name| found.programs.contains(name);
        assert!(found.unapproved_programs.iter().all(is_named), "{text}");
    }
}
