//! Private registries, with the settings as people save them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::private_registries::{
    NETRC, NPMRC, PACKAGE, READS, company, filled, installs, run, works,
};
use crate::support::private_registry::{TOKEN, has_login};
use crate::support::workspace::{System, Workspace, ops};

const ONCE: [(&str, &str); 1] = [(READS, "once")];
const QUIET: &str = "update-notifier=false\nfetch-retries=0\naudit=false\n";
const PIP: &str =
    "python3 -m pip install --disable-pip-version-check --retries 0 --target $(mktemp -d) later";
const UV_PROJECT: (&str, &str) = (
    "src/app/pyproject.toml",
    "[project]\nname = \"app\"\nversion = \"1\"\nrequires-python = \">=3.9\"\ndependencies = [\"later\"]\n",
);
const UV_INDEX: &str = "name = \"my-firm\"\nurl = \"https://HOST/pypi/simple\"\ndefault = true\n";

/// Results are masked, so a command keeps in the file `seen` what it has seen.
#[track_caller]
fn assert_saw_no_login(workspace: &Workspace) {
    let seen = workspace.as_person("cat -v seen");
    assert!(!seen.is_empty());
    for secret in [
        TOKEN,
        &STANDARD.encode(format!("me:{TOKEN}")),
        &STANDARD.encode(TOKEN),
    ] {
        assert_eq!(seen.lines().find(|line| line.contains(secret)), None);
    }
}

fn from_start_files(system: System, shell: &str, files: &[(&str, &str)]) {
    needs!("curl");
    let npmrc = NPMRC.1.replace("COMPANY", "NPM_TOKEN");
    company(
        system,
        &[files, &[(".npmrc", &npmrc)]].concat(),
        |workspace, _| {
            workspace.world.env.remove("COMPANY");
            workspace.world.set("SHELL", shell);
            let server = workspace.server();
            let command = "curl -fsS https://HOST/{npm/later,pypi/simple/later} && { env; cat ~/.*rc ~/.profile /proc/[0-9]*/{environ,cmdline}; true; } >seen 2>&1";
            works(&server, command, &[("/npm/", "once"), ("/pypi/", "once")]);
            assert_saw_no_login(workspace);
            server
                .answered("exec_once", ops("env >seen"), "once")
                .1
                .unwrap();
            assert_saw_no_login(workspace);
        },
    );
}

#[test]
fn logins_that_only_bashs_start_files_export_are_lent_and_stay_hidden() {
    let bashrc = "[[ $- == *i* ]] || return\nexport NPM_TOKEN=$FIRM_TOKEN PIP_INDEX_URL=https://me:SECRET@HOST/pypi/simple\n";
    let files = [
        (".profile", "export FIRM_TOKEN=SECRET\n"),
        (".bashrc", bashrc),
    ];
    from_start_files(System::ThisKernel, "/bin/bash", &files);
}

#[test]
fn so_are_those_of_zsh_without_user_namespaces() {
    needs!("zsh");
    let zshrc = "export NPM_TOKEN=SECRET UV_DEFAULT_INDEX=https://me:SECRET@HOST/pypi/simple\n";
    from_start_files(System::NoUserNamespaces, "/bin/zsh", &[(".zshrc", zshrc)]);
}

#[test]
fn a_tokens_variable_is_hidden_even_where_nothing_is_lent() {
    company(System::ThisKernel, &[NPMRC], |workspace, _| {
        workspace.configure("profiles: {workspace: {NETWORK: any}}");
        works(&workspace.server(), "env >seen", &[]);
        assert_saw_no_login(workspace);
    });
}

#[test]
fn a_projects_settings_may_name_the_tokens_variable_too() {
    needs!("npm", "pnpm", "yarn", "yarn-berry");
    let berry = "enableTelemetry: false\nnodeLinker: node-modules\nnpmMinimalAgeGate: 0\nnpmRegistryServer: https://HOST/npm\nnpmAlwaysAuth: true\nnpmAuthToken: ${COMPANY}\n";
    let files = [
        NPMRC,
        PACKAGE,
        (
            ".yarnrc",
            "registry \"https://HOST/npm/\"\ndisable-self-update-check true\n",
        ),
        ("src/app/.npmrc", NPMRC.1),
        ("src/app/berry/package.json", PACKAGE.1),
        ("src/app/berry/yarn.lock", ""),
        ("src/app/berry/.yarnrc.yml", berry),
    ];
    company(System::ThisKernel, &files, |workspace, _| {
        let command = "set -e; for tool in npm pnpm yarn; do rm -rf node_modules; $tool install 2>&1; node -r later -e ''; done
            cd berry; yarn-berry install; test -d node_modules/later";
        let printed = works(&workspace.server(), command, &ONCE);
        assert!(!printed.contains("Failed to replace"), "{printed}");
    });
}

#[test]
fn a_scoped_registry_saved_on_windows_works_and_no_log_shows_its_login() {
    needs!("npm", "pnpm");
    let pair = STANDARD.encode(format!("me:{TOKEN}"));
    let npmrc = format!("\u{feff}//HOST/npm/:_auth = \"{pair}\"\n@firm:registry=https://HOST/npm\nregistry=https://OTHER/open/\n{QUIET}").replace('\n', "\r\n");
    let package = r#"{"name": "app", "dependencies": {"later": "npm:@firm/later@1.0.0"}}"#;
    company(
        System::ThisKernel,
        &[(".npmrc", &npmrc), (PACKAGE.0, package)],
        |workspace, registry| {
            let command = "{ npm install --loglevel silly && npm config ls -l && pnpm view @firm/later --loglevel debug; } >seen 2>&1 && node -r later -e ''";
            let printed = works(
                &workspace.server(),
                &format!("{command} && cat $npm_config_cache/_logs/* >>seen"),
                &ONCE,
            );
            assert_contains!(printed, "hello from later");
            assert_saw_no_login(workspace);
            assert!(registry.take_requests().iter().all(|head| has_login(head)));
            assert_contains!(
                workspace.world.read("src/app/package-lock.json"),
                &filled("https://HOST/npm/later.tgz")
            );
        },
    );
}

#[test]
fn a_download_that_is_redirected_to_another_host_goes_there_without_the_login() {
    needs!("npm", "pip3", "uv");
    let npmrc = format!("{}cafile=~/certificates/company.pem\n", NPMRC.1);
    company(
        System::ThisKernel,
        &[(".npmrc", &npmrc), PACKAGE, NETRC],
        |workspace, registry| {
            registry.redirect_downloads();
            workspace.world.set(
                "PIP_CERT",
                workspace.world.home.join("certificates/company.pem"),
            );
            let command = format!(
                "npm install && {PIP} -i https://HOST/pypi/simple && uv pip install --target lib --default-index https://HOST/pypi/simple later"
            );
            let questions = [ONCE[0], ("Connect to OTHER", "once"), ONCE[0]];
            works(&workspace.server(), &command, &questions);
            let mut requests = registry.take_requests();
            requests.retain(|head| head.contains(&filled("host: OTHER")));
            assert!(
                requests.len() >= 3 && !requests.concat().contains("authorization"),
                "{requests:#?}"
            );
        },
    );
}

#[test]
fn pips_most_verbose_log_shows_no_login() {
    needs!("pip3");
    let settings = "[global]\r\ncert = ~/certificates/company.pem\r\nindex-url = https://OTHER/open/none\r\n[install]\r\nextra_index_url =\r\n    https://me:SECRET@HOST/pypi/simple/\r\n";
    company(
        System::ThisKernel,
        &[(".pip/pip.conf", settings)],
        |workspace, _| {
            let command = format!(
                "{{ {PIP} -vvv && python3 -m pip config debug; }} >seen 2>&1 || {{ tail -30 seen; false; }}"
            );
            workspace.configure(&filled("ALLOWED_DOMAINS: [OTHER]"));
            works(&workspace.server(), &command, &ONCE);
            assert_saw_no_login(workspace);
        },
    );
}

#[test]
fn uv_gets_a_login_by_the_name_of_its_index_once_the_note_is_followed() {
    needs!("uv");
    let project = format!("{}[[tool.uv.index]]\n{UV_INDEX}", UV_PROJECT.1);
    let bashrc = "export UV_INDEX_MY_FIRM_USERNAME=me UV_INDEX_MY_FIRM_PASSWORD=SECRET\n";
    company(
        System::ThisKernel,
        &[(UV_PROJECT.0, &project), (".bashrc", bashrc)],
        |workspace, registry| {
            let result = run(
                &workspace.server(),
                "uv run later",
                &[("Connect to HOST", "once"); 2],
            );
            assert_contains!(
                result["note"],
                "UV_INDEX_MY_FIRM_PASSWORD",
                "[[index]] to ~/.config/uv/uv.toml"
            );
            let own = format!("[[index]]\n{UV_INDEX}authenticate = \"always\"\n");
            workspace.world.write(".config/uv/uv.toml", &filled(&own));
            workspace.world.write(UV_PROJECT.0, UV_PROJECT.1);
            registry.take_requests();
            let command = "{ . ~/.bashrc; RUST_LOG=trace uv lock -v; } >seen 2>&1; uv run later";
            installs(workspace, registry, command, None);
            assert_saw_no_login(workspace);
            let agents = workspace.as_person("cat uv.lock; rm uv.lock");
            assert_eq!(
                workspace.as_person(". ~/.bashrc; uv lock; cat uv.lock"),
                agents
            );
        },
    );
}

#[test]
fn each_note_about_a_401_names_a_way_that_leads_on() {
    needs!("curl");
    let outdated = "//HOST/npm/:_authToken=outdated-token\n";
    company(
        System::ThisKernel,
        &[(".npmrc", outdated)],
        |workspace, _| {
            let (server, read) = (workspace.server(), "curl -fsS https://HOST/npm/later");
            assert_contains!(
                run(&server, read, &[(READS, "remember")])["note"],
                "log in again"
            );
            workspace.as_person(&format!("sed -i s/outdated-token/{TOKEN}/ ~/.npmrc"));
            works(&server, read, &[]);

            let beside = "curl -fsS https://HOST/pypi/simple/later";
            let note = run(&server, beside, &[])["note"].to_string();
            let key = note.split('`').nth(1).unwrap();
            workspace.as_person(&filled(&format!("echo {key}=SECRET >>~/.npmrc")));
            works(&server, beside, &ONCE);
        },
    );
}

#[test]
fn a_missing_variable_is_lent_once_it_is_exported_as_the_note_says() {
    needs!("npm");
    company(System::ThisKernel, &[NPMRC], |workspace, _| {
        workspace.world.env.remove("COMPANY");
        let view = "npm view --cafile ~/certificates/company.pem later";
        let result = run(&workspace.server(), view, &[("Connect to HOST", "once"); 2]);
        assert_contains!(result["note"], "COMPANY", "start files");
        workspace
            .world
            .write(".bashrc", &filled("export COMPANY=SECRET\n"));
        works(&workspace.server(), "npm view later && env >seen", &ONCE);
        assert_saw_no_login(workspace);
    });
}

#[test]
fn a_registry_that_only_the_project_names_is_read_with_a_token_in_the_calls_env() {
    needs!("npm");
    let files = [
        (
            ".npmrc",
            "update-notifier=false\nfetch-retries=0\n//elsewhere.test/:_authToken=unrelated-token\n",
        ),
        (
            "src/app/.npmrc",
            "registry=https://HOST/npm/\n//HOST/npm/:_authToken=${GIVEN}\n",
        ),
        PACKAGE,
    ];
    company(System::ThisKernel, &files, |workspace, _| {
        let (server, view) = (
            workspace.server(),
            "npm view --cafile ~/certificates/company.pem later version",
        );
        let refused = run(
            &server,
            view,
            &[("Connect to HOST", "remember"), ("PRIVATE", "remember")],
        );
        assert_contains!(refused["note"], "give a token for the call's `env`");
        let given = serde_json::json!({ "env": { "GIVEN": TOKEN } });
        assert_eq!(server.works_with(view, given), "1.0.0\n");
    });
}
