//! The guard takes a short cut for a new file that is made beside the last one. It has to end where the long way does.

use crate::support::workspace::*;
use crate::support::*;

/// A Python program in which `new` makes a file that must not exist yet, and prints how that went.
fn making(steps: &str) -> String {
    format!(
        r#"python3 -c "
import os
def new(path):
    try: os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY)); print(path, 'made', flush=True)
    except OSError: print(path, 'not made', flush=True)
{steps}""#
    )
}

#[test]
fn the_same_words_from_another_folder_are_judged_there() {
    needs!("python3");
    on_each_system(|workspace| {
        workspace.as_person("mkdir -p sub/hooks .git/hooks");
        let steps = "os.chdir('sub'); new('hooks/a'); new('hooks/b'); os.chdir('../.git'); new('hooks/pre-commit')";
        let result = workspace.server().inside(&making(steps));
        assert_has!(result, "stdout": "hooks/a made\nhooks/b made\nhooks/pre-commit not made\n");
        assert!(!workspace.project.join(".git/hooks/pre-commit").exists());
    });
}

#[test]
fn a_folder_that_has_become_a_symlink_is_followed() {
    needs!("python3");
    on_each_system(|workspace| {
        workspace.as_person("mkdir -p sub .git/hooks");
        let server = workspace.server();
        let session = server.start(json!({ "profile": "workspace" }));
        let steps = "new('sub/a'); input(); new('sub/pre-commit')";
        session.run_until(&making(steps), "sub/a made");
        workspace.as_person("mv sub aside; ln -s .git/hooks sub");
        assert_contains!(text(&session.send("\n")["output"]), "pre-commit not made");
        assert!(!workspace.project.join(".git/hooks/pre-commit").exists());
    });
}

#[test]
fn a_file_that_was_there_already_does_not_pass_for_the_commands() {
    needs!("python3");
    on_each_system(|workspace| {
        workspace.as_person("mkdir sub; echo mine >sub/mine");
        let (server, before) = (workspace.server(), workspace.picture());
        let result = server.inside(&making("new('sub/a'); new('sub/mine'); new('sub/b')"));
        assert_has!(result["changes"], "created": 2, "modified": 0);
        server.call("undo", json!({ "id": result["changes"]["id"] }));
        assert_eq!(workspace.picture(), before);
    });
}
