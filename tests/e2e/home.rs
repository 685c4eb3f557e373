//! Each project has a home of its own, which looks like the person's.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::opened_paths::advised;
use crate::support::workspace::*;
use crate::support::*;

/// The project's folder in the state folder.
fn lasting(workspace: &Workspace) -> PathBuf {
    let all = workspace.world.folder_of("projects").read_dir().unwrap();
    let mut all = all.map(|entry| entry.unwrap().path());
    all.find(|folder| folder.join("project").is_symlink())
        .unwrap()
}

#[test]
fn an_unknown_tool_keeps_a_dot_folder_that_only_its_project_sees() {
    on_system(System::ThisKernel, |workspace| {
        workspace.world.write(".novel/state", "the person's\n");
        workspace.world.write(
            "src/app/tool",
            "mkdir -p ~/.novel; echo run >>~/.novel/state; cat ~/.novel/state",
        );
        assert_eq!(workspace.server().works("sh tool"), "run\n");
        assert_eq!(workspace.server().works("sh tool"), "run\nrun\n");
        assert_eq!(workspace.world.read(".novel/state"), "the person's\n");
        let other = workspace.server_in(&workspace.other_project("other"));
        assert_contains!(other.meets_wall("cat ~/.novel/state"), "read_paths");
    });
}

#[test]
fn a_result_gives_the_real_path_of_what_landed_in_the_home_or_tmp() {
    on_system(System::ThisKernel, |workspace| {
        workspace
            .world
            .write("src/app/draw", "echo x >/tmp/drawn.png");
        let server = workspace.server();
        let session = server.start(json!({ "profile": "workspace" }));
        for result in [
            server.inside("echo x > /tmp/shot.png"),
            server.inside("sh draw"),
            server.inside("mkdir -p /tmp/a; echo x >/tmp/a/b"),
            server.inside("echo x >>~/.bashrc"),
            session.run("echo x >/tmp/typed.png"),
        ] {
            let places = text(&result["note"]).split(" is really ").skip(1);
            let mut paths =
                places.map(|rest| rest.split(' ').next().unwrap().trim_end_matches([',', '.']));
            assert!(
                paths.any(|path| std::fs::read(path).is_ok_and(|found| found == b"x\n")),
                "{result}"
            );
        }
        assert_eq!(server.works("cat /tmp/shot.png; mktemp >/dev/null"), "x\n");
        server.works("mktemp --suffix=.s; mktemp --suffix=.o");
        assert!(!workspace.world.has(".bashrc"));
    });
}

#[test]
fn a_file_that_was_opened_once_does_not_stay_as_an_empty_one() {
    on_each_system(|workspace| {
        let (server, read) = (workspace.server(), "cat ~/notes.txt");
        let call = with(inside(read), advised(&server.meets_wall(read)));
        assert_has!(server.answered("exec_once", call, "once").1.unwrap(), "stdout": "personal\n");
        assert_contains!(server.meets_wall(read), "read_paths");
    });
}

#[test]
fn a_sibling_repository_opens_as_its_note_says() {
    on_each_system(|workspace| {
        workspace.as_person("git clone -q . ../sibling");
        let (server, log) = (workspace.server(), "cat ../sibling/README");
        let call = with(inside(log), advised(&server.meets_wall(log)));
        assert_has!(server.answered("exec_once", call, "once").1.unwrap(), "stdout": "app\n");
    });
}

#[test]
fn a_second_sandbox_is_told_the_true_reason() {
    needs!("bwrap");
    on_system(System::ThisKernel, |workspace| {
        let note = workspace.server().meets_wall("bwrap --dev-bind / / true");
        assert_contains!(note, "second sandbox", "unconfined: true");
    });
}

#[test]
fn a_symlink_in_the_projects_home_leads_no_copy_or_mount_elsewhere() {
    on_system(System::ThisKernel, |workspace| {
        workspace.world.write("victim/keep", "");
        workspace
            .server()
            .inside("rm -rf ~/.m2 ~/.pyenv; ln -s ~/victim ~/.m2; ln -s ~/victim ~/.pyenv");
        workspace.world.write(".m2/settings.xml", "<settings/>");
        workspace.world.write(".pyenv/version", "3");
        let both = workspace
            .server()
            .works("cat ~/.m2/settings.xml ~/.pyenv/version");
        assert_eq!(both, "<settings/>3");
        assert_eq!(workspace.as_person("ls -A ~/victim"), "keep\n");
    });
}

#[test]
fn a_copy_of_settings_follows_its_original() {
    on_system(System::ThisKernel, |workspace| {
        for registry in ["one", "two"] {
            workspace
                .world
                .write(".npmrc", &format!("registry={registry}\n_auth=abc\n"));
            assert_eq!(
                workspace.server().works("cat ~/.npmrc"),
                format!("registry={registry}\n")
            );
        }
        workspace.as_person("rm ~/.npmrc");
        workspace.server().works("test ! -e ~/.npmrc");
    });
}

#[test]
fn a_hidden_file_that_appears_in_an_opened_folder_stays_hidden() {
    on_each_system(|workspace| {
        // As for people, the home does not lie in `/tmp`, which has a Landlock rule of its own.
        let home = tempfile::tempdir_in("/var/tmp").unwrap();
        std::fs::set_permissions(&home, PermissionsExt::from_mode(0o777)).unwrap();
        let state = workspace.world.state_file();
        workspace.world.set("STATE_FILE", state);
        workspace.world.set("HOME", home.path());
        workspace.as_person("mkdir ~/.config; echo personal >~/notes.txt");
        let server = workspace.server();
        assert_contains!(server.meets_wall("cat ~/notes.txt"), "read_paths");
        let wait = "touch started; until test -e go; do sleep 0.02; done; cat ~/.config/gh/hosts.yml >got; touch ended";
        let call = with(
            inside(wait),
            json!({ "read_paths": ["~/.config"], "wait_s": 0 }),
        );
        server.answered("exec_once", call, "once").1.unwrap();
        until_true("it has started", || workspace.world.has("src/app/started"));
        workspace.as_person("mkdir ~/.config/gh; echo token >~/.config/gh/hosts.yml");
        workspace.world.write("src/app/go", "");
        until_true("it has ended", || workspace.world.has("src/app/ended"));
        assert_eq!(workspace.world.read("src/app/got"), "");
    });
}

#[test]
fn dot_folders_that_are_symlinks_stay_the_projects_own() {
    on_system(System::ThisKernel, |workspace| {
        let world = &workspace.world;
        world.write("disk/cache/ms-playwright/chrome", "browser\n");
        world.write(".config/pip/pip.conf", "index-url = http://me:pw@h/\n");
        workspace.as_person(
            "cd; mv .config disk/config; ln -s disk/config .config; ln -s disk/cache .cache",
        );
        world.write("src/app/tool", "mkdir -p ~/.cache/own ~/.config/own; cat ~/.cache/ms-playwright/chrome ~/.config/pip/pip.conf; git config user.name; ls -A ~ | grep aside; true");
        for _ in 0..2 {
            assert_eq!(
                workspace.server().works("sh tool"),
                "browser\nindex-url = http://h/\nTest\n"
            );
        }
    });
}

#[test]
fn a_downloaded_browser_is_where_playwright_looks() {
    on_each_system(|workspace| {
        workspace
            .world
            .write(".cache/ms-playwright/chromium/chrome", "echo drawn");
        let run = "sh ${PLAYWRIGHT_BROWSERS_PATH:-$XDG_CACHE_HOME/ms-playwright}/chromium/chrome";
        assert_eq!(workspace.server().works(run), "drawn\n");
    });
}

#[test]
fn exported_variables_arrive_less_the_hidden_ones() {
    on_each_system(|workspace| {
        let world = &mut workspace.world;
        world.set("CHOSEN", "client");
        world.write("certs/ca.pem", "authority\n");
        world.write(
            ".profile",
            "export GOPROXY=http://go.test CHOSEN=rc CURL_CA_BUNDLE=~/certs/ca.pem",
        );
        world.write(
            ".bashrc",
            "export SECOND=$GOPROXY/2 MY_TOKEN=abc LD_LIBRARY_PATH=~/src/app/lib::/opt/lib",
        );
        let show =
            "echo $GOPROXY $SECOND $CHOSEN $LD_LIBRARY_PATH ${MY_TOKEN-none}; cat $CURL_CA_BUNDLE";
        assert_eq!(
            workspace.server().works(show),
            "http://go.test http://go.test/2 client /opt/lib none\nauthority\n"
        );
    });
}

#[test]
fn a_crowded_home_and_many_submodules_fit_in_1024_descriptors() {
    on_each_system(|workspace| {
        workspace.as_person(
            "cd; mkdir -p .local/bin tools; for n in {1..1100}; do echo \"echo $n\" >tools/t$n; : >file$n; done
            chmod +x tools/*; ln -s ~/tools/* .local/bin",
        );
        workspace.as_person(
            r#"for n in {1..210}; do
                git init -q --template= --separate-git-dir .git/m$n sub$n; mkdir -p .git/modules .git/m$n/hooks; mv .git/m$n .git/modules/sub$n
                echo "gitdir: ../.git/modules/sub$n" >sub$n/.git; git config -f .git/modules/sub$n/config core.worktree ../../../sub$n
                printf '[submodule "sub%s"]\npath = sub%s\nurl = ./x\n' $n $n >>.gitmodules
            done"#,
        );
        let home = workspace.world.home.display().to_string();
        workspace
            .world
            .set("PATH", format!("{home}/.local/bin:/usr/bin:/bin"));
        workspace.cli(&["trust", "."]);
        let product = workspace.product();
        let mut limited = workspace.command("prlimit");
        limited
            .arg("--nofile=1024")
            .arg(product.get_program())
            .args(product.get_args());
        let server = Server::spawn(&mut limited).initialized(json!({ "elicitation": {} }));
        assert_eq!(
            server.works_with("t1; t999; t1100", json!({ "wait_s": 60 })),
            "1\n999\n1100\n"
        );
        let call = with(
            inside("cat ~/file1 ~/file999 ~/notes.txt"),
            json!({ "read_paths": ["~"] }),
        );
        assert_has!(server.answered("exec_once", call, "once").1.unwrap(), "stdout": "personal\n", "exit_code": 0);
    });
}

#[test]
fn the_caches_of_an_earlier_release_carry_over() {
    on_each_system(|workspace| {
        let server = workspace.server();
        server.works("true");
        server.close();
        workspace.as_person(&format!(
            "cd {}; chmod -R u+rwx home; rm -r home; for d in xdg pip npm; do mkdir caches/$d; echo $d >caches/$d/kept; done",
            lasting(workspace).display()
        ));
        let read = "cat {$XDG_CACHE_HOME,$PIP_CACHE_DIR,$npm_config_cache}/kept";
        assert_eq!(workspace.server().works(read), "xdg\npip\nnpm\n");
    });
}

#[test]
fn prune_clears_the_home_of_a_project_that_is_gone() {
    on_system(System::ThisKernel, |workspace| {
        let server = workspace.server();
        server.works("mkdir -p $GOPATH/a/b; chmod 555 $GOPATH/a; ln -s ~/src $GOPATH/link");
        let session = server.start(json!({ "profile": "workspace" }));
        let folder = lasting(workspace);
        workspace.as_person("mv ~/src/app ~/src/moved");
        workspace.project = workspace.world.home.join("src/moved");
        workspace.cli(&["prune"]);
        assert!(folder.exists());
        session.call("kill_session", json!({}));
        workspace.server().works("true");
        until_true("it is cleared", || {
            workspace.cli(&["prune"]).contains("src/app, which is gone")
        });
        assert!(
            !folder.exists()
                && lasting(workspace).exists()
                && workspace.world.has("src/moved/README")
        );
    });
}

#[test]
fn a_socket_in_the_projects_home_is_its_own_and_one_in_a_toolchain_is_not() {
    on_system(System::ThisKernel, |workspace| {
        let toolchain = workspace.world.write(".nvm/keep", "").with_file_name("s");
        let _persons = std::os::unix::net::UnixListener::bind(&toolchain).unwrap();
        std::fs::set_permissions(
            &toolchain,
            std::os::unix::fs::PermissionsExt::from_mode(0o777),
        )
        .unwrap();
        let python = |code: &str| {
            format!(
                "/usr/bin/python3 -c \"from socket import *; a, b = socket(AF_UNIX), socket(AF_UNIX); {code}\""
            )
        };
        let server = workspace.server();
        let own = python("a.bind('$HOME/.s'); a.listen(); b.connect('$HOME/.s')");
        assert_has!(server.inside(&own), "exit_code": 0);
        assert_contains!(
            server.meets_wall(&python("b.connect('$HOME/.nvm/s')")),
            ".nvm/s"
        );
    });
}

#[test]
fn an_exported_secret_stays_behind_whatever_its_name() {
    on_system(System::ThisKernel, |workspace| {
        let exports = "export MYSQLPASS=sesame DB_PW=sesame MAILGUN=key-sesame8f3a9c1e7b2d4f6a8c0e CURL_OPTS='-u me:sesame'
    export SLACK_WEBHOOK_URL=https://hooks.test/T0/sesame MAVEN_OPTS=-Dhttp.proxyPassword=sesame
    export DB_CONN='Server=a;Password=sesame;' PIP_INDEX_URL=https://me:sesame@wheels.test/simple";
        workspace.world.write(".bashrc", exports);
        let show = "env | grep 'sesam[e]' | rev; echo $PIP_INDEX_URL";
        assert_eq!(
            workspace.server().works(show),
            "https://wheels.test/simple\n"
        );
    });
}

#[test]
fn an_env_file_beside_programs_is_closed_until_it_is_opened() {
    on_each_system(|workspace| {
        let world = &mut workspace.world;
        let files = [
            "scripts/.env",
            "scripts/deploy/.env.local",
            "tool/lib/prod.env",
            ".nvm/.env",
        ];
        for file in files {
            world.write(file, "API_TOKEN=sesame8f3a9c1e7b2d\n");
        }
        world.write("tool/bin/go.env", "GOTOOLCHAIN=auto\n");
        let home = world.home.display().to_string();
        world.set(
            "PATH",
            format!("{home}/scripts:{home}/tool/bin:/usr/bin:/bin"),
        );
        let server = workspace.server();
        let search = "grep -rh = ~/scripts ~/tool/bin ~/tool/lib ~/.nvm | rev";
        assert_has!(server.inside(search), "stdout": "otua=NIAHCLOOTOG\n");
        workspace.world.write("scripts/.env.later", "A=b\n");
        assert_has!(server.inside(search), "stdout": "otua=NIAHCLOOTOG\n");
        let read_only = server.exec("echo ~/scripts/.env | xargs rev");
        assert_has!(read_only, "stdout": "");
        if workspace.system != System::NoUserNamespaces {
            server.works("mkdir $HOME/.$RANDOM");
        }
        let read = "cat ~/scripts/.env";
        let call = with(inside(read), advised(&server.meets_wall(read)));
        assert_has!(server.answered("exec_once", call, "once").1.unwrap(), "stdout": "API_TOKEN=[hidden:API_TOKEN]\n");
    });
}
