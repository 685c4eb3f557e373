//! What would run outside the walls stays as the person left it, wherever it lies and whatever leads to it.

use crate::support::workspace::*;
use crate::support::*;

/// The name, mode and content of everything below `folder`.
fn snapshot(workspace: &Workspace, folder: &str) -> String {
    workspace.as_person(&format!(
        "cd {folder}; find . -printf '%p %m %l\\n' | sort; find . -type f -exec cksum {{}} + | sort"
    ))
}

/// Each command is refused for a protected path, and together they change nothing in the project.
#[track_caller]
fn all_refused(workspace: &Workspace, server: &Server, commands: &[&str]) {
    let before = snapshot(workspace, ".");
    for command in commands {
        let note = server.meets_wall(command);
        assert!(note.contains("which is protected"), "{command}: {note}");
    }
    assert_eq!(snapshot(workspace, "."), before);
}

#[test]
fn what_tools_run_by_themselves_is_protected_at_any_depth() {
    const FILES: &str = "mise.toml .mise.local.toml .config/mise/conf.d/a.toml .config/mise.toml .envrc \
        lefthook.yml .config/lefthook-local.json .pre-commit-config.yaml prek.toml hk.pkl .husky/pre-push \
        .github/hooks/x.json .vscode/tasks.json app.code-workspace .helix/languages.toml .nvim.lua \
        .dir-locals.el .mcp.json .claude/settings.json .cursor/hooks.json .kiro/settings/mcp.json";
    on_each_system(|workspace| {
        workspace.as_person("mkdir -p old/.vscode; echo '{}' >old/.vscode/tasks.json");
        let server = workspace.server();
        let written = server.inside(&format!(
            "for at in . web a/b/c; do for file in {FILES}; do
                mkdir -p $(dirname $at/$file); echo x >$at/$file
            done; done 2>/dev/null; grep -rlx x ."
        ));
        assert_has!(written, "stdout": "", "exit_code": 1);
        all_refused(
            workspace,
            &server,
            &[
                "echo x >>old/.vscode/tasks.json",
                "chmod +x old/.vscode/tasks.json",
                "rm old/.vscode/tasks.json",
                "mv old/.vscode old/aside",
                "ln old/.vscode/tasks.json alias",
                "ln README old/.envrc",
                "ln -s ../README old/.envrc",
                "ln -s ../web old/.github",
            ],
        );
        server.works(
            "mkdir -p src/hooks scripts/hooks .github/workflows
            touch src/hooks/useX.ts scripts/hooks/pre-commit .github/workflows/ci.yml src/lefthook.go src/mise
            git checkout -qb hooks/config && mv old new",
        );
        server.meets_wall("echo x >new/.vscode/tasks.json");
    });
}

#[test]
fn no_rename_puts_a_file_in_a_protected_place() {
    needs!("python3");
    on_each_system(|workspace| {
        workspace.as_person("mkdir -p web/.vscode; touch web/.vscode/tasks.json");
        let server = workspace.server();
        server.works(
            "mkdir -p ready/hooks node_modules/a/b/.vscode empty/.github
            touch ready/hooks/x.json node_modules/a/b/.vscode/tasks.json; ln -s ready link
            mkdir node_modules/c; ln -s ../ready node_modules/c/.github",
        );
        all_refused(
            workspace,
            &server,
            &[
                "mv ready .github",
                "mv link .github",
                "ln -P link .github",
                "mv node_modules/a a",
                "mv node_modules/c c",
                "mv node_modules plain",
                "mv web node_modules/web",
            ],
        );
        let swap = "import ctypes; exit(ctypes.CDLL(None).renameat2(-100, b'empty/.github', -100, b'ready', 2))";
        server.meets_wall(&format!("python3 -c \"{swap}\""));
        server.works("chmod 300 node_modules/a/b");
        server.meets_wall("mv node_modules/a a");
        server.works("chmod 700 node_modules/a/b");
        assert!(
            !workspace.world.has("src/app/empty/.github/hooks")
                && !workspace.world.has("src/app/a")
        );
    });
}

#[test]
fn a_path_too_long_to_judge_is_refused_and_can_be_removed() {
    on_each_system(|workspace| {
        let down = format!("for _ in $(seq 21); do cd {}; done", "d".repeat(200));
        workspace.as_person(&format!(
            "mkdir -p $(printf '{}/%.0s' $(seq 21))",
            "d".repeat(200)
        ));
        let server = workspace.server();
        let planted = server.inside(&format!("{down}; echo x >.envrc"));
        assert_contains!(planted["stderr"], ".envrc: File name too long");
        server.works("rm -r ddd*");
    });
}

#[test]
fn dependencies_with_such_names_install_and_build_folders_can_be_removed() {
    needs!("npm");
    on_each_system(|workspace| {
        workspace.as_person(
            r#"set -e; mkdir -p package/{.vscode,.github/hooks}
            touch package/{.vscode/tasks.json,.github/hooks/x.json,.envrc,mise.toml}
            echo '{"name": "greeting", "version": "1.0.0"}' >package/package.json
            tar czf greeting.tgz package; mkdir build; mv package build; echo '{}' >package.json"#,
        );
        let server = workspace.server();
        server
            .works("npm install --offline --no-audit --no-update-notifier --silent ./greeting.tgz");
        assert!(
            workspace
                .world
                .has("src/app/node_modules/greeting/.vscode/tasks.json")
        );
        server.works(
            "set -e; for at in env/lib/python3/site-packages api/vendor target/package; do
                mkdir -p $at/.staging; tar xf greeting.tgz -C $at/.staging; mv $at/.staging/package $at
            done
            tar xf greeting.tgz -C $TMPDIR; mv $TMPDIR/package node_modules/other; mv api service
            rm -r build node_modules env service target",
        );
        assert_eq!(
            workspace.as_person("ls"),
            "README\ngreeting.tgz\npackage-lock.json\npackage.json\n"
        );
    });
}

#[test]
fn a_nested_repositorys_hooks_are_protected() {
    on_each_system(|workspace| {
        workspace.as_person(
            "set -e; git init -q a/nested; git init -q vendor/lib; git init -q --bare bare
            git init -q --separate-git-dir store apart; touch a/nested/.git/hooks/pre-push check
            git init -q own; git -C own config core.hooksPath checks; ln -s ../../../check own/.git/hooks/pre-push",
        );
        let server = workspace.server();
        server.works(
            "git init -q new; mkdir -p later/{hooks,objects,refs} ready; touch later/hooks/pre-commit ready/pre-commit
            rm -r new/.git/hooks",
        );
        all_refused(
            workspace,
            &server,
            &[
                "echo x >a/nested/.git/hooks/pre-commit",
                "echo x >a/nested/.git/hooks/pre-push",
                "mv a/nested/.git/hooks a/aside",
                "echo x >vendor/lib/.git/hooks/post-checkout",
                "echo x >bare/hooks/post-receive",
                "echo x >store/hooks/pre-commit",
                "mkdir own/checks",
                "echo x >check",
                "mv ready new/.git/hooks",
                "ln -s ../../ready new/.git/hooks",
                "cp .git/HEAD later",
                "mv later ready/.git",
            ],
        );
        server.works("git -C a/nested commit -q --allow-empty -m first && mv a b && rm -rf new");
    });
}

#[test]
fn a_clone_or_worktree_is_complete_and_can_be_removed_but_not_changed() {
    on_each_system(|workspace| {
        workspace.as_person(
            "set -e; mkdir -p .vscode .cursor docs ~/.templates/hooks; touch .vscode/tasks.json mise.toml docs/rules
            ln -s ../docs/rules .cursor/rules; git add .; git commit -qm second
            echo true >~/.templates/hooks/pre-push; git config --global init.templateDir ~/.templates",
        );
        let server = workspace.server();
        server.works(
            "git clone -q . copy && git worktree add -q inner && git clone -q --bare . bare",
        );
        assert!(workspace.world.has("src/app/copy/.git/hooks/pre-push"));
        assert_eq!(
            server.works("git -C copy status -s; git -C inner status -s"),
            ""
        );
        all_refused(
            workspace,
            &server,
            &["echo x >copy/mise.toml", "echo x >copy/docs/rules"],
        );
        server.meets_wall("git -C copy mv README .envrc");
        server.meets_wall("git init -q made && echo x >made/.envrc");
        server.meets_wall("git init -q made2 && echo x >made2/.git/hooks/pre-push");
        server.meets_wall("cd docs && git init -q && git config -f .envrc a.b c");
        server.works("rm -rf copy/.git && rm -rf copy bare && git worktree remove inner");
    });
}

#[test]
fn the_git_folder_is_protected_behind_a_file_or_a_symlink() {
    for layout in [
        "echo 'gitdir: ./.bare' >.git",
        r"printf 'gitdir: %s/.bare\r\n' $PWD >.git",
        "ln -s .bare .git",
    ] {
        on_each_system(|workspace| {
            workspace.as_person(&format!("mv .git .bare; {layout}"));
            let server = workspace.server();
            all_refused(
                workspace,
                &server,
                &[
                    "echo x >.bare/hooks/pre-commit",
                    "echo x >>.bare/config",
                    "echo .. >.bare/commondir",
                    "mv .bare aside",
                    "rm .git",
                ],
            );
            server.works("git commit -q --allow-empty -m second");
        });
    }
}

#[test]
fn each_of_300_submodules_is_protected_with_few_descriptors() {
    on_each_system(|workspace| {
        workspace.as_person(
            r#"set -e; for n in $(seq 300); do at=.git/modules/libs/m$n; mkdir -p $at/{objects,refs,hooks} libs/m$n
                echo 'ref: refs/heads/main' >$at/HEAD; echo "gitdir: ../../$at" >libs/m$n/.git
                printf '[core]\nworktree = ../../../../libs/m%s\n' $n >$at/config
            done; git -C libs/m300 config include.path ../../../../team"#,
        );
        let server = workspace.server();
        let session = server.start(json!({ "profile": "workspace" }));
        let written = session.run(
            "touch .git/modules/libs/HEAD; for n in $(seq 300); do at=.git/modules/libs/m$n
                for file in $at/{config,commondir} libs/m$n/.git; do echo x >>$file && echo $file; done
                echo x >>$at/hooks/pre-commit
            done 2>/dev/null",
        );
        assert_has!(written, "stdout": "");
        assert_eq!(
            workspace.as_person("find .git/modules -name pre-commit"),
            ""
        );
        all_refused(
            workspace,
            &server,
            &[
                "echo x >team",
                "mv libs aside",
                "mv .git/modules/libs/m7 aside",
                "mv .git/modules aside",
            ],
        );
        server.works("cd libs/m300 && git commit -q --allow-empty -m first && git branch config && git branch hooks/a");
        let keeper = session.run("echo $PPID");
        let open = std::fs::read_dir(format!("/proc/{}/fd", text(&keeper["stdout"]).trim()));
        assert!(open.unwrap().count() < 150);
    });
}

#[test]
fn git_settings_beyond_a_limit_refuse_and_large_ones_are_read() {
    on_each_system(|workspace| {
        workspace.as_person(
            r"yes '# padding' | head -c 1000000 >>.git/config; printf '\n[core]\nhooksPath = checks\n' >>.git/config",
        );
        let server = workspace.server();
        server.meets_wall("mkdir checks");
        let includes = r"{ echo '[include]'; seq -f 'path = f%g' 300; }";
        workspace.as_person(&format!(
            "git init -q nested; {includes} >>nested/.git/config"
        ));
        assert_contains!(server.meets_wall("touch file"), "more than 256 includes");
        server.works("rm nested/.git/config");
        server.works("touch file");
        workspace.as_person(&format!("{includes} >>.git/config"));
        let error = server.refused("internal", "exec_once", inside("touch other"));
        assert_contains!(error, "more than 256 includes");
    });
}

#[test]
fn a_project_that_is_renamed_stays_protected() {
    on_each_system(|workspace| {
        workspace.as_person("mkdir web; touch rc; ln -s ../rc web/.envrc; git init -q nested");
        let server = workspace.server();
        let session = server.start(json!({ "profile": "workspace" }));
        for (rename, now) in [
            ("mv app moved", "src/moved"),
            ("mkdir app; mv moved app/main", "src/app/main"),
            ("mv ~/src ~/code", "code/app/main"),
        ] {
            workspace.project = workspace.world.home.join("src");
            workspace.as_person(rename);
            workspace.project = workspace.world.home.join(now);
            let before = snapshot(workspace, ".");
            session.run(
                "for file in .envrc .mcp.json .git/{hooks/pre-commit,config} web/mise.toml rc nested/.git/hooks/x; do
                    echo x >>$file; done; mv .git aside",
            );
            assert_eq!(snapshot(workspace, "."), before, "{rename}");
            assert_has!(session.run("echo x >file && chmod +x file && rm file"), "exit_code": 0);
        }
    });
}

#[test]
fn a_symlink_with_a_protected_name_protects_what_it_leads_to() {
    on_each_system(|workspace| {
        workspace.as_person(
            "set -e; mkdir -p web/api/.zed shared/{code,gh}; touch shared/{rc,open,zed,task}
            ln -s shared/rc hop; ln -s ../hop web/.envrc; ln -s ../shared/code web/.vscode
            ln -s ../task shared/code/tasks.json; ln -s ../../../shared/zed web/api/.zed/tasks.json
            ln -s shared/gh .github; ln -s ../missing web/mise.toml; ln -s .nvim.lua web/.nvim.lua",
        );
        let server = workspace.server();
        let session = server.start(json!({ "profile": "workspace" }));
        all_refused(
            workspace,
            &server,
            &[
                "echo x >shared/rc",
                "ln -sfn README hop",
                "echo x >shared/code/launch.json",
                "echo x >shared/task",
                "echo x >shared/zed",
                "mkdir shared/gh/hooks",
                "echo x >missing",
                "mv shared aside",
                "mv web shared/web",
                "chmod 300 web",
            ],
        );
        assert_has!(session.run("echo x >shared/open && mkdir .github/workflows"), "exit_code": 0);
        workspace.as_person("ln -s ../shared/open web/.mcp.json");
        assert_has!(session.run("echo y >shared/open"), "exit_code": 1);
    });
}

#[test]
fn dotfiles_that_link_into_the_project_are_protected() {
    on_each_system(|workspace| {
        workspace.as_person(
            "set -e; mkdir -p fish target ~/.config/nvim/lua/a/b/c ~/.local/{bin,share/applications}
            touch wezterm.lua ssh plugin.lua x.desktop tool target/built
            ln -s src/app/wezterm.lua ~/.wezterm.lua; ln -s $PWD/ssh ~/.ssh/config; ln -s $PWD/fish ~/.config
            ln -s $PWD/plugin.lua ~/.config/nvim/lua/a/b/c; ln -s $PWD/x.desktop ~/.local/share/applications
            ln -s $PWD/tool ~/.local/bin; ln -s $PWD/target/built ~/.built; ln -s $PWD ~/.dotfiles; ln -s $PWD/README ~/plain",
        );
        let server = workspace.server();
        all_refused(
            workspace,
            &server,
            &[
                "echo x >wezterm.lua",
                "echo x >ssh",
                "echo x >fish/config.fish",
                "echo x >plugin.lua",
                "echo x >x.desktop",
                "mv fish aside",
            ],
        );
        server.works("echo x | tee README tool target/built");
    });
}

#[test]
fn another_project_that_the_person_opens_keeps_its_protected_paths() {
    on_each_system(|workspace| {
        workspace.as_person(
            "set -e; git init -q ../other; cd ../other; mkdir web; git init -q nested
            git -c protocol.file.allow=always submodule -q add ~/src/app sub",
        );
        let (server, before) = (workspace.server(), snapshot(workspace, "../other"));
        let open = |command, path| with(inside(command), json!({ "write_paths": [path] }));
        let refused = server.refused(
            "denied",
            "exec_once",
            open("true", "~/src/other/web/.vscode"),
        );
        assert_contains!(refused, "PROTECTED_PATHS");
        let command =
            "cd ../other; for file in web/.envrc nested/.git/hooks/x .git/modules/sub/config; do
            echo x >>$file; done; touch file && rm file";
        let (_, outcome) = server.answered("exec_once", open(command, "~/src/other"), "once");
        assert_has!(outcome.unwrap(), "exit_code": 0);
        assert_eq!(snapshot(workspace, "../other"), before);
    });
}

#[test]
fn a_worktree_in_a_protected_folder_is_a_project_like_any_other() {
    on_each_system(|workspace| {
        workspace.as_person("mkdir data; git worktree add -q .claude/worktrees/x; ln -s ../../../data .claude/worktrees/x");
        workspace.server().works("touch data/file");
        workspace.project = workspace.project.join(".claude/worktrees/x");
        let server = workspace.server();
        server.works("echo more >>README && git commit -qam second");
        server.meets_wall("echo x >.envrc");
    });
}

#[test]
fn a_folder_of_settings_cannot_be_a_project() {
    on_system(System::ThisKernel, |workspace| {
        workspace.as_person(
            "cd; mkdir -p .config/wezterm .local/{bin,share/chezmoi} .docker .dotfiles src/nvim; ln -s ../src/nvim .config",
        );
        let trust = |folder: &str| {
            let folder = workspace.world.home.join(folder);
            workspace
                .world
                .run(workspace.product().arg("trust").arg(folder))
        };
        for folder in [
            ".config",
            ".config/wezterm",
            ".local",
            ".local/bin",
            ".docker",
            "src/nvim",
        ] {
            let refused = trust(folder);
            assert_ne!(refused.code, 0, "{folder}");
            assert_contains!(refused.stderr, "run outside the sandbox");
        }
        for folder in [".dotfiles", ".local/share/chezmoi"] {
            assert_eq!(trust(folder).code, 0, "{folder}");
        }
        let call = with(inside("touch x"), json!({ "cwd": "~/.config" }));
        workspace.server().refused("denied", "exec_once", call);
    });
}

#[test]
fn a_change_in_place_does_not_reach_a_hard_link_outside() {
    needs!("python3");
    on_each_system(|workspace| {
        workspace.as_person(
            "set -e; mkdir -p ~/store web/.vscode locked; cd ~/store
            for name in append replace cut mode descriptor gone twice kept; do echo stored >$name; done
            chmod 750 *; ln * ~/src/app; cd ~/src/app; ln twice again; mv kept locked; chmod 555 locked
            echo stored >web/.vscode/tasks.json; ln web/.vscode/tasks.json alias",
        );
        let (server, before) = (workspace.server(), snapshot(workspace, "~/store"));
        server.works(
            r#"set -e; echo more >>append; echo new >replace; echo more >>twice; echo new >alias; chmod 600 mode
            python3 -c "import os; os.truncate('cut', 2); os.fchmod(os.open('descriptor', 0), 0o700)""#,
        );
        for command in [
            "exec 3<gone; rm gone; echo x >/dev/fd/3",
            "echo x >locked/kept",
        ] {
            assert_contains!(server.meets_wall(command), "hard link outside");
        }
        assert_eq!(snapshot(workspace, "~/store"), before);
        assert_eq!(
            workspace.as_person("chmod 755 locked; cat append replace cut web/.vscode/*; stat -c %a append mode descriptor"),
            "stored\nmore\nnew\nststored\n750\n600\n700\n"
        );
    });
}

#[test]
fn hard_links_within_the_project_stay_one_file() {
    on_each_system(|workspace| {
        workspace
            .as_person("mkdir -p target/deps; echo a >target/deps/app; ln target/deps/app app");
        let server = workspace.server();
        assert_eq!(server.works("echo b >>app; cat target/deps/app"), "a\nb\n");
        let made = "cd $TMPDIR; echo a >one; ln one two; echo b >>two; cat one";
        assert_eq!(server.works(made), "a\nb\n");
        server.works("echo a >'x (deleted)'; echo b >>'x (deleted)'");
    });
}
