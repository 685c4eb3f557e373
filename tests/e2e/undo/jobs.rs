//! In a session, a background job's work is not that of the command that happens to run.

use super::*;

/// A job that runs `work` when it is told to, and the command that tells it and waits for it.
fn job_and_trigger(work: &str) -> (String, &'static str) {
    (
        format!("(read line </tmp/go; {work}; echo >/tmp/done; read line </tmp/go)"),
        "echo >/tmp/go; read line </tmp/done",
    )
}

#[test]
fn what_a_job_does_during_a_later_command_is_a_change_of_its_own() {
    needs!("zsh");
    // `timeout` puts its command into a new process group.
    for (shell, work) in [
        ("bash", "rm run"),
        ("zsh", "rm run"),
        ("bash", "timeout 60 rm run; true"),
    ] {
        on_this_kernel(|workspace| {
            workspace.configure(&format!("SHELL: {shell}"));
            let (before, server) = (workspace.picture(), workspace.server());
            let session = server.start(json!({ "profile": "workspace" }));
            let (job, trigger) = job_and_trigger(work);
            session.run(&format!("mkfifo /tmp/go /tmp/done; {job} &"));
            session.run("true");
            let changes = session.run(&format!("rm notes; {trigger}"))["changes"].clone();
            assert_has!(changes, "deleted": 1, "paths": ["notes"]);
            server.call("undo", json!({ "id": changes["id"] }));
            assert!(workspace.project.join("notes").exists());
            assert!(!workspace.project.join("run").exists());

            session.run("echo >/tmp/go; wait");
            let all = listed(workspace);
            let of_job = all.iter().find(|it| it["by"] == "background").unwrap();
            assert_has!(of_job, "paths": ["run"]);
            assert_contains!(text(&of_job["command"]), work);
            workspace.cli(&["undo", text(&of_job["id"])]);
            assert_eq!(workspace.picture(), before);
        });
    }
}

#[test]
fn a_job_and_a_command_that_write_one_file_in_turn_are_both_taken_back() {
    on_this_kernel(|workspace| {
        let (before, server) = (workspace.picture(), workspace.server());
        let session = server.start(json!({ "profile": "workspace" }));
        let (job, trigger) = job_and_trigger("echo job >>moved; mv moved again");
        session.run(&format!("mkfifo /tmp/go /tmp/done; {job} &"));
        session.run(&format!("mv notes moved; {trigger}; echo last >again"));
        session.run("echo >/tmp/go; wait");
        workspace.cli(&["undo", "--since", "1h"]);
        assert_eq!(workspace.picture(), before);
    });
}

#[test]
fn a_job_in_the_foreground_and_a_daemon_work_for_the_running_command() {
    on_this_kernel(|workspace| {
        let server = workspace.server();
        let session = server.start(json!({ "profile": "workspace" }));
        session.run("mkfifo /tmp/go /tmp/done");
        session.run("setsid -fw sh -c '(read line </tmp/go; rm run; echo >/tmp/done) &'");
        let served = session.run("echo >/tmp/go; read line </tmp/done");
        assert_has!(served["changes"], "paths": ["run"]);

        // bash wakes a job only if it knows that the job has stopped, which `wait` sees to.
        session.run("(kill -STOP $BASHPID; rm notes) &");
        assert_has!(session.run("wait %%; fg")["changes"], "paths": ["notes"]);
        assert_eq!(listed(workspace).len(), 2);
    });
}

#[test]
fn a_job_that_has_its_log_open_is_named_and_is_undone_as_soon_as_it_has_ended() {
    on_this_kernel(|workspace| {
        let (before, server) = (workspace.picture(), workspace.server());
        let session = server.start(json!({ "profile": "workspace" }));
        let (job, trigger) = job_and_trigger("echo later");
        let start = format!("mkfifo /tmp/go /tmp/done; exec 3>log; {job} >&3 & exec 3>&-");
        let id = session.run(&start)["changes"]["id"].clone();
        session.run(trigger);
        let refusal = workspace.cli_error(&["undo", text(&id)]);
        assert_contains!(refusal, "has it open for writing");
        session.run("kill %%; wait");
        server.call("undo", json!({ "id": id }));
        assert_eq!(workspace.picture(), before);
    });
}
