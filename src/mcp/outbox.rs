//! Lines that wait to be written to the client. The answers to a batch go as one.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use rmcp::model::RequestId;
use tokio::sync::mpsc;

use crate::actors::delivery::{Delivery, Share};

/// What a line takes beyond its text.
const LINE_OVERHEAD_BYTES: usize = 256;

pub(super) type Queued = (Vec<u8>, Share);

#[derive(Clone)]
pub(super) struct Outbox {
    /// Its size is bounded by `Delivery`, through the share that each result holds.
    lines: mpsc::UnboundedSender<Queued>,
    delivery: Delivery,
    batches: Arc<Mutex<Vec<Batch>>>,
}

struct Batch {
    open: Vec<RequestId>,
    /// These answers do not count towards the memory limit: a batch that waited for its own answers to be read
    /// would never end.
    answers: Vec<Vec<u8>>,
}

impl Outbox {
    pub(super) fn new(delivery: Delivery) -> (Self, mpsc::UnboundedReceiver<Queued>) {
        let (lines, queue) = mpsc::unbounded_channel();
        let batches = Arc::default();
        (
            Self {
                lines,
                delivery,
                batches,
            },
            queue,
        )
    }

    pub(super) fn send(&self, mut line: Vec<u8>) -> io::Result<()> {
        line.push(b'\n');
        line.shrink_to_fit();
        let share = self.delivery.hold(line.len() + LINE_OVERHEAD_BYTES);
        let sent = self.lines.send((line, share));
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// `answers` are those that are known already.
    pub(super) fn begin_batch(
        &self,
        open: Vec<RequestId>,
        answers: Vec<Vec<u8>>,
    ) -> io::Result<()> {
        self.change_batches(|batches| batches.push(Batch { open, answers }))
    }

    /// A cancelled request has no `answer`.
    pub(super) fn settle(&self, id: &RequestId, mut answer: Option<Vec<u8>>) -> io::Result<()> {
        self.change_batches(|batches| {
            if let Some(batch) = batches.iter_mut().find(|batch| batch.open.contains(id)) {
                batch.open.retain(|other| other != id);
                batch.answers.extend(answer.take());
            }
        })?;
        answer.map_or(Ok(()), |line| self.send(line))
    }

    /// Sends those that are then complete.
    fn change_batches(&self, change: impl FnOnce(&mut Vec<Batch>)) -> io::Result<()> {
        let mut batches = self.batches.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut batches);
        let complete = batches.extract_if(.., |batch| batch.open.is_empty());
        complete
            .filter(|batch| !batch.answers.is_empty())
            .try_for_each(|batch| self.send([b"[", &batch.answers.join(&b',')[..], b"]"].concat()))
    }
}
