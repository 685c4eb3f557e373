//! What the parts of a session actor share.

use std::sync::Arc;

use super::connection::Connection;
use super::handle::{Message, Ticket};
use super::view::SessionView;
use crate::actors::address::Address;
use crate::actors::services::Services;
use crate::store::SessionFolder;

pub(super) struct Shared {
    pub(super) view: SessionView,
    pub(super) keeper: Connection,
    pub(super) folder: SessionFolder,
    /// The session actor's own address.
    pub(super) address: Address<Message>,
    pub(super) services: Arc<Services>,
    pub(super) last_ticket: Ticket,
}

impl Shared {
    pub(super) fn new_ticket(&mut self) -> Ticket {
        self.last_ticket += 1;
        self.last_ticket
    }
}
