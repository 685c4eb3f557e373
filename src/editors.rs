//! Keeping an editor from hanging a job, which has no terminal to show one on.

use std::collections::BTreeMap;

/// Fails wherever it is run, and says why in each message that names the editor.
const NO_EDITOR: &str = "false a job has no terminal for an editor";
/// Programs look at these before `EDITOR`. A job does not inherit them.
pub(crate) const OVERRIDES: [&str; 8] = [
    "VISUAL",
    "GIT_EDITOR",
    "GIT_SEQUENCE_EDITOR",
    "SUDO_EDITOR",
    "SYSTEMD_EDITOR",
    "KUBE_EDITOR",
    "HGEDITOR",
    "SVN_EDITOR",
];
/// Editors that need a person, as a shell pattern. Any other that the caller names is taken for a script.
const INTERACTIVE: &str = "vi|vim|nvim|vim.basic|vim.tiny|nano|pico|emacs|micro|hx|kak|joe|mg|ed|editor|sensible-editor|emacsclient|code|codium|cursor|subl|zed|gvim|gedit|kate";

/// Completes the variables that the caller gave a job.
pub(crate) fn refuse(env: &mut BTreeMap<String, String>) {
    for name in OVERRIDES.into_iter().chain(["EDITOR"]) {
        if env.get(name).is_some_and(|editor| is_interactive(editor)) {
            env.remove(name);
        }
    }
    env.entry("EDITOR".into()).or_insert(NO_EDITOR.into());
    // git's own configuration comes before `EDITOR`, and this before that. `GIT_EDITOR` and `-c` still win.
    let setting = format!(
        r#"core.editor=for e in "$(GIT_CONFIG_PARAMETERS= git config core.editor)" "$VISUAL" "$EDITOR"; do n=${{e%% *}}; case ${{n##*/}} in ""|false|{INTERACTIVE}) ;; *) eval "$e \"\$@\""; exit; esac; done; echo "a job has no terminal for an editor: use -m, --no-edit or a session" >&2; exit 1 #"#
    );
    env.entry("GIT_CONFIG_PARAMETERS".into())
        .or_insert(format!("'{setting}'"));
}

fn is_interactive(editor: &str) -> bool {
    let program = editor.split(' ').next().unwrap_or_default();
    let name = program.rsplit('/').next().unwrap_or_default();
    INTERACTIVE.split('|').any(|known| known == name)
}
