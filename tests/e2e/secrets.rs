//! Programs can use the project's secrets, but agents are not shown them and no log keeps them.

use crate::support::collector::{Collector, Transport};
use crate::support::workspace::{Workspace, inside, on_each_system};
use crate::support::*;

const KEY: &str = "q7Zp2Lx9Vb4Nk8Rt3Wm6Yc1H";
const OTHER: &str = "J5dF0sG8hK2aU6eT4oB9iX3n";
const MASK: &str = "[hidden:API_KEY]";

fn write_env(workspace: &Workspace) {
    let file = format!("API_KEY={KEY}\nDB_PASSWORD=postgres\nPORT=3000\n");
    workspace.world.write("src/app/.env", &file);
    workspace.world.write("src/app/.gitignore", ".env*\n");
}

/// A world whose folder `app` has a `.env`.
fn world_with_env() -> World {
    let world = World::new();
    world.write("app/.env", &format!("API_KEY={KEY}\n"));
    world
}

/// The state folder has the logs, the sessions' cards, the grants and the audit log.
#[track_caller]
fn assert_not_stored(world: &World, secret: &str) {
    let state = world.state_file();
    let holders = |part: &str| {
        let mut grep = world.command("grep");
        // Undo's copies of the project's files have to be exact.
        grep.args(["-rlF", "--exclude-dir=undo", part])
            .arg(state.parent().unwrap());
        world.run(&mut grep).stdout
    };
    until_true("the audit log is written", || !world.audit().is_empty());
    assert_ne!(holders("[hidden:"), "");
    assert_eq!(holders(secret), "");
    let mut grep = world.command("grep");
    grep.args(["-rlF", "--include=about.json", "--include=journal", secret]);
    assert_eq!(world.run(grep.arg(state.parent().unwrap())).stdout, "");
}

#[test]
fn a_program_reads_the_env_file_and_the_agent_sees_masks() {
    on_each_system(|workspace| {
        write_env(workspace);
        let server = workspace.server();
        let masked = format!("API_KEY={MASK}\nDB_PASSWORD=[hidden:DB_PASSWORD]\nPORT=3000\n");
        for profile in ["workspace", "read_only"] {
            let call =
                json!({ "command": "cat .env", "profile": profile, "cwd": workspace.project });
            assert_has!(server.call("exec_once", call), "stdout": masked);
        }
        let used = server.inside(". ./.env; echo $API_KEY | tee used >&2; echo postgres 3000");
        assert_has!(used, "stdout": "postgres 3000\n", "stderr": format!("{MASK}\n"));
        assert_eq!(workspace.world.read("src/app/used"), format!("{KEY}\n"));
        server.close();
        assert_not_stored(&workspace.world, KEY);
    });
}

#[test]
fn a_deep_file_and_a_new_one_count_and_a_committed_one_does_not() {
    on_each_system(|workspace| {
        let world = &workspace.world;
        world.write("src/app/.env.test", "API_KEY=committed-1234\n");
        workspace.as_person("git add .env.test");
        world.write("src/app/a/b/.env.local", &format!("API_KEY={KEY}\n"));
        let server = workspace.server();
        assert_eq!(server.works("cat .env.test"), "API_KEY=committed-1234\n");
        assert_eq!(server.works("grep -rh KEY a"), format!("API_KEY={MASK}\n"));
        let made = server.works("echo NEW_TOKEN=x$((111111 * 7))y >.env; cat .env");
        assert_eq!(made, "NEW_TOKEN=[hidden:NEW_TOKEN]\n");
    });
}

#[test]
fn a_sessions_output_and_screens_are_masked() {
    on_each_system(|workspace| {
        write_env(workspace);
        let server = workspace.server();
        let session = server.start(json!({ "profile": "workspace" }));
        assert_contains!(session.run("cat .env")["stdout"], MASK);
        let screen = session.screen_with(MASK);
        assert!(!screen.contains(KEY), "{screen}");

        // The rest of the secret is printed only after the first part has been read.
        let split = r#". ./.env; printf 'go\n%s' ${API_KEY::9}; read -s; echo ${API_KEY:9}"#;
        assert_has!(session.run_until(split, "^go"), "stdout": "go\n");
        session.until_status("waiting_input");
        session.send("\n");
        session.wait_for(r"^\[hidden:API_KEY\]$");

        session.run(r"printf '\e[?1049h\e[7m%s\e[m' $API_KEY; read; printf '\e[?1049l'");
        session.screen_with(MASK);
        let full = session.call("read_screen", json!({}));
        assert_has!(full["highlights"][0], "text": MASK);
        assert_not_stored(&workspace.world, &KEY[..9]);
    });
}

#[test]
fn inherited_variables_lose_their_logins_and_passed_ones_are_masked() {
    on_each_system(|workspace| {
        let world = &mut workspace.world;
        let config = world.write(
            "config.yaml",
            "EXTENDS: built-in\nPASS_ENV: {ADD: [NPM_TOKEN, AMQP_URL]}\n",
        );
        world.set("CONFIG", config);
        world.set("REDIS_URL", "redis://me:pw@h");
        world.set("AMQP_URL", "amqp://me:guest@h");
        world.set("NPM_TOKEN", KEY);
        let server = workspace.server();
        let command = "printenv REDIS_URL AMQP_URL NPM_TOKEN GIVEN | tee got";
        assert_eq!(
            server.works_with(command, json!({ "env": { "GIVEN": OTHER } })),
            "redis://h\namqp://me:[hidden:AMQP_URL]@h\n[hidden:NPM_TOKEN]\n[hidden:GIVEN]\n"
        );
        assert_eq!(
            workspace.world.read("src/app/got"),
            format!("redis://h\namqp://me:guest@h\n{KEY}\n{OTHER}\n")
        );
        server.close();
        assert_not_stored(&workspace.world, KEY);
        assert_not_stored(&workspace.world, OTHER);
    });
}

#[test]
fn confined_git_gets_the_persons_settings_without_their_tokens() {
    on_each_system(|workspace| {
        let world = &workspace.world;
        let url = format!("[url \"https://me:{KEY}@h/\"]\n\tinsteadOf = h:\n");
        world.write(".gitconfig", &(world.read(".gitconfig") + &url));
        let token = format!("[github]\n\ttoken = {OTHER}\n");
        world.write(
            ".config/identity",
            &(world.read(".config/identity") + &token),
        );
        let server = workspace.server();
        server.inside("{ git config -l; cat ~/.gitconfig ~/.config/identity; } >got");
        let got = world.read("src/app/got");
        assert_contains!(got, "user.name=Test", "url.https://h/.insteadof=h:");
        assert!(!got.contains(KEY) && !got.contains(OTHER), "{got}");
        server.works("git commit -q --allow-empty -m second");
        assert_contains!(world.read(".gitconfig"), KEY);
    });
}

#[test]
fn an_unconfined_command_keeps_its_logins_and_they_are_masked() {
    let mut world = World::new();
    world.set("REDIS_URL", "redis://me:pw@h");
    world.write(".gitconfig", &format!("[github]\n\ttoken = {KEY}\n"));
    let server = world.server();
    assert_has!(
        server.exec("printenv REDIS_URL | tee ~/got; tail -1 ~/.gitconfig"),
        "stdout": "redis://me:[hidden:REDIS_URL]@h\n\ttoken = [hidden:github.token]\n"
    );
    assert_eq!(world.read("got"), "redis://me:pw@h\n");
    server.close();
    assert_not_stored(&world, KEY);
}

#[test]
fn a_secret_in_a_command_is_in_no_list_log_or_trace() {
    let collector = Collector::start(Transport::Http, false);
    let mut world = world_with_env();
    world.env.extend(collector.env());
    world.set("MCP_WEZTERM_TRACE_COMMANDS", "true");
    world.set("LOG_FILE", world.home.join("log"));
    let server = world.server();
    let command = format!("echo --token {OTHER} {KEY}");
    let masked = format!("--token [hidden:token] {MASK}");
    let job = server.call("exec_once", json!({ "command": command, "cwd": "app" }));
    assert_has!(job, "stdout": format!("{masked}\n"));
    let session = server.start(json!({ "cwd": "app" }));
    assert_contains!(session.run(&command)["stdout"], masked);
    for denied in [format!("mkdir --token {OTHER}"), format!("touch {KEY}")] {
        let call = json!({ "command": denied, "cwd": "app", "profile": "listed" });
        server.refused("denied", "exec_once", call);
    }
    let shown = format!("{:?} {}", server.list(), session.screen());
    server.close();

    let traces = String::from_utf8_lossy(&collector.raw()).into_owned();
    for record in [shown, traces, json!(world.audit()).to_string()] {
        assert_contains!(record, format!("echo {masked}"));
        assert!(!record.contains(KEY) && !record.contains(OTHER), "{record}");
    }
    for secret in [KEY, OTHER] {
        assert_not_stored(&world, secret);
        assert!(!world.read("log").contains(secret));
    }
}

#[test]
fn the_person_sees_a_commands_secret_but_cannot_have_it_remembered() {
    let world = world_with_env();
    let server = world.asking_server();
    let call = json!({ "command": format!("echo {KEY} >got"), "cwd": "app", "profile": "ask" });
    let (again, call) = (call.clone(), server.begin("exec_once", call));
    let question = server.question();
    assert_contains!(question["params"]["message"], KEY);
    let choices = &question["params"]["requestedSchema"]["properties"]["decision"];
    assert_has!(choices, "enum": ["deny", "once", "always"]);
    server.answer(&question, "always");
    assert_has!(server.outcome(call).unwrap(), "exit_code": 0);
    assert_has!(server.call("exec_once", again), "exit_code": 0);
    assert_contains!(world.cli(&["grants"]).stdout, format!("echo {MASK} >got"));
    server.close();
    assert_not_stored(&world, KEY);
}

#[test]
fn the_record_of_a_late_answer_is_masked() {
    let world = World::with("MAX_WAIT_S: 1");
    world.write("app/.env", &format!("API_KEY={KEY}\n"));
    let server = world.asking_server();
    let call = json!({ "command": format!("touch {KEY}"), "cwd": "app", "profile": "ask" });
    server.refused("confirm_pending", "exec_once", call);
    server.answer(&server.question(), "once");
    let late = until("the late answer is on record", || {
        (world.audit().into_iter()).find(|record| record["tool"] == "late answer")
    });
    assert_has!(late, "command": format!("touch {MASK}"));
}

#[test]
fn input_that_holds_a_mask_is_refused_and_the_secret_stays() {
    on_each_system(|workspace| {
        write_env(workspace);
        let (world, server) = (&workspace.world, workspace.server());
        let (before, seen) = (world.read("src/app/.env"), server.works("cat .env"));
        let rewrite = format!("echo '{seen}' >.env");
        for call in [
            inside(&rewrite),
            with(inside("cat >.env"), json!({ "stdin": seen })),
            with(inside("echo \"$A\" >.env"), json!({ "env": { "A": seen } })),
        ] {
            assert_contains!(server.refused("invalid_argument", "exec_once", call), MASK);
        }
        let session = server.start(json!({ "profile": "workspace" }));
        session.refused(
            "invalid_argument",
            "run_command",
            json!({ "command": rewrite }),
        );
        session.refused(
            "invalid_argument",
            "send_input",
            json!({ "data": rewrite + "\n" }),
        );
        server.works("sed -i s/3000/4000/ .env");
        assert_eq!(world.read("src/app/.env"), before.replace("3000", "4000"));
    });
}

#[test]
fn masks_do_not_confirm_a_guess_at_a_file_behind_the_walls() {
    on_each_system(|workspace| {
        let file = format!("API_KEY={KEY}\n");
        workspace.world.write("src/other/.env", &file);
        let guess = format!("cat ../other/.env; echo {}''{}", &KEY[..9], &KEY[9..]);
        assert_has!(workspace.server().inside(&guess), "stdout": format!("{KEY}\n"));
    });
}

#[test]
fn output_that_only_starts_like_a_secret_is_not_lost() {
    let world = world_with_env();
    let server = world.server();
    let command = format!("printf {}", &KEY[..9]);
    let job = server.call("exec_once", json!({ "command": command, "cwd": "app" }));
    assert_has!(job, "stdout": &KEY[..9]);
    let session = server.start(json!({ "cwd": "app" }));
    assert_contains!(session.run(&command)["stdout"], &KEY[..9]);
    session.run_until("printf 'press q'; sleep 600", "^press q");
}

#[test]
fn the_secrets_in_an_opened_folder_are_masked() {
    on_each_system(|workspace| {
        workspace.other_project("other");
        workspace
            .world
            .write("src/other/web/prod.env", &format!("API_KEY={KEY}\n"));
        let call = with(
            inside("grep -rh API_KEY ../other"),
            json!({ "read_paths": ["../other"] }),
        );
        let (_, outcome) = workspace.server().answered("exec_once", call, "once");
        assert_has!(outcome.unwrap(), "stdout": format!("API_KEY={MASK}\n"));
        assert_not_stored(&workspace.world, KEY);
    });
}
