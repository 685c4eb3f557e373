//! Real tools in a home where the person has used them before.

use std::os::unix::process::CommandExt;

use crate::opened_paths::advised;
use crate::support::internet::in_own_network;
use crate::support::workspace::*;
use crate::support::*;

/// Runs `test` with and without user namespaces, with the registries served and allowed.
fn with_registries(test: impl Fn(&mut Workspace, &dyn Fn() -> String)) {
    in_own_network(|internet| {
        packages::publish(internet.files());
        let web = internet.web_server(80);
        for system in [System::ThisKernel, System::NoUserNamespaces] {
            on_system(system, |workspace| {
                let world = &mut workspace.world;
                let config =
                    "EXTENDS: built-in\nALLOWED_DOMAINS: [\"wheels.test:80\", \"npm.test:80\"]\n";
                let config = world.write(".config/mcp-wezterm/config.yaml", config);
                world.set("CONFIG", config);
                world.set("PATH", "/usr/local/bin:/usr/bin:/bin");
                world.write(".npmrc", packages::SETTINGS[1].1);
                world.write(
                    "src/app/package.json",
                    r#"{"name": "app", "license": "MIT"}"#,
                );
                test(workspace, &|| web.requests().concat().to_lowercase());
            });
        }
    });
}

fn patient(command: &str) -> Value {
    with(inside(command), json!({ "wait_s": 90 }))
}

#[track_caller]
fn succeeds(server: &Server, command: &str) -> String {
    let result = server.call("exec_once", patient(command));
    assert_eq!(result["exit_code"], 0, "{command}: {result}");
    text(&result["stdout"]).into()
}

#[test]
fn pip_keeps_a_private_index_that_has_a_login() {
    needs!("python3");
    with_registries(|workspace, requests| {
        let settings = "[global]\nindex-url = http://__token__:personal@wheels.test/simple\ntrusted-host = wheels.test\n";
        workspace.world.write(".pip/pip.conf", settings);
        workspace
            .world
            .write(".config/pip/pip.conf", "[global]\nretries = 0\n");
        let server = workspace.server();
        let fetch = "python3 -m pip download --disable-pip-version-check greeting";
        assert_contains!(
            succeeds(&server, fetch),
            "http://wheels.test/simple",
            "Successfully downloaded"
        );
        assert!(!requests().contains("authorization"));
        assert_has!(server.inside("cat ~/.pip/pip.conf $PIP_CONFIG_FILE | grep -c personal"), "stdout": "0\n");
    });
}

#[test]
fn the_person_and_the_agent_share_pnpms_node_modules() {
    needs!("pnpm");
    with_registries(|workspace, _| {
        workspace
            .world
            .write(".config/pnpm/rc", "update-notifier=false\n");
        workspace.as_person("pnpm add greeting");
        let (server, add) = (workspace.server(), "pnpm add second@npm:greeting");
        let mut result = server.call("exec_once", patient(add));
        if workspace.system == System::NoUserNamespaces {
            let call = with(patient(add), advised(text(&result["note"])));
            result = server.answered("exec_once", call, "once").1.unwrap();
        }
        assert_has!(result, "exit_code": 0);
        let again = "pnpm add third@npm:greeting >/dev/null && node -p 'require(\"second\")'";
        assert_eq!(workspace.as_person(again), "hello from npm\n");
    });
}

#[test]
fn yarn_runs_beside_an_npmrc_with_a_token() {
    needs!("yarn");
    with_registries(|workspace, requests| {
        workspace.world.write(
            ".yarnrc",
            "registry \"http://npm.test/npm/\"\ndisable-self-update-check true\n",
        );
        let (server, add) = (
            workspace.server(),
            "yarn add greeting && node -p 'require(\"greeting\")'",
        );
        assert_contains!(succeeds(&server, add), "hello from npm");
        let read = r#"node -p 'fs.readFileSync(os.homedir() + "/.npmrc", "utf8")'"#;
        assert_eq!(succeeds(&server, read), "registry=http://npm.test/npm/\n\n");
        assert!(!requests().contains("personal"));
    });
}

#[test]
fn uvx_runs_beside_the_persons_own_tools_and_keeps_their_index() {
    needs!("uv", "python3");
    with_registries(|workspace, requests| {
        workspace.world.write(
            ".config/uv/uv.toml",
            "index-url = \"http://me:personal@wheels.test/simple\"\n",
        );
        workspace
            .world
            .write(".local/share/uv/tools/.gitignore", "*");
        let run = "uv tool run --from greeting python -c 'import greeting; print(greeting.TEXT)'";
        assert_eq!(succeeds(&workspace.server(), run), "hello from pip\n");
        assert!(!requests().contains("authorization"));
    });
}

#[test]
fn maven_gets_its_settings_without_their_passwords() {
    needs!("mvn");
    with_registries(|workspace, _| {
        let world = &mut workspace.world;
        // Java takes the home folder from the user database.
        world.set(
            "MAVEN_OPTS",
            format!("-Duser.home={}", world.home.display()),
        );
        world.write(
            ".m2/settings.xml",
            "<settings><servers><server><id>a</id><password>personal</password></server></servers>
            <profiles><profile><id>own</id><properties><named>from-settings</named></properties></profile></profiles>
            <activeProfiles><activeProfile>own</activeProfile></activeProfiles></settings>",
        );
        world.write(
            "src/app/pom.xml",
            "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId><version>1</version><name>${named}</name></project>",
        );
        let server = workspace.server();
        assert_contains!(
            succeeds(&server, "mvn -B -o validate"),
            "Building from-settings",
            "BUILD SUCCESS"
        );
        assert_has!(server.inside("cat ~/.m2/* | grep -c personal"), "stdout": "0\n");
    });
}

#[test]
fn bundler_keeps_its_mirror_without_the_logins() {
    needs!("bundle");
    with_registries(|workspace, _| {
        workspace.as_person(
            "set_key() { bundle config set --global \"$@\"; }; set_key path vendor/own
            set_key mirror.https://public.test http://me:personal@gems.test/
            for host in gems.test nexus mirror.corp.test; do set_key $host personal; done",
        );
        let listed = succeeds(
            &workspace.server(),
            "bundle config list; cat ~/.bundle/config 2>/dev/null || true",
        );
        assert_contains!(
            listed,
            "vendor/own",
            "mirror.https://public.test",
            "http://gems.test/"
        );
        assert!(!listed.contains("personal"), "{listed}");
    });
}

#[test]
fn a_gem_is_installed_for_the_person_as_the_note_says() {
    needs!("gem");
    with_registries(|workspace, _| {
        let install = "gem install --user-install --local hi-1.gem";
        let programs = workspace.as_person(&format!(
            r#"mkdir bin; echo '#!/usr/bin/env ruby' >bin/hi
            echo 'Gem::Specification.new("hi", "1") {{ |s| s.summary = "hi"; s.authors = ["test"]; s.executables = ["hi"] }}' >hi.gemspec
            {{ gem build hi.gemspec; {install}; }} >&2; ruby -e 'print Gem.user_dir'"#
        ));
        workspace
            .world
            .set("PATH", format!("{programs}/bin:/usr/bin:/bin"));
        let server = workspace.server();
        let (mut result, mut paths) = (server.call("exec_once", patient(install)), Vec::new());
        // Without user namespaces, gem meets the wall in one folder after another.
        while result["exit_code"] != 0 {
            let path = advised(text(&result["note"]))["write_paths"][0].clone();
            assert!(!paths.contains(&path), "{result}");
            paths.push(path);
            let call = with(patient(install), json!({ "write_paths": paths }));
            result = server.answered("exec_once", call, "once").1.unwrap();
        }
        assert!(!paths.is_empty());
    });
}

#[test]
fn ssh_reads_the_systems_included_settings() {
    needs!("ssh");
    in_own_network(|internet| {
        // The test has mounts of its own, so the machine's folder stays as it is.
        let folder = internet.files().join("included");
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(folder.join("site.conf"), "Host box\n  Port 2222\n").unwrap();
        let mut mount = std::process::Command::new("mount");
        assert!(
            mount
                .arg("--bind")
                .arg(folder)
                .arg("/etc/ssh/ssh_config.d")
                .status()
                .unwrap()
                .success()
        );
        on_system(System::ThisKernel, |workspace| {
            workspace.cli(&["trust", "."]);
            let (world, mut product) = (&workspace.world, workspace.product());
            // The usual test user is nobody, to whom root's files would seem to belong.
            if rustix::process::getuid().is_root() {
                world.run(
                    world
                        .command("chown")
                        .args(["-R", "1:1"])
                        .arg(world.outside("")),
                );
                product.uid(1).gid(1);
            }
            let server = Server::spawn(&mut product).initialized(json!({ "elicitation": {} }));
            assert_contains!(succeeds(&server, "ssh -G box"), "port 2222");
        });
    });
}
