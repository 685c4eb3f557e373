//! One trapped system call: its arguments, and its caller's memory and descriptors.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs;
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdGetfdFlags, pidfd_getfd};

use super::held_sockets::{HeldSockets, can_copy_descriptors};
use super::listener::{Listener, checked};
use super::process;
use crate::sys::syscall::Syscall;

/// Most paths are shorter, and are read in one step. It divides every page size.
const PATH_STEP: u64 = 512;

/// Not an answer: the person has to be asked, which only a call that may block can wait for.
pub(super) const HAS_TO_ASK: Errno = Errno::NOKEY;

/// Not an error: with this, work that may block lets the kernel carry the call out.
pub(super) const PROCEED: Errno = Errno::KEYEXPIRED;

/// Not an answer: what was found at the call's paths may have changed, so it is checked anew.
pub(super) const LOOK_AGAIN: Errno = Errno::KEYREVOKED;

/// What becomes of a call that does not fail.
pub(super) enum Reply {
    /// The kernel carries it out. It reads memory and descriptors afresh, and another thread of the
    /// caller may have changed them since they were judged.
    Proceed,
    /// The keeper has carried it out.
    Done(i64),
    /// The rest may block, so it gets a thread of its own.
    Later(Work),
}

pub(super) type Work = Box<dyn FnOnce(&Call) -> Result<i64> + Send>;

/// The processes that share one filter: a command, and all that it starts.
pub(super) struct Callers {
    listener: Listener,
    /// Set for good once two processes have shared a descriptor table.
    share_descriptors: AtomicBool,
    pub(super) sockets: HeldSockets,
}

impl Callers {
    pub(super) fn new(listener: OwnedFd) -> Arc<Self> {
        Arc::new(Self {
            listener: Listener::new(listener),
            share_descriptors: AtomicBool::new(false),
            sockets: HeldSockets::default(),
        })
    }

    pub(super) fn note_shared_descriptors(&self) {
        self.share_descriptors.store(true, Ordering::SeqCst);
    }
}

#[derive(Clone)]
pub(super) struct Call {
    pub(super) callers: Arc<Callers>,
    id: u64,
    pub(super) thread: Pid,
    pub(super) number: libc::c_long,
    pub(super) arguments: [u64; 6],
    /// It is answered on a thread of its own.
    pub(super) may_block: bool,
}

impl Call {
    pub(super) fn next(callers: &Arc<Callers>) -> Option<Self> {
        let call = callers.listener.next()?;
        Some(Self {
            callers: callers.clone(),
            id: call.id,
            thread: process::pid(call.pid.cast_signed())?,
            number: call.data.nr.into(),
            arguments: call.data.args,
            may_block: false,
        })
    }

    pub(super) fn syscall(&self) -> Syscall {
        Syscall {
            thread: self.thread,
            number: self.number,
        }
    }

    pub(super) fn int(&self, index: usize) -> i32 {
        self.arguments[index] as i32
    }

    pub(super) fn answer(&self, outcome: Option<Result<i64>>) {
        let outcome = outcome.filter(|outcome| *outcome != Err(PROCEED));
        if matches!(self.number, libc::SYS_connect | libc::SYS_listen)
            && matches!(outcome, None | Some(Ok(_) | Err(Errno::INPROGRESS)))
            && !can_copy_descriptors()
            && let Ok(socket) = self.look(self.int(0))
        {
            self.callers.sockets.release(&socket);
        }
        self.callers.listener.answer(self.id, outcome);
    }

    /// While the caller waits, its id has not gone to another process.
    pub(super) fn still_waits(&self) -> Result<()> {
        self.callers
            .listener
            .is_waiting(self.id)
            .then_some(())
            .ok_or(Errno::SRCH)
    }

    /// Appends `length` bytes of the caller's memory to `bytes`.
    pub(super) fn read_onto(&self, bytes: &mut Vec<u8>, address: u64, length: usize) -> Result<()> {
        let start = bytes.len();
        bytes.resize(start + length, 0);
        self.copy(libc::SYS_process_vm_readv, &mut bytes[start..], address)
    }

    pub(super) fn read(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_onto(&mut bytes, address, length).map(|()| bytes)
    }

    /// A structure of 64-bit fields.
    pub(super) fn read_words(&self, address: u64, count: usize) -> Result<Vec<u64>> {
        let bytes = self.read(address, count * 8)?;
        let words = bytes.as_chunks().0.iter();
        Ok(words.map(|word| u64::from_ne_bytes(*word)).collect())
    }

    pub(super) fn read_path(&self, address: u64) -> Result<Vec<u8>> {
        let mut path = Vec::new();
        while path.len() < libc::PATH_MAX as usize {
            let at = address.wrapping_add(path.len() as u64);
            self.read_onto(&mut path, at, (PATH_STEP - at % PATH_STEP) as usize)?;
            if let Some(end) = memchr::memchr(0, &path) {
                path.truncate(end);
                return Ok(path);
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    pub(super) fn write(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        self.still_waits()?;
        self.copy(libc::SYS_process_vm_writev, bytes, address)
    }

    fn copy(&self, direction: libc::c_long, bytes: &mut [u8], address: u64) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let iov_len = bytes.len();
        let [here, there] = [bytes.as_mut_ptr().cast(), address as *mut _]
            .map(|iov_base| libc::iovec { iov_base, iov_len });
        let (thread, one, none) = (self.thread.as_raw_pid(), 1_usize, 0_usize);
        // SAFETY: of this process's memory, the call touches `bytes` only.
        let copied = checked(unsafe {
            libc::syscall(
                direction,
                thread,
                &raw const here,
                one,
                &raw const there,
                one,
                none,
            )
        })?;
        (copied as usize == iov_len)
            .then_some(())
            .ok_or(Errno::FAULT)
    }

    /// Whether nothing can change the caller's descriptors while it waits. Ask this before looking
    /// at one: another thread could replace it and then exit.
    pub(super) fn is_alone(&self) -> bool {
        // A folder has two links, and one for each folder in it.
        let threads = fs::stat(format!("/proc/{}/task", self.thread.as_raw_pid()));
        threads.is_ok_and(|threads| threads.st_nlink == 3)
            && !self.callers.share_descriptors.load(Ordering::SeqCst)
    }

    /// Names the file behind one of the caller's descriptors. It may not be open for reading or writing.
    pub(super) fn look(&self, descriptor: i32) -> Result<OwnedFd> {
        match process::follow(self.thread, &format!("fd/{descriptor}")) {
            Err(Errno::NOENT) => Err(Errno::BADF),
            // That folder is closed once a process has made itself undumpable.
            Err(_) if can_copy_descriptors() => self.take(descriptor),
            outcome => outcome,
        }
    }

    /// A field of what the kernel says about one of the caller's descriptors.
    pub(super) fn describe(&self, descriptor: i32, field: &str) -> Option<i32> {
        let about = format!("/proc/{}/fdinfo/{descriptor}", self.thread.as_raw_pid());
        let about = std::fs::read_to_string(about).ok()?;
        let value = about
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value?.trim().parse().ok()
    }

    /// The open file behind one of the caller's descriptors.
    pub(super) fn take(&self, descriptor: i32) -> Result<OwnedFd> {
        if descriptor < 0 {
            return Err(Errno::BADF);
        }
        if !can_copy_descriptors() {
            let file = self.look(descriptor)?;
            self.still_waits()?;
            return self.callers.sockets.get(&file);
        }
        let caller = process::handle(self.thread)?;
        self.still_waits()?;
        pidfd_getfd(caller, descriptor, PidfdGetfdFlags::empty())
    }

    pub(super) fn give(&self, file: BorrowedFd<'_>, flags: i32) -> Result<i64> {
        self.callers.listener.give(self.id, file, flags, None)
    }

    /// It replaces what the caller has under that number.
    pub(super) fn give_as(&self, file: BorrowedFd<'_>, flags: i32, number: i32) -> Result<i64> {
        self.callers
            .listener
            .give(self.id, file, flags, Some(number))
    }
}
