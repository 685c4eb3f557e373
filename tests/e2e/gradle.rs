//! The person's properties and init scripts apply to a real Gradle, and a note tells of those that cannot.

use crate::advice::following;
use crate::real_tools::{Day, day};
use crate::support::workspace::{System, inside};
use crate::support::*;

const FILES: [(&str, &str); 5] = [
    (
        ".gradle/gradle.properties",
        "org.gradle.daemon=false\norg.gradle.logging.level=quiet\norg.gradle.jvmargs=-Xms128m \\\n  -Xmx256m
buildFlavor=staging\nuseMirror=true\nmirrorUrl=http://me:personal@packages.test/maven\nupload=personal\n",
    ),
    (".gradle/init.d/firm.gradle", "allprojects { ext.firm = 'ours' }"),
    (
        ".gradle/init.d/login.gradle",
        "allprojects { ext.storePassword = 'personal' }",
    ),
    ("src/app/settings.gradle", ""),
    (
        "src/app/build.gradle",
        "println \"$buildFlavor $useMirror $mirrorUrl $firm\"
        tasks.register('send') { doLast { println upload.size() } }
        tasks.register('sign') { doLast { println storePassword.size() } }",
    ),
];

fn settings_apply(system: System) {
    needs!("gradle", "javac");
    day(system, &[], &FILES, |Day { workspace, .. }| {
        let mut server = workspace.server();
        server.time_limit = HEAVY_TIME_LIMIT;
        let run = |command: &str, more: Value| {
            let limit = json!({ "timeout_s": HEAVY_TIME_LIMIT.as_secs() });
            server.call("exec_once", with(with(inside(command), limit), more))
        };
        let failed = run("gradle send", json!({}));
        assert_has!(failed, "exit_code": 1, "stdout": "staging true http://packages.test/maven ours\n");
        let note = text(&failed["note"]);
        assert_contains!(note, "properties upload,", "init.d/login.gradle");
        assert!(!note.contains("firm.gradle"), "{note}");
        let search = "grep -rlI personal ~/.mcp-tools; true";
        assert_eq!(workspace.as_person(search), "");

        // A script that the person adds or removes holds from the next command on.
        workspace.as_person(
            "cd ~/.gradle/init.d; sed s/ours/new/ firm.gradle >other.gradle; rm firm.gradle",
        );
        let listed = server.works("ls $GRADLE_USER_HOME/init.d");
        assert_eq!(listed, "login.gradle\nother.gradle\n");

        let variable = note.split('`').find(|it| it.starts_with("ORG_")).unwrap();
        let given = run("gradle send", json!({ "env": { variable: "given" } }));
        assert_eq!((&given["exit_code"], given.get("note")), (&json!(0), None));
        assert_contains!(text(&given["stdout"]), " new\n5\n");
        if system == System::ThisKernel {
            let outside = following(&server, "gradle sign", note);
            assert_contains!(text(&outside["stdout"]), "\n8\n");
        }
    });
}

#[test]
fn harmless_settings_apply_and_the_note_leads_to_the_others() {
    settings_apply(System::ThisKernel);
}

#[test]
fn so_they_do_without_user_namespaces() {
    settings_apply(System::NoUserNamespaces);
}
