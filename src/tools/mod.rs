//! The tools, one to a file. Their names, descriptions and input schemas must fit in 11 KB.

mod arguments;
mod interrupted;
mod reply_limits;
mod results;
pub(crate) mod tool;

mod attach_session;
pub(crate) mod check_command;
mod exec_once;
mod focus_ui;
mod kill_session;
pub(crate) mod list_sessions;
mod read_changes;
mod read_output;
mod read_screen;
mod resume_last;
mod run_command;
mod send_input;
mod start_session;
mod undo;
mod wait_any;

use tool::Entry;

/// In the order in which a model sees them.
pub(crate) const TOOLS: &[Entry] = &[
    Entry::of::<exec_once::ExecOnce>(),
    Entry::of::<start_session::StartSession>(),
    Entry::of::<run_command::RunCommand>(),
    Entry::of::<send_input::SendInput>(),
    Entry::of::<read_output::ReadOutput>(),
    Entry::of::<read_screen::ReadScreen>(),
    Entry::of::<wait_any::WaitAny>(),
    Entry::of::<read_changes::ReadChanges>(),
    Entry::of::<undo::Undo>(),
    Entry::of::<check_command::CheckCommand>(),
    Entry::of::<list_sessions::ListSessions>(),
    Entry::of::<kill_session::KillSession>(),
    Entry::of::<focus_ui::FocusUi>(),
    Entry::of::<attach_session::AttachSession>(),
    Entry::of::<resume_last::ResumeLast>(),
];
