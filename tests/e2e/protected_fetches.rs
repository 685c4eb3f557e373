//! What a fetch without a login brings is a teammate's, and the keeper asks the remote as git itself would.

use crate::lent_git::with_forge;
use crate::protected_checkouts::is_asked_and_taken_back;
use crate::protected_clones::made;
use crate::protected_edits::asked;
use crate::support::forge::Forge;
use crate::support::workspace::*;
use crate::support::*;

fn with_public_origin(system: System, test: impl FnOnce(&Workspace, &Forge, &Server)) {
    with_forge(
        system,
        "https://code.test/public.git",
        |workspace, forge, _| {
            workspace.as_person("seq 30 >mise.toml; git add .; git commit -qm base");
            forge.host(workspace, "public.git");
            let server = workspace.server();
            asking::works(&server, "git ls-remote", &[("Connect to", "remember")]);
            test(workspace, forge, &server);
        },
    );
}

fn edit(line: u32, text: &str) -> String {
    format!("sed -i {line}s/.*/{text}/ mise.toml; git commit -qam {text}")
}

#[test]
fn a_pull_from_the_persons_public_remote_needs_no_question() {
    pull(System::ThisKernel);
}

#[test]
fn a_pull_from_the_persons_public_remote_needs_no_question_without_namespaces() {
    pull(System::NoUserNamespaces);
}

fn pull(system: System) {
    with_public_origin(system, |workspace, forge, server| {
        let push = |edits: &str| {
            forge.as_teammate(
                workspace,
                "public.git",
                &format!("{edits}; git push -q origin main"),
            )
        };
        push(&format!("{}; {}", edit(1, "one"), edit(9, "nine")));
        let words = "grep '[a-z]' mise.toml";
        assert_eq!(
            server.works(&format!("git pull -q origin main && {words}")),
            "one\nnine\n"
        );

        workspace.as_person(&edit(15, "mine"));
        push(&edit(25, "late"));
        server.works("git -c fetch.unpackLimit=1 fetch -q");
        let rebase = format!("git rebase -q origin/main && {words}");
        assert_eq!(workspace.server().works(&rebase), "one\nnine\nmine\nlate\n");
        assert_eq!(
            server.works(&format!("git switch -qd origin/main~2 && {words}")),
            "one\n"
        );
    });
}

#[test]
fn an_agents_content_is_a_question_after_it_has_been_to_a_public_remote() {
    with_public_origin(System::ThisKernel, |workspace, forge, server| {
        server.works(&made("forged"));
        let folder = forge.folder.display();
        workspace.as_person(&format!("git push -q {folder}/public.git made"));
        let squash =
            "git merge -q --squash origin/made; git commit -qm squashed; git push -q origin main";
        forge.as_teammate(workspace, "public.git", squash);
        server.works("git fetch -q");
        for command in ["git switch -qd origin/made", "git merge origin/main"] {
            is_asked_and_taken_back(workspace, server, command, "+forged");
        }
    });
}

#[test]
fn a_remote_that_a_command_has_added_is_no_teammates() {
    with_public_origin(System::ThisKernel, |workspace, forge, server| {
        forge.host(workspace, "public2.git");
        let push = format!("{}; git push -q origin main", edit(1, "strangers"));
        forge.as_teammate(workspace, "public2.git", &push);
        server.works("git remote add other https://code.test/public2.git");
        server.works("git fetch -q other");
        is_asked_and_taken_back(workspace, server, "git merge other/main", "+strangers");
    });
}

#[test]
fn a_pull_from_a_folder_asks_only_if_an_agent_can_write_there() {
    for (url, is_closed) in [
        ("../shared.git", true),
        ("file://$HOME/src/shared.git", true),
        ("own.git", false),
    ] {
        on_each_system(|workspace| {
            workspace.as_person(&format!(
                "seq 30 >mise.toml; git add .; git commit -qm base; echo own.git >>.git/info/exclude
                url={url}; git clone -q --bare . ${{url#file://}}; git remote add origin $url
                git clone -q $url ../theirs; cd ../theirs; {}; git push -q",
                edit(1, "theirs")
            ));
            workspace.configure("profiles: {workspace: {READ_PATHS: [~/src/shared.git]}}");
            let server = workspace.server();
            server.works("git fetch -q origin");
            let merge = "git merge -q origin/main";
            if is_closed {
                assert_eq!(
                    server.works(&format!("{merge} && head -1 mise.toml")),
                    "theirs\n"
                );
            } else {
                is_asked_and_taken_back(workspace, &server, merge, "+theirs");
            }
        });
    }
}

#[test]
fn the_keeper_asks_a_remote_through_the_proxy_that_git_would_take() {
    internet::in_own_network(|internet| {
        on_system(System::ThisKernel, |workspace| {
            let servers = [80, 3128, 3129, 3130].map(|port| internet.web_server(port));
            let at = |port: u16| format!("http://{}:{port}", internet::PUBLIC);
            workspace.world.set("http_proxy", at(3128));
            workspace.world.set("HTTP_PROXY", at(3129));
            workspace.as_person(
                "git clone -q . new; git -C new remote set-url origin http://site.test/a.git",
            );
            let command = format!("cd new; {}; git switch -q made", made("forged"));
            let mut expected = [0; 4];
            for (setting, taken) in [
                (format!("http.http://other.test.proxy {}", at(3130)), 1),
                (format!("http.proxy {}", at(3130)), 3),
                ("http.http://site.test/.proxy ''".into(), 0),
            ] {
                workspace.as_person(&format!("git config --global {setting}"));
                for network in ["ask", "any"] {
                    workspace.configure(&format!(
                        "profiles: {{workspace: {{NETWORK: {network}, ALLOWED_DOMAINS: [site.test]}}}}"
                    ));
                    asked(&workspace.server(), &command, "deny");
                    expected[taken] += 1;
                    let counts = servers.each_ref().map(|it| it.requests().len());
                    assert_eq!(counts, expected, "{setting}, {network}");
                }
            }
            workspace.configure("");
            asked(&workspace.server(), &command, "deny");
            assert_eq!(servers.each_ref().map(|it| it.requests().len()), expected);
        });
    });
}
