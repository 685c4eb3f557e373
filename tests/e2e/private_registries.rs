//! Real package tools, a registry that wants a login, and a token that stays outside the walls.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread::spawn;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::internet::{PRIVATE, PUBLIC, in_own_network};
use crate::support::private_registry::{HOST, OTHER_HOST, PrivateRegistry, TOKEN, has_login};
use crate::support::workspace::{System, Workspace, on_system};
use crate::support::*;

/// In these, `HOST`, `OTHER` and `SECRET` stand for the registry's two names and its token.
pub const NPMRC: (&str, &str) = (
    ".npmrc",
    "registry=https://HOST/npm/\nupdate-notifier=false\nfetch-retries=0\nalways-auth=true\n//HOST/npm/:_authToken=${COMPANY}\n",
);
pub const PACKAGE: (&str, &str) = (
    "src/app/package.json",
    r#"{"name": "app", "version": "1.0.0", "license": "MIT", "dependencies": {"later": "1.0.0"}}"#,
);
pub const NETRC: (&str, &str) = (".netrc", "machine HOST\n  login me\n  password SECRET\n");
pub const READS: &str = "Read the registry https://inner-registry.test";
const VIEW: &str = "npm view --cafile ~/certificates/company.pem later";
const AUTHORITY: &str = "certificates/company.pem";

pub fn filled(text: &str) -> String {
    let text = text.replace("HOST", HOST).replace("OTHER", OTHER_HOST);
    text.replace("SECRET", TOKEN)
}

pub fn company(
    system: System,
    files: &[(&str, &str)],
    test: impl FnOnce(&mut Workspace, &PrivateRegistry),
) {
    in_own_network(|internet| {
        let registry = PrivateRegistry::start(internet.files());
        on_system(system, |workspace| {
            let world = &mut workspace.world;
            world.set("PATH", "/usr/local/bin:/usr/bin:/bin");
            world.set("COMPANY", TOKEN);
            let authority = world.write(AUTHORITY, &registry.authority);
            for name in ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"] {
                world.set(name, &authority);
            }
            for (name, content) in files {
                world.write(name, &filled(content));
            }
            test(workspace, &registry);
            // The logs, the audit and the project's home are all in there.
            let search = format!("grep -rl {TOKEN} ~/.mcp-tools \"$TMPDIR\"/mcp-wezterm-*/; true");
            assert_eq!(workspace.as_person(&search), "");
        });
    });
}

/// Does `ask` with the names filled in. No result may hold the token.
#[track_caller]
fn filling<T: ToString>(
    ask: fn(&Server, &str, &[(&str, &str)]) -> T,
    server: &Server,
    command: &str,
    questions: &[(&str, &str)],
) -> T {
    let parts: Vec<_> = questions.iter().map(|(part, _)| filled(part)).collect();
    let questions = parts
        .iter()
        .zip(questions)
        .map(|(part, (_, answer))| (&**part, *answer));
    let result = ask(server, &filled(command), &questions.collect::<Vec<_>>());
    assert!(
        !result.to_string().contains(TOKEN),
        "{}",
        result.to_string()
    );
    result
}

#[track_caller]
pub fn run(server: &Server, command: &str, questions: &[(&str, &str)]) -> Value {
    filling(asking::asking, server, command, questions)
}

#[track_caller]
pub fn works(server: &Server, command: &str, questions: &[(&str, &str)]) -> String {
    filling(asking::works, server, command, questions)
}

/// The agent installs `later` after one question, and gets the lock file that the person gets.
#[track_caller]
pub fn installs(
    workspace: &Workspace,
    registry: &PrivateRegistry,
    command: &str,
    lock: Option<&str>,
) {
    let printed = works(&workspace.server(), command, &[(READS, "once")]);
    assert_contains!(printed, "hello from later");
    let requests = registry.take_requests();
    assert!(requests.iter().all(|head| has_login(head)), "{requests:#?}");
    if let Some(lock) = lock.filter(|_| workspace.system == System::ThisKernel) {
        let agents = workspace.as_person(&format!(
            "cat {lock}; rm -rf {lock} node_modules .venv .yarn"
        ));
        // The machine's own settings may name other authorities.
        workspace.as_person(&format!(
            "export npm_config_cafile=~/{AUTHORITY}; {command}"
        ));
        assert_eq!(workspace.as_person(&format!("cat {lock}")), agents);
    }
}

fn npm(system: System) {
    needs!("npm");
    // This setting takes the place of Node's own authorities.
    let settings = format!("{}cafile=~/{AUTHORITY}\n", NPMRC.1);
    company(
        system,
        &[(".npmrc", &settings), PACKAGE],
        |workspace, registry| {
            for name in ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"] {
                workspace.world.env.remove(name);
            }
            let command = "npm install && node -r later -e ''";
            installs(workspace, registry, command, Some("package-lock.json"));
        },
    );
}

fn pnpm(system: System) {
    needs!("pnpm");
    let password = STANDARD.encode(TOKEN);
    let settings = format!(
        "registry=https://HOST/npm/\nupdate-notifier=false\nfetch-retries=0\n//HOST/npm/:username=me\n//HOST/npm/:_password=\"{password}\"\n"
    );
    company(
        system,
        &[(".npmrc", &settings), PACKAGE],
        |workspace, registry| {
            workspace.world.env.remove("COMPANY");
            let command = "pnpm install && node -r later -e ''";
            installs(workspace, registry, command, Some("pnpm-lock.yaml"));
        },
    );
}

fn yarn(system: System) {
    needs!("yarn");
    let own = (
        ".yarnrc",
        "registry \"https://HOST/npm/\"\ndisable-self-update-check true\n",
    );
    company(system, &[NPMRC, PACKAGE, own], |workspace, registry| {
        let command = "yarn install && node -r later -e ''";
        installs(workspace, registry, command, Some("yarn.lock"));
    });
}

/// It takes no proxy from the variables, and so connects by name.
fn yarn_berry(system: System) {
    needs!("yarn-berry");
    let settings = "enableTelemetry: false\nnodeLinker: node-modules\nnpmMinimalAgeGate: 0\nnpmRegistryServer: https://HOST/npm\n\
        npmRegistries:\n  //HOST/npm:\n    npmAlwaysAuth: true\n    npmAuthToken: \"${COMPANY}\"\n";
    company(
        system,
        &[(".yarnrc.yml", settings), PACKAGE],
        |workspace, registry| {
            let command = "yarn-berry install && node -r later -e ''";
            installs(workspace, registry, command, Some("yarn.lock"));
        },
    );
}

fn pip(system: System) {
    needs!("pip3");
    company(system, &[], |workspace, registry| {
        let authority = workspace.world.home.join(AUTHORITY);
        let settings = format!(
            "[global]\ndisable-pip-version-check = true\ncert = {}\nindex-url = https://me:SECRET@HOST:8443/pypi/simple\n",
            authority.display()
        );
        workspace
            .world
            .write(".config/pip/pip.conf", &filled(&settings));
        for name in ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"] {
            workspace.world.env.remove(name);
        }
        let command =
            "python3 -m pip install -q --target lib later && PYTHONPATH=lib lib/bin/later";
        installs(workspace, registry, command, None);
    });
}

/// Only the project names the index, and `.netrc` says that the login is for that host.
fn uv(system: System) {
    needs!("uv");
    let project = "[project]\nname = \"app\"\nversion = \"1\"\nrequires-python = \">=3.9\"\ndependencies = [\"later\"]\n\
        [[tool.uv.index]]\nurl = \"https://HOST/pypi/simple\"\ndefault = true\n";
    company(
        system,
        &[NETRC, ("src/app/pyproject.toml", project)],
        |workspace, registry| {
            installs(workspace, registry, "uv run later", Some("uv.lock"));
        },
    );
}

macro_rules! on_both_systems {
    ($($tool:ident)+) => {$(
        mod $tool {
            use super::System;

            #[test]
            fn installs_with_the_persons_login_after_one_question() {
                super::$tool(System::ThisKernel);
            }

            #[test]
            fn does_so_without_user_namespaces() {
                super::$tool(System::NoUserNamespaces);
            }
        }
    )+};
}

on_both_systems!(npm pnpm yarn yarn_berry pip uv);

fn with_curl(test: impl FnOnce(&mut Workspace, &PrivateRegistry)) {
    needs!("curl");
    company(System::ThisKernel, &[NPMRC, PACKAGE], test);
}

#[test]
fn a_login_cannot_be_read_even_where_the_registry_repeats_it() {
    with_curl(|workspace, registry| {
        // Results are masked too, so the command keeps what it has seen.
        let command = "{ env; cat ~/.npmrc $SSL_CERT_FILE; for more in '' --compressed '-r 0-3' '--noproxy *'; do
            set -f; curl -sSv $more https://HOST/npm/echo; done; curl -sS 'https://HOST/npm/echo?br'; } >seen 2>&1";
        works(&workspace.server(), command, &[(READS, "once")]);
        let seen = workspace.world.read("src/app/seen");
        let encoded = STANDARD.encode(format!("someone:{TOKEN}"));
        for secret in [
            TOKEN,
            &TOKEN.to_lowercase(),
            &encoded[12..40],
            "session=",
            "PRIVATE KEY",
        ] {
            assert!(!seen.contains(secret), "{secret} in {seen}");
        }
        assert_eq!(seen.matches("authorization: *****").count(), 4, "{seen}");
        assert_contains!(seen, "an encoding that was not asked for");
        assert!(!registry.take_requests().concat().contains("range:"));
    });
}

#[test]
fn a_login_goes_only_with_reads_of_its_own_registry() {
    with_curl(|workspace, registry| {
        let server = workspace.server();
        works(
            &server,
            "curl -fsS https://HOST/npm/later",
            &[(READS, "remember")],
        );
        assert!(has_login(&registry.take_requests()[0]));
        for (arguments, question) in [
            ("https://HOST/npm-other/later", None),
            ("--path-as-is https://HOST/npm/../pypi/simple/later", None),
            ("https://HOST/npm/%252e%252e%2fpypi/simple/later", None),
            ("'https://HOST/npm/later?_method=DELETE'", None),
            ("https://HOST/npm/-/npm/v1/tokens", None),
            ("-X TRACE https://HOST/npm/later", None),
            (
                "-d {} https://HOST/npm/later/-/npm/v1/security/audits",
                None,
            ),
            (
                "-H 'Authorization: Bearer its-own' https://HOST/npm/later",
                None,
            ),
            ("--location-trusted 'https://HOST/npm/go?/open/file'", None),
            (
                "--location-trusted 'https://HOST/npm/go?https://OTHER/npm/later'",
                Some("Connect to OTHER"),
            ),
        ] {
            let questions = Vec::from_iter(question.map(|start| (start, "once")));
            works(&server, &format!("curl -sS {arguments}"), &questions);
            let last = registry.take_requests().pop().unwrap();
            assert!(!last.contains(TOKEN), "{arguments}: {last}");
        }
        run(
            &server,
            "curl -sS https://HOST:8443/npm/later",
            &[("Connect to HOST:8443", "deny")],
        );
        let printed = works(
            &server,
            "curl -sS -X GET -d more https://HOST/npm/later",
            &[],
        );
        assert_contains!(printed, "no read that has a body");
        assert_eq!(registry.take_requests(), [""; 0]);

        let disguised =
            "curl -fsS -H 'Host: OTHER' -H 'X-HTTP-Method-Override: DELETE' https://HOST/npm/later";
        works(&server, disguised, &[]);
        let head = registry.take_requests().concat();
        assert!(
            !head.contains(OTHER_HOST) && !head.contains("DELETE"),
            "{head}"
        );
    });
}

#[test]
fn publishing_asks_each_time() {
    needs!("npm");
    with_curl(|workspace, registry| {
        let (server, asks) = (workspace.server(), "PUBLISH to https://HOST/npm/");
        works(
            &server,
            "curl -fsS https://HOST/npm/later",
            &[(READS, "remember")],
        );
        let twice = "npm publish && curl -fsS -X PUT https://HOST/npm/app";
        let result = run(&server, twice, &[(asks, "once"), (asks, "deny")]);
        assert_contains!(
            result["note"],
            "publish to https://inner-registry.test/npm/"
        );
        let mut writes = registry.take_requests();
        writes.retain(|head| head.starts_with("PUT /npm/app "));
        assert!(writes.len() == 1 && has_login(&writes[0]), "{writes:#?}");
    });
}

#[test]
fn a_lending_is_audited_listed_and_revoked() {
    with_curl(|workspace, registry| {
        let (server, read) = (
            workspace.server(),
            "curl -fsS https://HOST/npm/{earlier,later}",
        );
        works(&server, read, &[(READS, "remember")]);
        works(&server, read, &[]);
        assert_contains!(
            workspace.cli(&["grants"]),
            "read the registry https://inner-registry.test/npm/"
        );
        let audit = workspace.cli(&["audit", "--json"]);
        assert_eq!(audit.matches("\"read_registry\"").count(), 2, "{audit}");
        workspace.cli(&["revoke", "--all"]);
        registry.take_requests();
        let result = run(&workspace.server(), read, &[(READS, "deny")]);
        assert_contains!(result["note"], "the person's login to read the registry");
        assert_eq!(registry.take_requests(), [""; 0]);
    });
}

#[test]
fn after_a_no_an_allowed_host_is_reached_without_the_login() {
    with_curl(|workspace, registry| {
        workspace.configure(&format!(
            "profiles:\n  workspace:\n    ALLOWED_DOMAINS: [\"{HOST}\"]"
        ));
        let result = run(
            &workspace.server(),
            "curl -fsS https://HOST/npm/later",
            &[(READS, "deny")],
        );
        assert_contains!(
            result["note"],
            "answered 401 to a request that went without the person's login"
        );
        assert!(!registry.take_requests()[0].contains("authorization"));
    });
}

#[test]
fn what_agents_can_write_says_neither_where_a_login_goes_nor_whom_to_trust() {
    needs!("npm");
    with_curl(|workspace, registry| {
        let server = workspace.server();
        let planted = "printf 'registry=https://OTHER/npm/\\n//OTHER/:_authToken=${COMPANY}\\n' | tee -a ~/.npmrc >settings";
        assert_has!(run(&server, planted, &[]), "exit_code": 0);
        let result = run(&server, VIEW, &[("Connect to OTHER", "remember")]);
        assert_contains!(result["note"], "a registry seems to want a login");

        workspace.as_person("mv ~/.npmrc ~/npmrc && ln -s src/app/settings ~/.npmrc");
        let result = run(&workspace.server(), "curl -sS https://OTHER/npm/later", &[]);
        assert_has!(result, "exit_code": 0);
        assert!(!registry.take_requests().concat().contains(TOKEN));

        workspace.as_person(&format!(
            "mv ~/npmrc ~/.npmrc && mv ~/{AUTHORITY} . && ln -s $PWD/company.pem ~/{AUTHORITY}"
        ));
        let result = run(
            &workspace.server(),
            "curl -fsS https://HOST/npm/later",
            &[(READS, "once")],
        );
        assert_contains!(result["note"], "invalid peer certificate");
        assert_eq!(registry.take_requests(), [""; 0]);
    });
}

#[test]
fn other_programs_see_the_real_registry_and_get_no_login() {
    needs!("wget");
    with_curl(|workspace, registry| {
        let command = format!("wget -q --ca-certificate ~/{AUTHORITY} -O- https://HOST/open/file");
        let questions = [("Connect to HOST", "once"); 2];
        assert_eq!(works(&workspace.server(), &command, &questions), "open\n");
        assert!(!registry.take_requests()[0].contains("authorization"));
    });
}

#[test]
fn without_a_token_nothing_changes_and_a_missing_variable_is_named() {
    needs!("npm");
    with_curl(|workspace, _| {
        workspace.world.env.remove("COMPANY");
        let server = workspace.server();
        let files = works(&server, "echo $SSL_CERT_FILE $NODE_EXTRA_CA_CERTS", &[]);
        assert_eq!(files.matches(AUTHORITY).count(), 2, "{files}");
        let result = run(&server, VIEW, &[("Connect to HOST", "once"); 2]);
        assert_contains!(
            result["note"],
            "the variable COMPANY, which neither the server's environment nor"
        );
    });
}

#[test]
fn the_registry_is_reached_through_the_persons_own_proxy() {
    with_curl(|workspace, _| {
        let listener = TcpListener::bind((PUBLIC, 3128)).unwrap();
        let (sender, heads) = mpsc::channel::<String>();
        spawn(move || {
            let (mut near, _) = listener.accept()?;
            let lines = BufReader::new(&near).lines().map_while(Result::ok);
            sender
                .send(lines.take_while(|line| !line.is_empty()).collect())
                .unwrap();
            let mut far = TcpStream::connect((PRIVATE, 443))?;
            near.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            let (mut from, mut to) = (near.try_clone()?, far.try_clone()?);
            spawn(move || io::copy(&mut from, &mut to));
            io::copy(&mut far, &mut near)
        });
        workspace
            .world
            .set("HTTPS_PROXY", format!("http://{PUBLIC}:3128"));
        works(
            &workspace.server(),
            "curl -fsS https://HOST/npm/later",
            &[(READS, "once")],
        );
        let head = heads.try_recv().unwrap();
        assert!(head.starts_with(&filled("CONNECT HOST:443")) && !head.contains(TOKEN));
    });
}
