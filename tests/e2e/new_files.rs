//! The guard takes a short cut for a new file that is made beside the last one. It has to end where the long way does.

use crate::support::workspace::*;
use crate::support::*;

/// A Python program in which `new` makes a file, unless one is there.
fn making(steps: &str) -> String {
    format!(
        r#"python3 -c "
import os, time
def new(path):
    try: os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY))
    except FileExistsError: pass
{steps}""#
    )
}

#[test]
fn the_same_words_from_another_folder_are_judged_there() {
    needs!("python3");
    on_each_system(|workspace| {
        workspace.as_person("mkdir -p sub/hooks .git/hooks");
        let steps = "os.chdir('sub'); new('hooks/a'); new('hooks/b'); os.chdir('../.git'); new('hooks/pre-commit')";
        let note = workspace.server().meets_wall(&making(steps));
        assert_contains!(note, ".git/hooks/pre-commit, which is protected");
        assert_eq!(workspace.as_person("ls sub/hooks"), "a\nb\n");
        assert!(!workspace.project.join(".git/hooks/pre-commit").exists());
    });
}

#[test]
fn a_folder_that_has_become_a_symlink_is_followed() {
    needs!("python3");
    on_each_system(|workspace| {
        workspace.as_person("mkdir -p sub .git/hooks");
        let server = workspace.server();
        let steps =
            "new('sub/a')\nwhile not os.path.exists('go'): time.sleep(0.02)\nnew('sub/pre-commit')";
        let call = server.begin("exec_once", inside(&making(steps)));
        until_true("the first is made", || workspace.world.has("src/app/sub/a"));
        workspace.as_person("mv sub aside; ln -s .git/hooks sub; touch go");
        server.answer(&server.question(), "deny");
        assert_contains!(
            server.outcome(call).unwrap()["note"],
            ".git/hooks/pre-commit, which is protected"
        );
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
