//! What Chromium calls by itself is refused without a question. Each test has a network of its own.

use crate::support::asking::{asking, works};
use crate::support::internet::in_own_network;
use crate::support::workspace::{System, on_system};
use crate::support::*;

const SERVICE: &str = "redirector.gvt1.com";

#[test]
fn a_browsers_own_hosts_are_neither_asked_about_nor_reached_until_the_note_is_followed() {
    needs!("chromium", "curl");
    in_own_network(|internet| {
        let web = internet.web_server(80);
        std::fs::create_dir(internet.files().join("site")).unwrap();
        std::fs::write(internet.files().join("site/index.html"), "served").unwrap();
        on_system(System::ThisKernel, |workspace| {
            workspace.world.set("PATH", "/usr/bin:/bin");
            let server = workspace.server();
            let open = |start: &str| {
                format!(
                    "{start} chromium --headless --no-sandbox --dump-dom http://{SERVICE}/site/ | grep -o served"
                )
            };
            let mut note = String::new();
            // It goes through the proxy, and without one by the name.
            for start in [
                "",
                "env -u HTTP_PROXY -u HTTPS_PROXY -u ALL_PROXY -u http_proxy -u https_proxy -u all_proxy",
            ] {
                let refused = asking(&server, &open(start), &[]);
                assert_has!(refused, "exit_code": 1);
                note = text(&refused["note"]).into();
                assert_contains!(note, SERVICE, "without a question");
                assert!(!note.contains("UDP"), "{note}");
            }
            assert!(web.requests().is_empty());
            assert!(!internet.was_looked_up("gvt1") && !internet.was_looked_up("google"));

            let first = note.split('`').find(|it| it.starts_with("curl ")).unwrap();
            let command = open(&format!("{first} >/dev/null;"));
            let result = asking(&server, &command, &[(&format!("{SERVICE}:80"), "once")]);
            assert_has!(result, "stdout": "served\n");
            let other = "curl -sS http://update.googleapis.com/hello";
            let asked = [("update.googleapis.com:80", "once")];
            assert_eq!(works(&server, other, &asked), "hello\n");
        });
    });
}
