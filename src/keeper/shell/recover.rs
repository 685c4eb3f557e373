//! What is done when the shell has lost its hooks: mend that, or say so.

use rustix::process::Signal;

use super::process::RcFiles;
use super::prompt::Stage;
use super::state::Session;
use crate::policy;
use crate::sys::processes;
use crate::text::inert;

impl Session {
    /// Called when something waits for input. If that is a shell without hooks, this mends it and
    /// returns true.
    pub(super) fn recover(&mut self) -> bool {
        if self.shell.is_remote() || self.echo_filter.is_some() || self.terminal.line_mode().0 {
            return false;
        }
        let ours_in_front = self.terminal.foreground_group() == Some(self.shell.pid);
        if ours_in_front && self.shell.adopt_replacement() {
            if self.protocol.stage() == Stage::Running {
                self.note("the shell replaced itself, so there is no exit code; the session goes on in the new shell");
                self.close_run(None, None);
            }
            self.type_hidden(&self.shell.load_hooks());
            return true;
        }
        let Some(name) = self.status.foreground.clone() else {
            return false;
        };
        let is_ours = ours_in_front && self.shell.replacement().is_none();
        if self.protocol.stage() == Stage::Starting
            && !is_ours
            && (policy::is_shell(&name) || name.starts_with("tmux"))
        {
            return self.restart_without_rc(&format!("started {}", inert(&name)));
        }
        // A line editor turns bracketed paste on, and a plain `read` does not.
        if is_ours
            && name == self.shell.spec.about.shell.program()
            && self.terminal.emulator.brackets_pastes()
        {
            self.note("the shell's line editor is reading. If nothing was asked, the shell has lost its hooks: use a new session");
        }
        false
    }

    /// Returns whether there were rc files to do without.
    fn restart_without_rc(&mut self, what_it_did: &str) -> bool {
        if self.shell.rc_files != RcFiles::Read {
            return false;
        }
        self.terminal.print(&format!(
            "\nmcp-wezterm: an rc file {what_it_did}, so this session runs without rc files. Have it skip that when MCP_WEZTERM_SESSION is set.\n"
        ));
        (self.saw_output, self.shell.rc_files) = (true, RcFiles::Restarting);
        processes::signal(&processes::family(vec![self.shell.pid]), Signal::HUP);
        // bash can note a hang-up and still go on to wait for a key.
        processes::signal(&[self.shell.pid], Signal::KILL);
        true
    }

    /// Without its hooks a shell would run input unjudged, so it is not kept.
    pub(super) fn on_hooks_lost(&mut self, what_it_did: &str) {
        let is_starting = self.protocol.stage() == Stage::Starting && !self.shell.is_remote();
        if self.shell.rc_files == RcFiles::Restarting
            || (is_starting && self.restart_without_rc(what_it_did))
        {
            return;
        }
        let notice = format!(
            "the session was hung up, because a command or rc file {what_it_did}. Start a new one"
        );
        self.terminal.print(&format!("\nmcp-wezterm: {notice}\n"));
        self.note(notice);
        self.hang_up();
    }
}
