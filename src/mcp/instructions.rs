//! What a model is told before it sees any tool.

use crate::config::{Config, Profile};

pub(super) fn instructions(config: &Config) -> String {
    let profiles: Vec<_> = config
        .profiles
        .iter()
        .map(|profile| describe(profile, config))
        .collect();
    let purposes: Vec<_> = config
        .profiles
        .iter()
        .map(|profile| purpose(profile, config))
        .collect();
    format!(
        "Choose `profile`: {}.\nReal terminals, which a person can watch. Run commands here, not in another shell tool, where undo sees nothing. Use exec_once for a self-contained command; start_session and run_command \
         when state matters or the work is long; send_input with wait_s for interactive programs. Calls wait for you, up \
         to {} s: never sleep or poll, use wait_s, wait_for or wait_any. Long output comes as head and tail, and read_output \
         pages or greps the rest. A non-zero exit is a result, not an error. After `confirm_pending`, repeat the same call. \
         After `denied` or `declined`, do not rephrase the command to get round it. At a wall, send what the result's note names. \
         A result's `changes` says what the command did to the project; read_changes shows it, and undo takes it back.\nProfiles:\n{}",
        purposes.join("; "),
        config.max_wait.as_secs_f64(),
        profiles.join("\n")
    )
}

/// Some clients show a model only the start of the instructions, so this comes first.
fn purpose(profile: &Profile, config: &Config) -> String {
    let purpose = match (profile.writes, profile.confirm) {
        (false, _) => "to read files and inspect the system",
        _ if profile.is_workspace => "to edit, build, test and push in a project (sandboxed)",
        (true, true) => "for other changes (asks the person)",
        (true, false) => "to change things unasked",
    };
    format!("{} {purpose}", label(profile, config))
}

fn label(profile: &Profile, config: &Config) -> String {
    let is_default = profile.name == config.default_profile;
    format!(
        "{}{}",
        profile.name,
        if is_default { " (default)" } else { "" }
    )
}

/// A long list is given by its best-known programs.
fn allowed(profile: &Profile) -> String {
    const LISTED_ENTRIES: usize = 60;
    const EXAMPLES: &str =
        "git rg grep find cat sed awk jq ps ss df systemctl journalctl curl xargs";
    if profile.allow.len() <= LISTED_ENTRIES {
        return format!("cd, {}", profile.allow.join(", "));
    }
    let programs: Vec<_> = profile
        .allow
        .iter()
        .filter_map(|entry| entry.split(' ').next())
        .collect();
    let examples: Vec<_> = EXAMPLES
        .split(' ')
        .filter(|name| programs.contains(name))
        .chain(["cd"])
        .collect();
    format!(
        "the reading forms of {} and more (check_command tells)",
        examples.join(", ")
    )
}

fn describe(profile: &Profile, config: &Config) -> String {
    let project = profile
        .is_workspace
        .then(|| "the project around `cwd`".into());
    let paths = profile
        .allowed_paths
        .iter()
        .map(|path| path.to_string_lossy());
    let more = (!profile.read_paths.is_empty() && !profile.writes).then(|| {
        if profile.follows_project() {
            "your project and toolchains"
        } else {
            "and its READ_PATHS"
        }
        .into()
    });
    let paths: Vec<_> = project.into_iter().chain(paths).chain(more).collect();
    let rule = match (profile.writes, profile.confirm) {
        (true, true) => "asks the person about anything beyond the allow list".into(),
        (true, false) if profile.is_workspace => {
            "runs anything but the deny list; the person is asked once for each project".into()
        }
        (true, false) => "runs anything but the deny list, without asking".into(),
        (false, _) => format!("runs only: {}", allowed(profile)),
    };
    format!(
        "- {}: paths {}; {rule}",
        label(profile, config),
        paths.join(", ")
    )
}
