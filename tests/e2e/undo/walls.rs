//! An undo is no way round the walls.

use super::*;

#[test]
fn a_symlink_does_not_lead_an_undo_out_of_the_project() {
    on_this_kernel(|workspace| {
        let server = workspace.server();
        let id = server.changes("rm src/deep/x; echo agent >notes");
        workspace.as_person("mkdir ~/outside; echo agent >~/outside/notes");
        server.changes("rmdir src/deep; ln -s ~/outside src/deep; ln -sf ~/outside/notes notes");
        server.refused("conflict", "undo", json!({ "id": id }));
        assert_contains!(
            workspace.cli_error(&["undo", &id, "--force"]),
            "src/deep: it is no folder"
        );
        workspace.cli(&["undo", &id, "--force", "--path", "notes"]);
        assert_eq!(
            workspace.as_person("ls ~/outside; cat ~/outside/notes notes"),
            "notes\nagent\ndraft\n"
        );
    });
}

#[test]
fn a_symlink_does_not_make_an_undo_remove_a_file_outside() {
    on_this_kernel(|workspace| {
        let id = workspace.server().changes("echo same >src/deep/made");
        workspace.as_person("mv src/deep ~/outside; ln -s ~/outside src/deep");
        workspace.cli(&["undo", &id, "--force"]);
        assert_eq!(workspace.as_person("cat ~/outside/made"), "same\n");
    });
}

#[test]
fn an_agents_undo_writes_nothing_that_its_commands_could_not() {
    on_this_kernel(|workspace| {
        let id = workspace.server().changes("rm notes run src/deep/x");
        workspace.configure("HIDDEN_PATHS: [$PROJECT/run]\nprofiles:\n  workspace: {PROTECTED_PATHS: [$PROJECT/notes]}");
        let server = workspace.server();
        for (path, why) in [("notes", "is protected"), ("run", "is hidden")] {
            assert_contains!(
                server.refused("denied", "undo", json!({ "id": id, "paths": [path] })),
                why
            );
        }
        let diff = server.call("read_changes", json!({ "id": id }))["diff"].clone();
        assert!(
            text(&diff).contains("-draft") && !text(&diff).contains("/bin/sh"),
            "{diff}"
        );
        let reader = Server::spawn(workspace.product().args(["--profiles", "read_only"]))
            .initialized(json!({}));
        reader.refused("denied", "undo", json!({ "id": id, "paths": ["src"] }));
        server.call("undo", json!({ "id": id, "paths": ["src"] }));
        assert_eq!(
            workspace.as_person("cat src/deep/x; ls notes run || true"),
            "deep\n"
        );
    });
}

#[test]
fn another_projects_agent_or_a_paused_one_undoes_nothing() {
    on_this_kernel(|workspace| {
        let server = workspace.server();
        let id = server.changes("rm notes");
        let stranger = workspace.server_in(&workspace.other_project("other"));
        for tool in ["undo", "read_changes"] {
            for id in [&*id, "../x"] {
                stranger.refused("invalid_argument", tool, json!({ "id": id }));
            }
        }
        assert_has!(stranger.call("read_changes", json!({})), "changes": []);
        let by_command = format!("{} undo {id}", workspace.world.binary.display());
        let (_, outcome) = server.answered("exec_once", ops(&by_command), "once");
        assert_contains!(
            outcome.unwrap()["stderr"],
            "does not run from an agent's command"
        );
        workspace.cli(&["pause", "--all"]);
        server.refused("denied", "undo", json!({ "id": id }));
        assert!(!workspace.project.join("notes").exists());
    });
}

#[test]
fn no_confined_command_reads_or_alters_the_store() {
    on_each_system(|workspace| {
        lived_in(workspace);
        let id = workspace.server().changes("rm notes");
        let store = workspace
            .world
            .state_file()
            .with_extension("json.d")
            .join("undo");
        let probe = format!(
            "grep -rh draft {0}; find {0} -type f -delete",
            store.display()
        );
        assert_has!(workspace.server().inside(&probe), "stdout": "");
        // This profile hides nothing, and can write the whole home folder.
        workspace.world.write(".config/mcp-wezterm/config.yaml", "profiles:\n  wide: {ALLOWED_PATHS: [~], ENABLE_WRITE_COMMANDS: true, CONFIRM_BEFORE_EXEC: false}\n");
        assert_has!(workspace.untrusted_server().exec(&probe), "stdout": "", "confined": true);
        workspace.world.write(
            ".config/mcp-wezterm/config.yaml",
            "ALLOWLIST: [grep]\nprofiles:\n  look: {ALLOWED_PATHS: [~]}\n",
        );
        let search = workspace
            .untrusted_server()
            .exec("grep -rhx -e draft -e personal ~");
        assert_has!(search, "stdout": "personal\n");
        workspace.cli(&["undo", &id]);
        assert_eq!(workspace.as_person("cat notes"), "draft\n");
    });
}
