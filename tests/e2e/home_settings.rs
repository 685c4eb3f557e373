//! Commands can edit the project's copies of the person's settings.

use crate::advice::following;
use crate::support::workspace::*;
use crate::support::*;

const NPMRC: &str = "registry=http://one.test/\n//one.test/:_authToken=personal\n";

#[test]
fn an_edit_lasts_and_the_persons_later_change_still_arrives() {
    needs!("npm");
    on_each_system(|workspace| {
        workspace.world.set("PATH", "/usr/local/bin:/usr/bin:/bin");
        workspace.world.write(".npmrc", NPMRC);
        let (server, patient) = (workspace.server(), json!({ "wait_s": 60 }));
        let session = server.start(json!({ "profile": "workspace" }));
        let set = with(inside("npm config set fund false"), patient.clone());
        assert_contains!(
            server.call("exec_once", set)["note"],
            "~/.npmrc",
            "own copy",
            "unchanged"
        );
        assert_eq!(workspace.world.read(".npmrc"), NPMRC);
        let show = "sort ${npm_config_userconfig:-~/.npmrc}";
        assert_eq!(
            workspace.server().works(show),
            "fund=false\nregistry=http://one.test/\n"
        );
        workspace
            .world
            .write(".npmrc", &NPMRC.replace("one", "other"));
        let both = "fund=false\nregistry=http://other.test/\n";
        assert_has!(session.run(show), "stdout": both);
        assert_eq!(server.works(show), both);
    });
}

#[test]
fn a_removed_or_emptied_copy_is_back_at_the_next_command() {
    on_each_system(|workspace| {
        workspace.world.write(".npmrc", NPMRC);
        let (server, file) = (workspace.server(), "${npm_config_userconfig:-~/.npmrc}");
        let session = server.start(json!({ "profile": "workspace" }));
        let (show, expected) = (format!("cat {file}"), "registry=http://one.test/\n");
        for damage in [format!("rm {file}"), format!(": >{file}")] {
            assert_contains!(server.inside(&damage)["note"], "a fresh one");
            assert_eq!(server.works(&show), expected);
            session.run(&damage);
            assert_has!(session.run(&show), "stdout": expected);
        }
    });
}

#[test]
fn where_both_change_one_setting_the_person_wins_and_the_edit_is_kept_aside() {
    on_system(System::ThisKernel, |workspace| {
        let file = ".config/pip/pip.conf";
        workspace.world.write(file, "[global]\nretries = 1\n");
        let server = workspace.server();
        assert_has!(server.inside(&format!("sed -i s/1/2/ ~/{file}")), "exit_code": 0);
        workspace.world.write(file, "[global]\nretries = 30\n");
        let result = server.inside(&format!("cat ~/{file}"));
        assert_has!(result, "stdout": "[global]\nretries = 30\n");
        let aside = text(&result["note"]).rsplit(' ').next().unwrap();
        assert_eq!(
            std::fs::read_to_string(aside).unwrap(),
            "[global]\nretries = 2\n"
        );
    });
}

#[test]
fn git_config_global_changes_the_projects_copy_and_unconfined_the_persons() {
    for secret in ["", "[github]\n\ttoken = sesame8f3a9c1e7b2d\n"] {
        on_each_system(|workspace| {
            let before = workspace.world.read(".gitconfig") + secret;
            workspace.world.write(".gitconfig", &before);
            let (server, set) = (workspace.server(), "git config --global alias.st status");
            let mut result = server.inside(set);
            if workspace.system == System::NoUserNamespaces && secret.is_empty() {
                let variables = text(&result["note"]).split("`env: ").nth(1).unwrap();
                let variables: Value =
                    serde_json::from_str(variables.split('`').next().unwrap()).unwrap();
                result = server.call("exec_once", with(inside(set), json!({ "env": variables })));
            }
            assert_has!(result, "exit_code": 0);
            let show = "git config alias.st; git config user.name; ! git config github.token";
            assert_eq!(workspace.server().works(show), "status\nTest\n");
            assert_eq!(workspace.world.read(".gitconfig"), before);
            following(&server, set, text(&result["note"]));
            assert_eq!(workspace.as_person("git config alias.st"), "status\n");
        });
    }
}

#[test]
fn settings_that_the_person_has_none_of_do_not_pass_for_theirs() {
    needs!("python3");
    on_system(System::ThisKernel, |workspace| {
        workspace.as_person("rm ~/.gitconfig");
        let set = workspace
            .server()
            .inside("git config --global alias.st status");
        assert_contains!(set["note"], "~/.gitconfig", "own copy");
        let pip = "/usr/bin/python3 -m pip config set global.retries 1";
        let set = workspace
            .server()
            .call("exec_once", with(inside(pip), json!({ "wait_s": 60 })));
        assert_contains!(set["note"], "~/.config/pip/pip.conf", "own copy");
    });
}

#[test]
fn settings_with_secrets_stay_closed_in_a_folder_that_is_opened() {
    on_each_system(|workspace| {
        workspace
            .world
            .write(".m2/settings.xml", "<s><password>sesame</password></s>");
        workspace.world.write(
            ".config/git/config",
            "[github]\ntoken = sesame8f3a9c1e7b2d\n",
        );
        let server = workspace.server();
        for opening in [
            json!({ "read_paths": ["~/.m2", "~/.config/git"] }),
            json!({ "write_paths": ["~/.m2"] }),
        ] {
            let read = inside("cat ~/.m2/* ~/.config/git/* | rev; echo end");
            let call = with(read, opening);
            let result = server.answered("exec_once", call, "once").1.unwrap();
            let seen = text(&result["stdout"]);
            assert!(
                seen.ends_with("end\n") && !seen.contains("emases"),
                "{result}"
            );
        }
    });
}

#[test]
fn settings_that_tools_look_for_above_the_project_can_be_read() {
    on_each_system(|workspace| {
        let cargo = "# The token is in another file\n[build]\njobs = 1\n";
        workspace.world.write(".cargo/config.toml", cargo);
        workspace.world.write(".prettierrc", "semi: false\n");
        let read = "cat ../../.prettierrc ../../.cargo/config.toml $CARGO_HOME/config.toml";
        assert_eq!(
            workspace.server().works(read),
            format!("semi: false\n{cargo}{cargo}")
        );
    });
}
