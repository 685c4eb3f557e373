//! Listings and diffs.

use super::*;
use crate::support::pty::Terminal;

#[test]
fn a_diff_is_a_patch_that_git_applies_both_ways() {
    on_this_kernel(|workspace| {
        workspace.as_person(r"printf 'a\r\nb' >crlf; head -c 300 /dev/urandom >blob; printf '\0' >>blob; seq 60000 >long; chmod 755 run; rmdir empty; cp -a . ../copy");
        let server = workspace.server();
        let id = server.changes(r#"sed -i 2s/.*/x/ src/main.c; printf 'a\r\nc' >crlf; printf '\0new' >blob; chmod 644 run; mv src/deep/x src/deep/y
            rm notes; ln -s run notes; ln -sfn run link; touch void; echo s >'with space'; echo q >$'q"\t\xff'; sort -r long -o long; touch main.o"#);
        server.changes("echo again >>src/main.c; rm void");
        let compare = "diff -r --no-dereference -x .git -x main.o . ../copy; [ $(stat -c %a run) = $(stat -c %a ../copy/run) ]";
        let product = workspace.world.binary.display();
        workspace.as_person(&format!("set -e; umask 022; {product} diff --since 1h >../patch; git -C ../copy apply ../patch; {compare}"));
        workspace.as_person(&format!("set -e; umask 022; git -C ../copy apply -R ../patch; {product} diff {id} >../patch; git -C ../copy apply ../patch; [ -e ../copy/void ]"));
        assert_contains!(
            workspace.cli(&["diff", &id, "--path", "src/deep"]),
            "rename from src/deep/x"
        );
    });
}

#[test]
fn an_agent_reads_changes_with_their_secrets_masked() {
    on_this_kernel(|workspace| {
        workspace
            .as_person(r#"printf 'TOKEN="line-one-Zq8Xw3Ld92\nline-two-Pk4Vn7Rt65"\n' >>.env"#);
        let server = workspace.server();
        let id = server.changes("cat .env >copy; rm .env; seq 9000 >long");
        let list = server.call("read_changes", json!({}));
        assert_has!(list["changes"][0], "id": id, "created": 2, "deleted": 1);
        let (mut diff, mut cursor) = (String::new(), json!(0));
        loop {
            let page = server.call("read_changes", json!({ "id": id, "cursor": cursor }));
            diff += text(&page["diff"]);
            cursor = page["cursor"].clone();
            if page["more"] == false {
                break;
            }
        }
        assert_contains!(
            diff,
            "-API_KEY=[hidden:API_KEY]",
            "+API_KEY=[hidden:API_KEY]",
            "+9000\n"
        );
        assert!(
            !diff.contains("k3Jd9s8") && !diff.contains("Pk4Vn7"),
            "{diff}"
        );
        let only = server.call("read_changes", json!({ "id": id, "paths": ["copy"] }));
        assert!(
            text(&only["diff"]).starts_with("diff --git a/copy")
                && !only.to_string().contains("k3Jd9s8")
        );
        assert_contains!(workspace.cli(&["diff", &id]), "k3Jd9s8");
    });
}

#[test]
fn the_listing_is_that_of_the_project_around_the_folder() {
    on_this_kernel(|workspace| {
        let other = workspace.other_project("other");
        workspace.server_in(&other).changes("rm -r src");
        assert_contains!(workspace.cli(&["changes"]), "no changes");
        let id = workspace.server().changes(r"touch $'\e[2Jx'; rm run");
        workspace.project.push("src/deep");
        let all = listed(workspace);
        assert_eq!(all.len(), 1);
        assert_has!(all[0], "id": id, "paths": ["\x1b[2Jx", "run"]);
        assert_contains!(all[0]["command"], "rm run");
        assert_contains!(
            workspace.cli(&["changes"]),
            &id,
            "1 created, 1 deleted",
            "<U+001B>[2Jx run"
        );
        assert_eq!(
            workspace.cli(&["changes", "--json", "--since", "2999-01-01"]),
            "[]\n"
        );
    });
}

#[test]
fn top_shows_an_agents_changes_with_keys_for_the_diff_and_for_undo() {
    needs!("less");
    on_this_kernel(|workspace| {
        let (before, server) = (workspace.picture(), workspace.server());
        let top = Terminal::run(workspace.product().arg("top").env("TERM", "xterm"));
        top.screen_with("? keys");
        server.changes(r"rm run; printf 'new\e]0;title\a\n' >>notes");
        top.screen_with("2 changed");
        top.screen_with("1 modified, 1 deleted: notes run");
        top.press("c\r");
        top.screen_with("+new<U+001B>]0;title");
        assert_contains!(top.shown(), "\x1b[32m+new");
        top.press("q");
        top.screen_with("u undo   Esc back");
        workspace.cli(&["undo", text(&listed(workspace)[0]["id"]), "--path", "run"]);
        top.screen_with("(partly undone)");
        top.press("u");
        top.screen_with("Undo `rm run");
        top.press("y");
        top.screen_with("(undone)");
        until_true("all is as it was", || workspace.picture() == before);
    });
}

#[test]
fn a_secret_stays_masked_after_it_has_left_the_env_file() {
    on_this_kernel(|workspace| {
        workspace.as_person("echo DB_PASSWORD=Vb7Qm2Xc9Lk4Tz8Hn3Rw >src/deep/.env");
        let server = workspace.server();
        let by_job = server.changes("cat .env src/deep/.env >copy");
        let session = server.start(json!({ "profile": "workspace" }));
        let assert_masked = |id: &str, secret: &str| {
            let diff = server.call("read_changes", json!({ "id": id }))["diff"].clone();
            assert_contains!(diff, "+API_KEY=[hidden:API_KEY]");
            assert!(!text(&diff).contains(secret), "{diff}");
        };
        workspace.as_person("echo API_KEY=Pq5Wn8Jt2Ys6Ub9Dk4Mf >.env; rm src/deep/.env");
        assert_masked(&by_job, "k3Jd9s8");
        assert_masked(&by_job, "Vb7Qm2X");
        let in_session = session.run("cp .env second")["changes"]["id"].clone();
        workspace.as_person("echo API_KEY=Hx3Ze7Gc5Na9Sv2Bj8Ld >.env");
        assert_masked(text(&in_session), "Pq5Wn8J");
        let before_removal = server.changes("cp .env third");
        server.changes("rm .env");
        assert_masked(&before_removal, "Hx3Ze7G");
    });
}
