//! Real tools, each in three steps: the person uses it, an agent installs something new with it in
//! the workspace, and the person goes on from there.

use std::path::Path;
use std::process::Command;

use crate::opened_paths::advised;
use crate::support::internet::{Internet, WebServer, in_own_network};
use crate::support::registries::{GO, HOOKS, MAVEN, NPM, WHEELS, publish};
use crate::support::workspace::{System, Workspace, inside, on_system};
use crate::support::*;

const HOST: &str = "packages.test:80";
/// The first option spares a file in /tmp that is named by a process id, which the tests' namespaces have in common.
const LEAN_JAVA: &str = "-XX:-UsePerfData -XX:TieredStopAtLevel=1 -XX:+UseSerialGC";
const NPM_FILES: [(&str, &str); 2] = [
    (
        ".npmrc",
        "registry=http://packages.test/npm/\nupdate-notifier=false\naudit=false\n//packages.test/:_authToken=personal\n",
    ),
    (
        "src/app/package.json",
        r#"{"name": "app", "license": "MIT"}"#,
    ),
];

/// What an agent has to do to get a command through.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    JustRunIt,
    OpenWhatTheNoteNames,
}

pub struct Day<'a> {
    pub workspace: &'a Workspace,
    internet: &'a Internet,
    web: WebServer,
}

/// `recipes` fill the registry, and `files` the person's home.
pub fn day(system: System, recipes: &[&str], files: &[(&str, &str)], test: impl FnOnce(&Day)) {
    in_own_network(|internet| {
        publish(internet.files(), recipes);
        on_system(system, |workspace| {
            workspace.world.set("PATH", "/usr/local/bin:/usr/bin:/bin");
            workspace.world.set("JAVA_TOOL_OPTIONS", LEAN_JAVA);
            workspace.world.time_limit = HEAVY_TIME_LIMIT;
            workspace.configure(&format!("MAX_WAIT_S: {}", HEAVY_TIME_LIMIT.as_secs()));
            for (name, content) in files {
                workspace.world.write(name, content);
            }
            enter_in_user_database(workspace, internet.files());
            let web = internet.web_server(80);
            test(&Day {
                workspace,
                internet,
                web,
            });
        });
    });
}

/// Java takes the home folder from there. The test has mounts of its own, so the machine's file stays as it is.
fn enter_in_user_database(workspace: &Workspace, scratch: &Path) {
    let entry = workspace.as_person("echo person:x:$(id -u):$(id -g)::$HOME:/bin/bash");
    let file = scratch.join("passwd");
    std::fs::write(&file, format!("root:x:0:0::/root:/bin/sh\n{entry}")).unwrap();
    let mut mount = Command::new("mount");
    mount.arg("--bind").arg(file).arg("/etc/passwd");
    assert!(mount.status().unwrap().success());
}

impl Day<'_> {
    #[track_caller]
    fn person(&self, script: &str) -> String {
        self.workspace.as_person(script)
    }

    /// Each file in the person's home with its time, less the project and the product's state.
    fn persons_files(&self) -> String {
        self.person("cd && find . \\( -path ./src/app -o -path ./.mcp-tools \\) -prune -o ! -type d -printf '%p %T@\\n' | sort")
    }

    /// The result of a call, and its questions, of which those about other hosts are answered with no.
    fn call(server: &Server, arguments: Value) -> (Value, Vec<String>) {
        let limit = json!({ "timeout_s": HEAVY_TIME_LIMIT.as_secs() });
        let call = server.begin("exec_once", with(arguments, limit));
        let mut questions = Vec::new();
        loop {
            let mut next = server.expect(|message| {
                message["method"] == "elicitation/create"
                    || (message["id"] == call && message.get("method").is_none())
            });
            if next.get("method").is_none() {
                let result = next["result"]["structuredContent"].take();
                assert!(result.is_object(), "{next}");
                return (result, questions);
            }
            let question = text(&next["params"]["message"]);
            let decision = match question {
                _ if question.contains(HOST) => "remember",
                _ if question.starts_with("Connect to") => "deny",
                _ => "once",
            };
            server.answer(&next, decision);
            questions.push(question.into());
        }
    }

    /// What an agent's command prints, which has to download `file`. With user namespaces that takes
    /// one question, for the host. Without them, it takes the way that is given.
    #[track_caller]
    fn agent(&self, command: &str, file: &str, without_namespaces: Way) -> String {
        let way = match self.workspace.system {
            System::NoUserNamespaces => without_namespaces,
            _ => Way::JustRunIt,
        };
        // Gradle's daemon and Go's telemetry outlast the person's command, and write to the home.
        until_true("the person's tools have ended", || {
            self.workspace.world.processes("").is_empty()
        });
        let mut server = self.workspace.server();
        server.time_limit = HEAVY_TIME_LIMIT;
        let (files, earlier) = (self.persons_files(), self.web.requests().len());
        let (mut result, mut questions) = Self::call(&server, inside(command));
        assert_eq!(self.persons_files(), files);
        if way != Way::JustRunIt {
            let note = result["note"].as_str();
            let note = note.unwrap_or_else(|| panic!("{command}: {result}"));
            let (second, asked) = Self::call(&server, with(inside(command), advised(note)));
            result = second;
            questions.extend(asked);
        }
        assert!(
            result["exit_code"] == 0 && result.get("note").is_none(),
            "{command}: {result} after {questions:#?}"
        );
        let (hosts, others): (Vec<_>, Vec<_>) =
            questions.iter().partition(|one| one.contains(HOST));
        let expected = match way {
            Way::JustRunIt => (1, 0),
            Way::OpenWhatTheNoteNames => (1, 1),
        };
        assert_eq!((hosts.len(), others.len()), expected, "{questions:#?}");
        let requests = self.web.requests()[earlier..].concat().to_lowercase();
        let mut reached = requests.lines().filter(|line| line.starts_with("host: "));
        assert!(
            reached.all(|line| line.contains("packages.test")),
            "{requests}"
        );
        assert_contains!(requests, file);
        assert!(!requests.contains("authorization"), "{requests}");
        format!("{}{}", text(&result["stdout"]), text(&result["stderr"]))
    }
}

fn pnpm(system: System) {
    needs!("pnpm");
    day(system, &[NPM], &NPM_FILES, |day| {
        day.person("pnpm add earlier");
        let add = "pnpm add later && node -r later -e ''";
        let printed = day.agent(add, "later.tgz", Way::OpenWhatTheNoteNames);
        assert_contains!(printed, "hello from later");
        let printed = day.person("pnpm remove earlier && node -r later -e ''");
        assert_contains!(printed, "hello from later");
    });
}

fn yarn(system: System) {
    needs!("yarn");
    let settings = "registry \"http://packages.test/npm/\"\ndisable-self-update-check true\n";
    let files = [NPM_FILES[0], NPM_FILES[1], (".yarnrc", settings)];
    day(system, &[NPM], &files, |day| {
        day.person("yarn add earlier");
        let add = "yarn add later && node -r later -e ''";
        let printed = day.agent(add, "later.tgz", Way::JustRunIt);
        assert_contains!(printed, "hello from later");
        let printed = day.person("yarn remove earlier && node -r later -e ''");
        assert_contains!(printed, "hello from later");
    });
}

fn uv(system: System) {
    needs!("uv");
    let files = [
        (
            ".config/uv/uv.toml",
            "index-url = \"http://packages.test/simple\"\n",
        ),
        (
            "src/app/pyproject.toml",
            "[project]\nname = \"app\"\nversion = \"1\"\nrequires-python = \">=3.9\"\n",
        ),
    ];
    day(system, &[WHEELS], &files, |day| {
        day.person("uv add earlier && uv tool install earlier");
        let add = "uv add later && uv run later && uv tool run later";
        let printed = day.agent(add, "later-1.0", Way::JustRunIt);
        assert_contains!(printed, "hello from later\nhello from later\n");
        let printed = day.person("uv remove earlier && uv run later && ~/.local/bin/earlier");
        assert_eq!(printed, "hello from later\nhello from earlier\n");
    });
}

fn poetry(system: System) {
    needs!("poetry");
    let project = "[project]\nname = \"app\"\nrequires-python = \">=3.9\"\n[tool.poetry]\npackage-mode = false
        [[tool.poetry.source]]\nname = \"own\"\nurl = \"http://packages.test/simple\"\n";
    let files = [("src/app/pyproject.toml", project)];
    day(system, &[WHEELS], &files, |day| {
        day.person(
            "poetry config keyring.enabled false && poetry config installer.max-workers 3 &&
            poetry config http-basic.own me personal && poetry add earlier",
        );
        let add = "poetry add later && poetry run later && poetry config installer.max-workers";
        let printed = day.agent(add, "later-1.0", Way::JustRunIt);
        assert_contains!(printed, "hello from later\n3\n");
        let printed = day.person("poetry install && poetry run later");
        assert_contains!(printed, "hello from later");
    });
}

fn pre_commit(system: System) {
    needs!("pre-commit");
    let files = [(
        ".config/pip/pip.conf",
        "[global]\nindex-url = http://packages.test/simple\ntrusted-host = packages.test\n",
    )];
    day(system, &[WHEELS, HOOKS], &files, |day| {
        let choose = |name| {
            let settings = format!(
                "repos: [{{repo: 'http://packages.test/{name}.git', rev: v1, hooks: [{{id: {name}}}]}}]"
            );
            let world = &day.workspace.world;
            world.write("src/app/.pre-commit-config.yaml", &settings);
            day.person("git add .");
        };
        choose("earlier");
        day.person("pre-commit install && git commit -qm second");
        // An agent cannot change that file.
        choose("later");
        let printed = day.agent("git commit -qm third", "later.git", Way::JustRunIt);
        assert_contains!(printed, "hello from later");
        choose("earlier");
        let printed = day.person("git commit -qm fourth 2>&1 && git log --format=%s");
        assert_contains!(printed, "hello from earlier", "fourth\nthird\nsecond\n");
    });
}

fn go(system: System) {
    needs!("go");
    day(system, &[GO], &[], |day| {
        // The person builds only a library, which spares compiling Go's runtime a second time.
        let library = |name| {
            format!(
                "echo 'package text; import \"packages.test/{name}\"; const Text = {name}.Text' >text.go &&
                go get packages.test/{name} && go build ."
            )
        };
        day.person("go env -w GOPROXY=http://packages.test/go GOSUMDB=off CGO_ENABLED=0 GOFLAGS=-modcacherw && go mod init app");
        day.person(&library("earlier"));
        let main = "package main; import text \"app\"; func main() { println(text.Text) }";
        let world = &day.workspace.world;
        world.write("src/app/greet/main.go", main);
        let install = format!("{} && go install ./greet && greet", library("later"));
        let printed = day.agent(&install, "later/@v/v1.0.0.zip", Way::JustRunIt);
        assert_contains!(printed, "hello from later");
        let printed = day.person("go mod tidy && go build . && go mod verify && go list -m all");
        assert_eq!(
            printed,
            "all modules verified\napp\npackages.test/later v1.0.0\n"
        );
    });
}

fn maven(system: System) {
    needs!("mvn");
    let files = [
        (
            ".m2/settings.xml",
            "<settings><servers><server><id>own</id><username>me</username><password>personal</password></server></servers>
            <mirrors><mirror><id>own</id><mirrorOf>central</mirrorOf><url>http://packages.test/maven</url></mirror></mirrors></settings>",
        ),
        (
            "src/app/pom.xml",
            "<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId><name>${text}</name>
            <parent><groupId>test</groupId><artifactId>earlier</artifactId><version>1</version></parent></project>",
        ),
    ];
    day(system, &[MAVEN], &files, |day| {
        assert_contains!(day.person("mvn -B validate"), "hello from earlier");
        let change = "sed -i s/earlier/later/ pom.xml && mvn -B validate";
        let printed = day.agent(change, "later-1.pom", Way::JustRunIt);
        assert_contains!(printed, "hello from later");
        assert_contains!(day.person("mvn -B validate"), "hello from later");
    });
}

fn gradle(system: System) {
    needs!("gradle", "javac");
    let files = [
        (
            ".gradle/gradle.properties",
            "ownPassword=personal\norg.gradle.daemon=false\norg.gradle.logging.level=quiet
org.gradle.jvmargs=-Xms128m -Xmx256m\n",
        ),
        ("src/app/settings.gradle", ""),
        ("src/app/gradle.properties", "wanted=earlier\n"),
        (
            "src/app/build.gradle",
            "repositories { maven { url = 'http://packages.test/maven'; allowInsecureProtocol = true } }
            configurations { library }
            dependencies { library \"test:$wanted:1@jar\" }
            tasks.register('unpack', Sync) { from zipTree(configurations.library.singleFile); into 'build' }
            println findProperty('ownPassword')",
        ),
    ];
    day(system, &[MAVEN], &files, |day| {
        let build = "gradle unpack && cat build/text";
        assert_eq!(day.person(build), "personal\nhello from earlier\n");
        let change = format!("echo wanted=later >gradle.properties && {build}");
        let printed = day.agent(&change, "later-1.jar", Way::JustRunIt);
        // It is as quiet as the person's settings say, and has no password.
        assert!(printed.starts_with("null\nhello from later\n"), "{printed}");
        let printed = day.person(&format!("git clean -qfd build && {build}"));
        assert_eq!(printed, "personal\nhello from later\n");
    });
}

fn playwright(system: System) {
    const CHROMIUM: &str = "/usr/lib/chromium";
    needs!("playwright-core", "npm", &format!("{CHROMIUM}/chromium"));
    // The browser calls its maker by itself as it starts, and about the form.
    let script = "(async () => {
        const browser = await require('playwright-core').chromium.launch({ channel: 'chromium' })
        const page = await browser.newPage()
        page.setDefaultTimeout(0)
        await page.goto('http://packages.test/site/')
        await page.fill('[name=email]', 'me@example.org')
        await page.click('button')
        await page.screenshot({ path: 'page.png' })
        console.log(await page.textContent('button'))
        await browser.close()
    })()";
    let files = [NPM_FILES[0], NPM_FILES[1], ("src/app/click.js", script)];
    day(system, &[], &files, |day| {
        let served = day.internet.files();
        let page = "<form><input name=email><input type=password></form>
            <button onclick='this.append(6 * 7)'>clicked </button>";
        std::fs::create_dir(served.join("site")).unwrap();
        std::fs::write(served.join("site/index.html"), page).unwrap();
        let program = find("playwright-core").unwrap().canonicalize().unwrap();
        let mut pack = Command::new("tar");
        pack.args(["-I", "gzip -1", "-cf"]);
        pack.arg(served.join("playwright.tgz")).arg("-C");
        pack.arg(program.ancestors().nth(2).unwrap());
        assert!(pack.arg("playwright-core").status().unwrap().success());
        // A copy of the system's browser stands in for the one that Playwright would download.
        day.person(&format!(
            "npm install http://packages.test/playwright.tgz &&
            browser=$(node -p 'require(\"playwright-core\").chromium.executablePath()') &&
            [[ $browser == ~/.cache/ms-playwright/* ]] && mkdir -p ${{browser%/*}} &&
            ln -s {CHROMIUM}/* ${{browser%/*}} && cp {CHROMIUM}/chromium $browser"
        ));
        assert_eq!(day.person("node click.js && rm page.png"), "clicked 42\n");
        let printed = day.agent("npm ci && node click.js", "playwright.tgz", Way::JustRunIt);
        assert_contains!(printed, "clicked 42");
        let printed = day.person("head -c 4 page.png | tail -c 3 && node click.js");
        assert_eq!(printed, "PNGclicked 42\n");
    });
}

macro_rules! on_both_systems {
    ($($tool:ident)+) => {$(
        mod $tool {
            use super::System;

            #[test]
            fn works_for_the_agent_and_then_for_the_person() {
                super::$tool(System::ThisKernel);
            }

            #[test]
            fn does_so_without_user_namespaces() {
                super::$tool(System::NoUserNamespaces);
            }
        }
    )+};
}

on_both_systems!(pnpm yarn uv poetry pre_commit go maven gradle playwright);
