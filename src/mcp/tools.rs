//! The tools as a model sees them. Names, descriptions and input schemas must fit in 8 KB.

use crate::config::{Config, Profile};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Type {
    String,
    Number,
    Integer,
    Boolean,
    Strings,
    StringMap,
}

#[derive(Clone, Copy)]
pub(super) struct Parameter {
    pub(super) name: &'static str,
    pub(super) kind: Type,
    pub(super) is_required: bool,
    pub(super) description: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Reads,
    /// Changes only what this server shows or drives.
    Arranges,
    Runs,
}

pub(super) struct Tool {
    pub(super) name: &'static str,
    pub(super) description: &'static str,
    pub(super) parameters: &'static [Parameter],
    pub(super) effect: Effect,
    /// The result's fields, in groups: see `schema::field`.
    pub(super) result: &'static [&'static str],
}

const fn optional(name: &'static str, kind: Type, description: &'static str) -> Parameter {
    Parameter {
        name,
        kind,
        is_required: false,
        description,
    }
}

const fn required(name: &'static str, kind: Type, description: &'static str) -> Parameter {
    Parameter {
        is_required: true,
        ..optional(name, kind, description)
    }
}

const SESSION: Parameter = required("session_id", Type::String, "Id or name");
const COMMAND: Parameter = required("command", Type::String, "Shell text; may be several lines");
const HOST: Parameter = optional(
    "host",
    Type::String,
    "ssh alias or user@name[:port]; default: this machine",
);
const CWD: Parameter = optional("cwd", Type::String, "Working folder");
const ENV: Parameter = optional("env", Type::StringMap, "Extra variables");
const PROFILE: Parameter = optional(
    "profile",
    Type::String,
    "Policy profile; see the server's instructions",
);
const WAIT_FOR: Parameter = optional(
    "wait_for",
    Type::String,
    "Return once a line matches this regex",
);
const WAIT_S: Parameter = optional(
    "wait_s",
    Type::Number,
    "Longest wait; the command goes on after it",
);
const MAX_BYTES: Parameter = optional("max_bytes", Type::Integer, "Reply size; default 16384");

const OUTPUT: &str = "stdout status exit_code cursor start_cursor more remaining_bytes omitted_bytes dropped_bytes matched? timeout_in_s? note?";
const SHOWN: &str = "ok session_id wezterm_pane_id";

pub(super) const TOOLS: &[Tool] = &[
    Tool {
        name: "exec_once",
        description: "Run one command in a fresh bash, with no terminal and no state kept. Returns stdout, stderr and exit_code. \
            The first choice for a quick, self-contained command. If status is `running`, go on with read_output or wait_any on its session_id.",
        parameters: &[
            COMMAND,
            HOST,
            optional(
                "timeout_s",
                Type::Number,
                "Stop the command after this; default: the profile's; 0: never",
            ),
            CWD,
            PROFILE,
            ENV,
            optional("stdin", Type::String, "Standard input"),
            WAIT_S,
            MAX_BYTES,
        ],
        effect: Effect::Runs,
        result: &[OUTPUT, "stderr session_id wezterm_pane_id confined"],
    },
    Tool {
        name: "start_session",
        description: "Start a persistent shell in a real terminal that the person can watch. It keeps its folder, variables and jobs, and outlives this server. \
            Use it for long builds, servers and interactive programs, then call run_command.",
        parameters: &[
            HOST,
            CWD,
            ENV,
            PROFILE,
            optional("name", Type::String, "Usable in place of session_id"),
        ],
        effect: Effect::Arranges,
        result: &["session_id wezterm_pane_id backend profile confined status? note?"],
    },
    Tool {
        name: "run_command",
        description: "Run a command in a session and wait for it. Returns just its output, exit_code and cwd. \
            Status `running`: go on with read_output and wait_s. Status `waiting_input`: answer with send_input.",
        parameters: &[
            SESSION,
            COMMAND,
            optional(
                "timeout_s",
                Type::Number,
                "Stop the command after this; default: never",
            ),
            WAIT_FOR,
            WAIT_S,
            MAX_BYTES,
        ],
        effect: Effect::Runs,
        result: &[OUTPUT, "cwd?"],
    },
    Tool {
        name: "send_input",
        description: "Type into a session: answer a prompt, drive a REPL or editor, or press C-c. \
            With wait_s or wait_for it also returns what the program prints, as soon as that wants more input. For shell commands prefer run_command.",
        parameters: &[
            SESSION,
            optional("data", Type::String, "Text; a newline is Enter"),
            optional(
                "keys",
                Type::Strings,
                "Pressed after data: Enter, C-c, C-d, Escape, Tab, Up, F5, M-x",
            ),
            WAIT_FOR,
            WAIT_S,
            MAX_BYTES,
        ],
        effect: Effect::Runs,
        result: &["ok", "?", OUTPUT],
    },
    Tool {
        name: "read_output",
        description: "Read a session's or job's output not yet returned; `more` says there is more. \
            With wait_s or wait_for it waits for the command to end or a match, so never poll. Also pages and searches all earlier output.",
        parameters: &[
            SESSION,
            MAX_BYTES,
            optional(
                "cursor",
                Type::Integer,
                "Read from here instead: 0, or a cursor or start_cursor from a result",
            ),
            optional("tail", Type::Boolean, "Skip to the newest output"),
            optional(
                "grep",
                Type::String,
                "Return only lines matching this regex, from the whole log",
            ),
            optional("context", Type::Integer, "Lines around each grep match"),
            optional("stream", Type::String, "For a job: stdout or stderr"),
            WAIT_FOR,
            WAIT_S,
        ],
        effect: Effect::Reads,
        result: &[OUTPUT, "stderr?"],
    },
    Tool {
        name: "read_screen",
        description: "Return a session's screen as a person sees it. For full-screen programs such as vi, top or less.",
        parameters: &[SESSION],
        effect: Effect::Reads,
        result: &["screen rows cols cursor_row cursor_col status note?"],
    },
    Tool {
        name: "wait_any",
        description: "Wait until any of several sessions or jobs finishes, wants input or prints a match. Returns those that did, without their output; none if time ran out.",
        parameters: &[
            required("session_ids", Type::Strings, "Ids or names"),
            WAIT_FOR,
            WAIT_S,
        ],
        effect: Effect::Reads,
        result: &["sessions:woken"],
    },
    Tool {
        name: "check_command",
        description: "Ask whether a command would be allowed, confirmed or denied, and why. Runs nothing and asks nobody.",
        parameters: &[COMMAND, PROFILE, CWD, HOST],
        effect: Effect::Reads,
        result: &["verdict reason rule"],
    },
    Tool {
        name: "list_sessions",
        description: "List sessions and running jobs, with status, folder and command.",
        parameters: &[
            optional(
                "include_ended",
                Type::Boolean,
                "Also ended ones, whose output is still readable",
            ),
            optional(
                "include_panes",
                Type::Boolean,
                "Also the person's own WezTerm panes, for attach_session",
            ),
        ],
        effect: Effect::Reads,
        result: &["sessions panes? note?"],
    },
    Tool {
        name: "kill_session",
        description: "End a session or job and every process it started. To stop only the current command, send C-c.",
        parameters: &[SESSION],
        effect: Effect::Runs,
        result: &["ok"],
    },
    Tool {
        name: "focus_ui",
        description: "Show a session to the person in WezTerm, for instance so they can type a password. Opens a pane if it has none.",
        parameters: &[SESSION],
        effect: Effect::Arranges,
        result: &[SHOWN],
    },
    Tool {
        name: "attach_session",
        description: "Take over a session that another server drives (session_id), or ask the person to let you read a pane they opened (wezterm_pane_id).",
        parameters: &[
            Parameter {
                is_required: false,
                ..SESSION
            },
            optional(
                "wezterm_pane_id",
                Type::Integer,
                "From list_sessions with include_panes",
            ),
            optional("profile", Type::String, "Policy profile for that pane"),
        ],
        effect: Effect::Arranges,
        result: &[SHOWN],
    },
    Tool {
        name: "resume_last",
        description: "Get back the live session used last, for instance after a restart.",
        parameters: &[],
        effect: Effect::Arranges,
        result: &[SHOWN],
    },
];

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
