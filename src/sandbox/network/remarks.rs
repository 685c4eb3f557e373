//! What a command's note says about failures that are no refusals, and that it could not explain itself.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::holders;
use crate::sandbox::lookups::Lookups;
use crate::sys::sockets::{Transport, on_port};

const MAX_KEPT: usize = 16;
const MAX_SHOWN: usize = 4;
const TAKEN: [&str; 2] = ["already in use", "EADDRINUSE"];

#[derive(PartialEq)]
enum Remark {
    /// A command wanted the port of the socket with this cookie.
    Taken {
        transport: Transport,
        port: u16,
        cookie: u64,
    },
    Text(String),
}

#[derive(Default)]
pub(super) struct Remarks(Mutex<Vec<Remark>>);

impl Remarks {
    fn lock(&self) -> MutexGuard<'_, Vec<Remark>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn push(&self, remark: Remark) {
        let mut all = self.lock();
        if all.len() < MAX_KEPT && !all.contains(&remark) {
            all.push(remark);
        }
    }

    pub(super) fn add(&self, text: String) {
        self.push(Remark::Text(text));
    }

    /// The holder is searched for only if the command goes on to fail.
    pub(super) fn note_bind(&self, transport: Transport, port: u16) {
        for socket in on_port(transport, port).unwrap_or_default() {
            self.push(Remark::Taken {
                transport,
                port,
                cookie: socket.cookie,
            });
        }
    }

    pub(super) fn clear(&self) {
        self.lock().clear();
    }

    pub(super) fn take(
        &self,
        command: &str,
        has_failed: bool,
        output: &str,
        lookups: &dyn Lookups,
    ) -> Option<String> {
        let kept = std::mem::take(&mut *self.lock());
        let explain = |remark| match remark {
            Remark::Text(text) => has_failed.then_some(text),
            Remark::Taken {
                transport,
                port,
                cookie,
            } => {
                // A program that finds another port by itself needs no advice.
                (has_failed || TAKEN.iter().any(|sign| output.contains(sign))).then_some(())?;
                let sockets = on_port(transport, port).ok()?;
                let socket = sockets.iter().find(|socket| socket.cookie == cookie)?;
                Some(holders::describe(socket, lookups).text)
            }
        };
        let mut shown = Vec::new();
        let unseen = holders::hidden_from(command, lookups);
        let preface = if unseen.is_empty() {
            ""
        } else {
            "a confined command cannot see which process outside its own session holds a port: "
        };
        for text in unseen
            .into_iter()
            .chain(kept.into_iter().filter_map(explain))
        {
            if shown.len() < MAX_SHOWN && !shown.contains(&text) {
                shown.push(text);
            }
        }
        (!shown.is_empty()).then(|| format!("{preface}{}", shown.join("; ")))
    }
}
