//! What an agent has written stays an agent's, however it travels.

use crate::protected_edits::{BRANCHES, COMMIT_BLOB, asked};
use crate::support::forge::Forge;
use crate::support::internet::in_own_network;
use crate::support::workspace::*;
use crate::support::*;

/// Makes the branch `made` in a clone, out of the project's sight.
fn in_a_clone(text: &str) -> String {
    format!(
        "set -e; far=$(mktemp -d); git clone -q --no-local --bare . $far; cd $far
        blob=$(echo {text} | git hash-object -w --stdin); {COMMIT_BLOB}; git branch -f made $commit; cd - >/dev/null"
    )
}

#[test]
fn an_agents_content_is_a_question_after_each_way_into_the_repository() {
    let fetch = "git fetch -q $far made";
    let pack = "echo made | git -C $far pack-objects -q --revs";
    for way in [
        format!("{fetch}; git branch made $commit; git repack -qad"),
        format!("{fetch}; git branch made $commit; git gc -q --prune=now"),
        format!("{pack} --stdout | git index-pack --stdin"),
        format!("{pack} --stdout | git unpack-objects -q"),
        format!("{pack} $far/p; mv $far/p-*.pack .git/objects/pack; git index-pack .git/objects/pack/p-*.pack"),
        format!("{pack} $far/p; cp $far/p-* .git/objects/pack"),
        format!(
            "held=$(for id in $blob $commit; do echo .git/objects/${{id:0:2}}/${{id:2}}; done)
            mkdir -p $held; {pack} $far/p; cp $far/p-* .git/objects; mv .git/objects/p-* .git/objects/pack; rmdir $held"
        ),
        "git -C $far fast-export made | git -c fastimport.unpackLimit=0 fast-import --quiet".into(),
        "git -C $far bundle create -q b made; git fetch -q $far/b made".into(),
        "git -C $far -c receive.unpackLimit=1 push -q $PWD made".into(),
        "echo $far/objects >.git/objects/info/alternates; git branch made $commit; git repack -qad; rm .git/objects/info/alternates".into(),
        "git branch -f made; GIT_ALTERNATE_OBJECT_DIRECTORIES=$far/objects sh -c \"git branch -f made $commit; git repack -qad\"".into(),
    ] {
        on_system(System::ThisKernel, |workspace| {
            workspace.as_person(BRANCHES);
            let server = workspace.server();
            let making = in_a_clone("travelled");
            server.works(&format!("{making}; {way}; git branch -f made $commit"));
            // Now only the record of who wrote the objects is in the way.
            workspace.as_person("git branch kept made; git gc -q");
            let (question, _) = asked(&server, "git switch -q kept", "deny");
            assert_contains!(question, "+travelled");
        });
    }
}

#[test]
fn what_an_agent_has_pushed_from_a_clone_does_not_come_back_as_a_teammates() {
    needs!("sshd", "ssh", "ssh-agent");
    in_own_network(|internet| {
        on_system(System::ThisKernel, |workspace| {
            let (forge, url) = (Forge::start(internet, workspace), "git@code.test:app.git");
            workspace.as_person(BRANCHES);
            forge.host(workspace, "app.git");
            workspace.as_person(&format!("git remote add origin {url}"));
            let server = workspace.server();
            asking::works(&server, "git fetch -q", &[("Fetch from", "remember")]);
            let push = format!("{}; git -C $far push -q {url} made", in_a_clone("pushed"));
            asking::works(&server, &push, &[("made", "once")]);
            let teammates = "git switch -q made; git commit -q --allow-empty -m more; git switch -q main
                for text in older theirs; do echo $text >mise.toml; git commit -qam $text; git tag $text; done
                git push -q --tags origin main made";
            forge.as_teammate(workspace, "app.git", teammates);

            let pull = "git fetch -q --tags && git merge -q origin/main && cat mise.toml";
            assert_eq!(server.works(pull), "theirs\n");
            assert_contains!(
                asked(&server, "git switch -qd origin/made", "deny").0,
                "+pushed"
            );
            assert_eq!(
                server.works("git switch -qd older && cat mise.toml"),
                "older\n"
            );
            server.works("git switch -q main");

            // What the agent has fetched stays a teammate's on a branch of the person's, after the remote has moved on.
            workspace.as_person("git branch mine; git switch -q other");
            let later = "echo latest >mise.toml; git commit -qam latest; git push -q";
            forge.as_teammate(workspace, "app.git", later);
            let back = "git fetch -q && git switch -q mine && cat mise.toml";
            assert_eq!(server.works(back), "theirs\n");
        });
    });
}
