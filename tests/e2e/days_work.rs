//! A day's work under the built-in `workspace` profile, with real tools and a lived-in home.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::internet::in_own_network;
use crate::support::workspace::{System, Workspace, inside, on_system};
use crate::support::*;

const SOURCES: [(&str, &str); 9] = [
    (".gitignore", ".venv\nnode_modules\ntarget\n__pycache__\n"),
    (
        "test_app.py",
        "import greeting\ndef test_text(tmp_path):\n    assert greeting.TEXT == 'hello from pip'\n",
    ),
    (
        "package.json",
        r#"{"name": "app", "scripts": {"test": "node test.js", "dev": "node serve.js"}}"#,
    ),
    ("test.js", "console.log(require('greeting'))\n"),
    (
        "serve.js",
        "require('http').createServer((_, reply) => reply.end(require('greeting')))
            .listen(3000, '127.0.0.1', () => console.log('listening'))
        require('fs').writeFileSync('node_modules/dev.pid', `${process.pid}`)\n",
    ),
    (
        "Cargo.toml",
        "[package]\nname = \"app\"\nedition = \"2021\"\nversion = \"0.1.0\"\n[dependencies]\ngreeting = \"1\"\n",
    ),
    (
        "src/main.rs",
        "fn main() { println!(\"{}\", greeting::TEXT) }\n#[test]\nfn greets() { assert!(greeting::TEXT.contains(\"hello\")) }\n",
    ),
    (
        "hello.c",
        "#include <stdio.h>\nint main(void) { puts(\"hello from cc\"); }\n",
    ),
    ("scratch.swp", ""),
];

/// The toolchain that runs the tests, mounted in the home as rustup would have installed it.
/// Where it really lies may be closed to an ordinary user.
pub struct Rust([PathBuf; 2]);

impl Rust {
    pub fn install(workspace: &mut Workspace) -> Self {
        let printed = Command::new("rustc").args(["--print", "sysroot"]).output();
        let sysroot = String::from_utf8(printed.unwrap().stdout).unwrap();
        let world = &mut workspace.world;
        let settings = "version = \"12\"\ndefault_toolchain = \"own\"\n";
        world.write(".rustup/settings.toml", settings);
        let (toolchain, bin) = (
            world.home.join(".rustup/toolchains/own"),
            world.home.join(".cargo/bin"),
        );
        for folder in [&toolchain, &bin, &world.home.join(".rustup/update-hashes")] {
            std::fs::create_dir_all(folder).unwrap();
        }
        std::fs::copy(find("rustup").unwrap(), bin.join("rustup")).unwrap();
        for name in ["cargo", "rustc", "rustdoc"] {
            std::os::unix::fs::symlink("rustup", bin.join(name)).unwrap();
        }
        world.write(".profile", "PATH=$HOME/.cargo/bin:$PATH\n");
        Self(["bin", "lib"].map(|part| {
            let (real, mounted) = (
                Path::new(sysroot.trim_end()).join(part),
                toolchain.join(part),
            );
            std::fs::create_dir(&mounted).unwrap();
            // Read-only, since the home's files are given to the ordinary user.
            let mut mount = world.command("mount");
            let ran = world.run(mount.args(["--bind", "-o", "ro"]).arg(real).arg(&mounted));
            assert_eq!(ran.code, 0, "{}", ran.stderr);
            mounted
        }))
    }
}

impl Drop for Rust {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").args(&self.0).status();
    }
}

/// What a command prints that has to succeed, after one question about each of `subjects` and no other.
#[track_caller]
fn work(server: &Server, command: &str, subjects: &[&str]) -> String {
    let call = server.begin("exec_once", with(inside(command), json!({ "wait_s": 60 })));
    let next = || {
        server.expect(|message| {
            message["method"] == "elicitation/create"
                || (message["id"] == call && message.get("method").is_none())
        })
    };
    for subject in subjects {
        let question = next();
        assert!(question.get("method").is_some(), "{command}: {question}");
        assert_contains!(question["params"]["message"], subject);
        server.answer(&question, "remember");
    }
    let last = next();
    let result = &last["result"]["structuredContent"];
    assert!(
        result["exit_code"] == 0 && result.get("note").is_none(),
        "{command}: {last}"
    );
    text(&result["stdout"]).into()
}

fn install_and_test(server: &Server, is_first_time: bool) {
    let steps = [
        (
            "python3 -m venv --system-site-packages .venv && . .venv/bin/activate && pip install -q greeting && python -m pytest -q",
            "wheels.test:80",
            "1 passed",
        ),
        (
            "npm install greeting && npm test",
            "npm.test:80",
            "hello from npm",
        ),
        (
            "cargo build && target/debug/app && cargo test",
            "crates.test:80",
            "1 passed",
        ),
    ];
    for (command, host, printed) in steps {
        let subjects = Vec::from_iter(is_first_time.then_some(host));
        assert_contains!(work(server, command, &subjects), printed);
    }
}

fn serve_and_stop(workspace: &Workspace, server: &Server) {
    let session = server.start(json!({ "profile": "workspace" }));
    session.run_until("npm run dev", "listening");
    let browse = "curl -s http://127.0.0.1:3000/ || echo down";
    assert_eq!(workspace.as_person(browse), "hello from npm");
    assert_eq!(work(server, browse, &[]), "hello from npm");
    let stopped = server.inside("kill $(cat node_modules/dev.pid)");
    if stopped["exit_code"] != 0 {
        assert_contains!(stopped["note"], "kill_session", session.id);
        session.call("kill_session", json!({}));
    }
    until_true("the port is closed", || {
        workspace.as_person(browse) == "down\n"
    });
}

fn a_day_on(system: System) {
    needs!("python3", "pytest-3", "npm", "rustup", "cc", "curl");
    in_own_network(|internet| {
        packages::publish(internet.files());
        let web = internet.web_server(80);
        on_system(system, |workspace| {
            for (name, content) in packages::SETTINGS {
                workspace.world.write(name, content);
            }
            for (name, content) in SOURCES {
                workspace.world.write(&format!("src/app/{name}"), content);
            }
            workspace.world.write(".config/git/ignore", "*.swp\n");
            let _rust = Rust::install(workspace);

            let server = workspace.untrusted_server();
            let commit = "git switch -qc topic && git add . && git commit -qm second && git log -1 --format=%an && git ls-files '*.swp'";
            assert_eq!(work(&server, commit, &["src/app"]), "Test\n");
            let aside = "git worktree add -q aside -b fix && cd aside && cc hello.c && ./a.out && git commit -q --allow-empty -m third && cd .. && git merge -q fix && git worktree remove -f aside";
            assert_eq!(work(&server, aside, &[]), "hello from cc\n");
            install_and_test(&server, true);
            serve_and_stop(workspace, &server);
            assert_eq!(server.unseen("elicitation/create"), 0);
            server.close();

            // Without its caches, each tool has to go to its host again.
            let server = workspace.untrusted_server();
            let forget = "git clean -qfdx && git checkout -q . && rm -rf $npm_config_cache $PIP_CACHE_DIR $CARGO_HOME/registry";
            work(&server, forget, &[]);
            install_and_test(&server, false);
            for download in [".whl", ".tgz", ".crate"] {
                let requests = web.requests();
                let times = requests.iter().filter(|head| head.contains(download));
                assert_eq!(times.count(), 2, "{download} in {requests:#?}");
            }
            assert!(!web.requests().concat().contains("personal"));
            for persons_own in [".cache", ".npm", ".cargo/registry"] {
                assert!(!workspace.world.has(persons_own), "{persons_own}");
            }
            assert_eq!(workspace.as_person("git log -1 --format=%s"), "third\n");
        });
    });
}

#[test]
fn a_day_takes_one_question_for_the_project_and_one_for_each_host() {
    a_day_on(System::ThisKernel);
}

#[test]
fn so_does_a_day_on_an_older_kernel() {
    a_day_on(System::LandlockAbi3);
}

#[test]
fn so_does_a_day_without_user_namespaces() {
    a_day_on(System::NoUserNamespaces);
}
