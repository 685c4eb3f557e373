//! What a model is told before it sees any tool.

use crate::config::{Config, Profile};

pub(super) fn instructions(config: &Config) -> String {
    let profiles: Vec<_> = config
        .profiles
        .iter()
        .map(|profile| describe(profile, config))
        .collect();
    format!(
        "Real terminals, which a person can watch. Use exec_once for a self-contained command; start_session and run_command \
         when state matters or the work is long; send_input and read_screen for interactive programs. Calls wait for you, up \
         to {} s: never sleep or poll, use wait_s, wait_for or wait_any. Long output comes as head and tail, and read_output \
         pages or greps the rest. A non-zero exit is a result, not an error. After `confirm_pending`, repeat the same call. \
         After `denied` or `declined`, do not rephrase the command to get round it.\nProfiles (argument `profile`):\n{}",
        config.max_wait.as_secs_f64(),
        profiles.join("\n")
    )
}

fn describe(profile: &Profile, config: &Config) -> String {
    const LISTED_ENTRIES: usize = 60;
    let default = if profile.name == config.default_profile {
        " (default)"
    } else {
        ""
    };
    let paths: Vec<_> = profile
        .allowed_paths
        .iter()
        .map(|path| path.to_string_lossy())
        .collect();
    let rule = match (profile.writes, profile.confirm) {
        (true, true) => "asks the person about anything beyond the allow list".into(),
        (true, false) => "runs anything but the deny list, without asking".into(),
        (false, _) => {
            let more = if profile.allow.len() > LISTED_ENTRIES {
                ", …"
            } else {
                ""
            };
            format!(
                "never asks, and runs only: cd, {}{more}",
                profile.allow[..profile.allow.len().min(LISTED_ENTRIES)].join(", ")
            )
        }
    };
    format!(
        "- {}{default}: paths {}; {rule}",
        profile.name,
        paths.join(", ")
    )
}
