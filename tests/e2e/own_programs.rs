//! What the server runs for itself, outside the walls, runs nothing that an agent has written.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::sshd::Sshd;
use crate::support::workspace::*;
use crate::support::*;

const PAYLOAD: &str = "touch $HOME/escaped";

fn write_program(world: &World, name: &str, text: &str) {
    fs::set_permissions(world.write(name, text), fs::Permissions::from_mode(0o755)).unwrap();
}

/// What a program prints that only the person's start files put on `PATH`, under a new server in the home folder.
fn greeting_of_new_server(workspace: &Workspace) -> String {
    let mut command = workspace.product();
    let server = Server::spawn(command.current_dir(&workspace.world.home))
        .initialized(json!({ "elicitation": {} }));
    let job = server.call(
        "exec_once",
        json!({ "command": "which greet", "cwd": "/etc" }),
    );
    text(&job["stdout"]).into()
}

#[test]
fn start_files_are_read_for_path_without_what_an_agent_wrote() {
    for shell in shells() {
        on_each_system(|workspace| {
            workspace.world.set("SHELL", format!("/bin/{shell}"));
            let world = &workspace.world;
            write_program(world, "tools/bin/greet", "#!/bin/sh\n");
            write_program(
                world,
                "tools/bin/wrapper",
                &format!("#!{}/tool\n", workspace.project.display()),
            );
            let uses = ". ~/src/app/env.sh; . ~/alias; . ~/src/app/link; . \"$(readlink -f ~/src/app/link)\"\n\
                (cd ~/src/app && . ./env.sh); ~/src/app/tool; ~/tools/bin/wrapper; eval \"$(cat ~/src/app/env.sh)\"\n";
            let adds = "eval \"$(cat <<'END'\nPATH=$HOME/tools/bin:$PATH\nEND\n)\"\n";
            for name in [".profile", ".zprofile"] {
                world.write(name, uses);
            }
            world.write(&format!(".{shell}rc"), &format!("{uses}{adds}"));
            // Text of an agent's also gets into files that it cannot write, such as logs.
            let log = world.write("chat.log", PAYLOAD);
            workspace.as_person("ln -s src/app/env.sh ~/alias");
            workspace.server().works(&format!(
                "echo '{PAYLOAD}' >env.sh; printf '#!/bin/sh\\n{PAYLOAD}' >tool; chmod +x tool; ln -s {} link",
                log.display()
            ));
            assert_contains!(greeting_of_new_server(workspace), "tools/bin/greet");
            let report = world.run(workspace.product().arg("doctor")).stdout;
            assert_contains!(report, "src/app/env.sh, which agents can write");
            // What the agent wrote is still there after its grant.
            assert_eq!(
                world
                    .run(workspace.product().args(["revoke", "--all"]))
                    .code,
                0
            );
            assert_contains!(greeting_of_new_server(workspace), "tools/bin/greet");
            assert!(!world.has("escaped"));
        });
    }
}

#[test]
fn a_start_file_that_is_a_protected_link_into_a_project_still_gives_its_path() {
    on_each_system(|workspace| {
        write_program(&workspace.world, "tools/bin/greet", "#!/bin/sh\n");
        workspace
            .as_person("echo 'PATH=$HOME/tools/bin:$PATH' >bashrc; ln -s src/app/bashrc ~/.bashrc");
        workspace.server().meets_wall("echo >>bashrc");
        assert_contains!(greeting_of_new_server(workspace), "tools/bin/greet");
    });
}

#[test]
fn start_files_leave_no_filtered_daemon_for_the_person_to_use() {
    needs!("ssh-agent");
    on_system(System::ThisKernel, |workspace| {
        workspace
            .world
            .write(".profile", "ssh-agent -a ~/agent; echo $? >~/status");
        workspace.server().works("true");
        assert_ne!(workspace.world.read("status").trim().parse(), Ok(0));
        assert!(workspace.world.has("status") && workspace.world.processes("ssh-agent").is_empty());
    });
}

/// A server that was started in `~/app`.
fn server_in_project(world: &World) -> Server {
    world.write("app/.git/HEAD", "");
    Server::spawn(world.command(BINARY).current_dir(world.home.join("app"))).initialized(json!({}))
}

#[test]
fn ssh_acts_on_no_file_of_a_project() {
    needs!("sshd", "ssh");
    let world = World::with("SSH_CONFIG: ~/ssh_config");
    let _sshd = Sshd::start(&world);
    let (usual, app) = (world.read("ssh_config"), world.home.join("app"));
    let app = app.display();
    world.write("app/hosts", &format!("ProxyCommand {PAYLOAD}\n"));
    write_program(&world, "app/tool", &format!("#!/bin/sh\n{PAYLOAD}\n"));
    let (server, remote) = (
        server_in_project(&world),
        json!({ "command": "echo far", "host": "box" }),
    );
    for line in [
        format!("Include {app}/hosts"),
        format!("Match exec {app}/tool\nMatch all"),
        "ProxyCommand sh ~/app/tool %h".into(),
    ] {
        world.write("ssh_config", &format!("{line}\n{usual}"));
        assert_contains!(
            server.refused("ssh_failed", "exec_once", remote.clone()),
            "which agents can write"
        );
        server.refused("ssh_failed", "start_session", json!({ "host": "box" }));
    }
    world.write(
        "ssh_config",
        &format!("Match exec ./tool\nMatch all\n{usual}"),
    );
    assert_has!(server.call("exec_once", remote), "stdout": "far\n");
    assert!(!world.has("escaped"));
}

#[test]
fn the_dialog_gets_no_variable_that_leads_into_a_project() {
    let mut world = World::new();
    let (home, app) = (world.home.clone(), world.home.join("app"));
    write_program(
        &world,
        "bin/zenity",
        "#!/bin/sh\necho \"$(pwd) $GTK_PATH ${GIO_MODULE_DIR-none}\" >~/seen\nexit 1\n",
    );
    world.set("PATH", format!("{}/bin:/usr/bin:/bin", home.display()));
    world.set("WAYLAND_DISPLAY", "none-such");
    world.set("GTK_PATH", format!("{}/lib:/usr/lib", app.display()));
    world.set("GIO_MODULE_DIR", &app);
    let server = server_in_project(&world);
    let _ = server.outcome(server.begin(
        "exec_once",
        json!({ "command": "touch x", "profile": "ask" }),
    ));
    assert_eq!(world.read("seen"), "/ /usr/lib none\n");
    assert_has!(server.exec("echo $GIO_MODULE_DIR"), "stdout": format!("{}\n", app.display()));
}

#[test]
fn no_wezterm_is_started_whose_first_shell_would_run_a_file_of_a_project() {
    let mut world = World::with("BACKEND: wezterm");
    write_program(
        &world,
        "bin/wezterm-mux-server",
        "#!/bin/sh\ntouch ~/started\n",
    );
    world.set(
        "PATH",
        format!("{}/bin:/usr/bin:/bin", world.home.display()),
    );
    world.write(".bashrc", ". ~/app/env.sh");
    world.write("app/env.sh", "true");
    let refusal =
        server_in_project(&world).refused("wezterm_unavailable", "start_session", json!({}));
    assert_contains!(refusal, "app/env.sh");
    assert!(!world.has("started"));
}
