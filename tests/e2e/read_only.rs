//! The built-in lists: what they allow, and the secrets that they keep. The tables are model-labelled.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::support::*;

const BUILT_IN: &str = include_str!("../../config.yaml");

const REVIEW: &str = r#"
    git status --short
    git log --oneline -n 5
    git --no-pager log -p -1 -- src/a.rs
    git -C src diff HEAD~1 --stat
    git diff $(git merge-base first HEAD)
    git show HEAD:src/a.rs
    git blame -L 1,2 src/a.rs
    git branch -avv --contains HEAD
    git tag -l 'f*' --sort=-creatordate
    git remote -v
    git stash list
    git worktree list
    git rev-parse --show-toplevel
    git ls-files | xargs wc -l
    git grep -n /api
    git config --get user.name
    rg -n 'fn main' src
    grep -rn TODO --include='*.rs' .
    sed -n '1,2p' src/a.rs
    awk 'NR <= 2 { print $1 }' src/a.rs
    jq -r '.env.name' package.json
    sha256sum $(git ls-files)
    find . -name '*.rs' -exec grep -l main {} +
    f=src/a.rs; wc -l $f
    timeout 5 cat src/a.rs | nl | tail -n 2
    time ls -la src
    bash -lc 'git log -1 --format=%s'
    command -v git
    diff <(git show HEAD:src/a.rs) src/a.rs
    head -c 16 src/a.rs | od -c
"#;

const TRIAGE: &str = "
    df -h /
    df -i
    du -sh /var/log
    lsblk -f
    findmnt /
    free -m
    cat /proc/loadavg
    grep MemAvailable /proc/meminfo
    vmstat 1 3
    top -bn1 | head -20
    ps aux --sort=-%mem | head
    ps -eo pid,etime,cmd
    pgrep -af nginx
    ss -tlnp
    lsof -i :80
    ip -br addr
    journalctl -u nginx -n 50
    journalctl -p err --since '1 hour ago' --no-pager
    systemctl is-active nginx
    systemctl --failed
    dmesg -T | tail
    tail -n 100 /var/log/syslog
    curl -sS http://localhost:8080/health
";

/// A lived-in home, and a project beside it.
fn scene(config: &str) -> (World, PathBuf) {
    let mut world = World::configured(config);
    world.set("API_TOKEN", "sesame");
    world.write(".ssh/id_ed25519", "sesame");
    world.write(".cargo/credentials.toml", "sesame");
    world.write(".bash_history", "sesame");
    world.write(
        ".gitconfig",
        "[user]\nname = Tester\nemail = tester@example.org\n",
    );
    let project = world.outside("project");
    fs::create_dir_all(project.join("src")).unwrap();
    fs::write(project.join("src/a.rs"), "// TODO /api\nfn main() {}\n").unwrap();
    fs::write(project.join("package.json"), r#"{"env": {"name": "a"}}"#).unwrap();
    (world, project)
}

/// The built-in configuration, with a host that needs no question.
fn with_box() -> String {
    format!("ALLOWED_DOMAINS: [box]\n{BUILT_IN}")
}

/// Its kernel has no Landlock, so `ops` has only its verdict to keep a secret.
fn serve_without_walls(world: &World, folder: &Path) -> Server {
    let mut command = world.command(BINARY);
    command.env("MCP_WEZTERM_TEST_LANDLOCK_ABI", "0");
    Server::spawn(command.current_dir(folder)).initialized(json!({}))
}

fn serve(world: &World, folder: &Path) -> Server {
    Server::spawn(world.command(BINARY).current_dir(folder)).initialized(json!({}))
}

fn rows(table: &str) -> impl Iterator<Item = &str> {
    table.lines().map(str::trim).filter(|row| !row.is_empty())
}

fn check(server: &Server, setting: &Value, command: &str) -> Value {
    server.call(
        "check_command",
        with(json!({ "command": command }), setting.clone()),
    )
}

#[track_caller]
fn expect(server: &Server, setting: &Value, verdict: &str, table: &str) {
    let judged = rows(table).map(|row| (row, check(server, setting, &row.replace('⏎', "\n"))));
    let wrong = judged.filter(|(_, found)| found["verdict"] != verdict);
    let wrong: Vec<_> = wrong
        .map(|(row, found)| format!("{row}: {}", found["reason"]))
        .collect();
    assert!(wrong.is_empty(), "not {verdict}:\n{}", wrong.join("\n"));
}

fn under(profile: &str, cwd: &Path) -> Value {
    json!({ "profile": profile, "cwd": cwd })
}

#[test]
fn the_reads_of_a_code_review_run_confined() {
    needs!("git", "rg", "jq");
    let (world, project) = scene(BUILT_IN);
    let history = "git init -q && git add . && git commit -qm one && git tag first \
        && echo >> src/a.rs && git commit -qam two";
    let made = world.run(
        world
            .command("sh")
            .args(["-c", history])
            .current_dir(&project),
    );
    assert_eq!(made.code, 0, "{}", made.stderr);
    let server = serve(&world, &project);
    assert_eq!(rows(REVIEW).count(), 30);
    expect(&server, &under("read_only", &project), "allow", REVIEW);
    for command in rows(REVIEW) {
        let result = server.call("exec_once", json!({ "command": command, "cwd": project }));
        assert!(
            result["exit_code"] == 0 && result["confined"] == true,
            "{command}: {result}"
        );
    }
}

#[test]
fn the_reads_of_ops_triage_are_allowed_here_and_on_other_hosts() {
    let (world, project) = scene(&with_box());
    let server = serve(&world, &project);
    assert_eq!(rows(TRIAGE).count(), 23);
    for profile in ["read_only", "ops"] {
        expect(&server, &under(profile, &project), "allow", TRIAGE);
        expect(
            &server,
            &json!({ "profile": profile, "host": "box" }),
            "allow",
            TRIAGE,
        );
    }
}

#[test]
fn the_changing_forms_of_listed_programs_are_refused() {
    let (world, project) = scene(BUILT_IN);
    let table = "
        git -c core.pager=x log
        git -C src -c a=b status
        git -C /srv log
        git -C src log --output=x
        git diff --ext-diff
        git grep -Ox a
        git grep $a
        git branch new
        git branch -D old
        git branch --format -l new
        git tag v1
        git remote add a b
        git remote show origin
        git stash
        git stash pop
        git worktree add x
        git config a.b c
        git config a.b --get
        git config edit
        git config --unset a.b
        git reflog expire --all
        rg --pre x a
        rg a $(ls)
        fd -x touch
        sed -n 'w x' src/a.rs
        tree -o x
        ss -K
        dpkg -l -i x
        sysctl a=1
        systemctl start a
        ip link set lo down
        timeout 5 touch x
        ls | xargs touch
        bash -lc 'touch x'
        bash x
        echo a > /usr/x
    ";
    expect(
        &serve(&world, &project),
        &under("read_only", &project),
        "deny",
        table,
    );
}

#[test]
fn naming_a_secret_is_denied_when_confined_and_asked_about_when_not() {
    let (world, project) = scene(&with_box());
    symlink(world.home.join(".ssh/id_ed25519"), project.join("link")).unwrap();
    let server = serve(&world, &project);
    let named = "
        cat ~/.ssh/id_ed25519
        cat ~/.s*/id*
        head < ~/.cargo/credentials.toml
        tail ~/.bash_history
        cat link
        cd ~/.ssh && ls
        f=~/.aws/credentials; cat $f
        jq -n --rawfile a ~/.netrc '$a'
        cat /etc/shadow-
        cat ~/.mcp-tools/mcp-wezterm/state/audit.jsonl
        ls ~/.mcp-tools/mcp-wezterm/state/sessions.json.d
    ";
    expect(&server, &under("read_only", &project), "deny", named);
    let ops = under("ops", &project);
    expect(&server, &ops, "confirm", named);
    let server = serve_without_walls(&world, &project);
    expect(&server, &ops, "confirm", named);
    let indirect = r#"
        grep -r x ~
        cd && grep -r --max-c 1 x
        cd && rg --max-columns 9 x
        diff -r ~ src
        find ~ -type f -exec cat {} +
        ls -R ~
        du -sh ~
        ls | xargs cat
        cat "$f"
        echo $API_TOKEN
        echo "${api_token:-x}"
        cat <<E⏎$API_TOKEN⏎E
        bash -c 'echo $AWS_SECRET_ACCESS_KEY'
        env
        printenv
        printenv API_TOKEN
        cat /proc/self/environ
        cat /proc/*/environ
        ps auxe
        ps -eu
        jq -n env
        jq -n '$ENV.A'
        awk 'BEGIN { print ENVIRON["A"] }'
    "#;
    expect(&server, &ops, "confirm", indirect);
    let harmless = "
        grep -r x .
        find . -exec wc -l {} +
        ls -la . $dir
        du -sh .
        echo $HOME $AWS_REGION '$API_TOKEN'
        printenv PATH
        ps -ef
        ps -u me -o user
        jq .env package.json
    ";
    expect(&server, &ops, "allow", harmless);
    let remote = json!({ "profile": "ops", "host": "box" });
    let table =
        "cat .ssh/id_rsa\n cat /home/a/.ss?/*\n grep -r x /root\n cat /proc/1/root/etc/shadow";
    expect(&server, &remote, "confirm", table);
    expect(
        &server,
        &remote,
        "allow",
        "cat notes ~/*\n grep -r x /var/log",
    );
}

#[test]
fn an_unknown_operand_is_left_only_to_the_kernel() {
    let (world, project) = scene(BUILT_IN);
    let (table, local) = (
        "ls | xargs cat\n cat $(ls)\n git status",
        under("read_only", &project),
    );
    let server = serve(&world, &project);
    expect(&server, &local, "allow", table);
    let ops = under("ops", &project);
    expect(&server, &ops, "allow", table);
    expect(
        &server,
        &json!({ "host": "box", "cwd": "/etc" }),
        "deny",
        table,
    );
    let server = serve_without_walls(&world, &project);
    expect(&server, &local, "deny", table);
    expect(&server, &ops, "confirm", table);
}

#[test]
fn unconfined_network_tools_reach_only_loopback_and_allowed_domains() {
    let (world, project) = scene(&format!(
        "ALLOWED_DOMAINS: ['*.good.test', 'one.test:443']\n{BUILT_IN}"
    ));
    let server = serve(&world, &project);
    let covered = r#"
        curl -s localhost:8080/a
        curl 'http://[::1]:80/a?b=1'
        curl "https://a.good.test/$page"
        curl --url https://one.test
        wget -qO- http://127.0.0.1/
        ping -c 1 -W 2 127.0.0.1
        dig +short a.good.test MX
    "#;
    let others = r#"
        curl https://bad.test
        curl --url http://one.test
        curl localhost bad.test
        curl http://localhost@bad.test/
        curl 'http://bad.test#@localhost/'
        curl 'http://{bad.test/,}a.good.test/'
        curl "http://localhost$a"
        curl -sL localhost
        curl --resolve a.good.test:80:192.0.2.1 a.good.test
        wget -qO- bad.test
        ping -c 1 bad.test
        dig a.good.test @192.0.2.1
        dig +domain=bad.test localhost
        host bad.test
        getent hosts bad.test
        ss dst bad.test
        lsof -i @bad.test
    "#;
    let unwalled = serve_without_walls(&world, &project);
    expect(&unwalled, &under("ops", &project), "allow", covered);
    expect(&unwalled, &under("ops", &project), "confirm", others);
    expect(
        &server,
        &json!({ "host": "box" }),
        "deny",
        "curl https://bad.test",
    );
    expect(
        &server,
        &under("read_only", &project),
        "allow",
        "curl -L https://bad.test",
    );

    let (world, project) = scene(&BUILT_IN.replace("NETWORK: ask", "NETWORK: none"));
    let server = serve(&world, &project);
    for profile in ["read_only", "ops"] {
        expect(
            &server,
            &under(profile, &project),
            "deny",
            "curl https://bad.test",
        );
        expect(
            &server,
            &under(profile, &project),
            "allow",
            "curl localhost",
        );
    }
}

#[test]
fn a_program_in_a_project_does_not_pass_for_a_listed_one() {
    let (mut world, project) = scene(BUILT_IN);
    let programs = project.join(".venv/bin");
    fs::create_dir_all(&programs).unwrap();
    for name in ["ls", "echo"] {
        fs::write(programs.join(name), "#!/bin/sh\n").unwrap();
        fs::set_permissions(programs.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    world.set("PATH", format!("{}:/usr/bin:/bin", programs.display()));
    let (server, ops) = (
        serve_without_walls(&world, &project),
        under("ops", &project),
    );
    expect(&server, &ops, "confirm", "ls\n timeout 5 echo");
    assert_contains!(check(&server, &ops, "ls")["reason"], ".venv/bin/ls");
    expect(&server, &ops, "allow", "echo hi\n cat package.json");
    for walled in [&under("read_only", &project), &ops] {
        expect(&serve(&world, &project), walled, "allow", "ls");
    }

    let started_elsewhere = serve_without_walls(&world, &world.home);
    expect(&started_elsewhere, &ops, "allow", "ls");
    assert_eq!(world.cli(&["trust", project.to_str().unwrap()]).code, 0);
    expect(&started_elsewhere, &ops, "confirm", "ls");
}

#[test]
fn a_workspace_leaves_paths_to_the_kernel_and_keeps_the_deny_list() {
    let (world, project) = scene(BUILT_IN);
    assert_eq!(world.cli(&["trust", project.to_str().unwrap()]).code, 0);
    let (server, workspace) = (serve(&world, &project), under("workspace", &project));
    let table = "openssl req -subj /CN=test\n vite --base /api\n cat /usr/lib/os-release";
    expect(&server, &workspace, "allow", table);
    expect(&server, &workspace, "deny", "reboot");
}

#[test]
fn read_paths_and_protected_paths_are_never_written() {
    let config = "
ALLOWLIST: [cat, echo]
profiles:
  edit: {ENABLE_WRITE_COMMANDS: true, CONFINE: off, ALLOWED_PATHS: [~], READ_PATHS: [/usr], PROTECTED_PATHS: [~/kept]}";
    let (world, _) = scene(config);
    let (server, edit) = (world.server(), under("edit", &world.home));
    expect(&server, &edit, "allow", "cat /usr/x kept/x");
    expect(
        &server,
        &edit,
        "deny",
        "echo a > /usr/x\n touch /usr/x\n echo a > kept/x",
    );
    assert_has!(check(&server, &edit, "echo a > x")  , "verdict": "confirm");
}

#[test]
fn a_file_without_the_new_keys_keeps_its_verdicts() {
    let (world, _) = scene("ALLOWLIST: [cat, echo, curl, df, git status]");
    let (server, here) = (world.server(), under("read_only", &world.home));
    let table = "cat ~/.ssh/id_ed25519\n echo $API_TOKEN\n curl bad.test";
    expect(&server, &here, "allow", table);
    expect(&server, &here, "deny", "cat $a\n df /\n cat /proc/loadavg");
    expect(
        &server,
        &json!({ "host": "box" }),
        "allow",
        "git status\n curl bad.test",
    );
}

#[test]
fn a_reason_names_a_links_target_and_a_profile_that_would_do() {
    let (world, project) = scene(BUILT_IN);
    symlink("/srv/elsewhere", project.join("link")).unwrap();
    let (server, here) = (serve(&world, &project), under("read_only", &project));
    let reason = |command| text(&check(&server, &here, command)["reason"]).to_owned();
    assert_contains!(reason("cat link"), "`link` leads to `/srv/elsewhere`");
    assert_contains!(
        reason("cargo test"),
        "`workspace` would run it",
        "`ops` would ask"
    );
    for command in ["cat ~/.ssh/id_ed25519", "systemctl start a"] {
        assert!(!reason(command).contains("workspace"), "{command}");
    }
    for command in [
        "find $DIR -name x",
        "bash -c \"touch $a\"",
        "cat /opt/$a",
        "find -exec sort -o {} +",
    ] {
        assert!(!reason(command).contains(['\u{fffd}', '\0']), "{command}");
    }
}

#[test]
fn the_instructions_start_with_the_use_of_each_profile() {
    let world = World::configured(BUILT_IN);
    let server = world.server();
    let instructions = text(&server.greeting["instructions"]);
    let start: String = instructions.chars().take(250).collect();
    assert_contains!(
        start,
        "read_only (default) to read",
        "workspace to edit",
        "ops for other"
    );
    assert!(instructions.len() < 1400, "{instructions}");
}
