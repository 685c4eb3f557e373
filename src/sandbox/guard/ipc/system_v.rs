//! System V segments, semaphores and queues. Their ids are passed by value, so no check here can be raced.

use libc::*;
use rustix::io::{Errno, Result};

use super::ledger::Ledger;
use crate::sandbox::guard::bpf::Action::{Allow, Trap};
use crate::sandbox::guard::bpf::{Cases, Test::OneOf};
use crate::sandbox::guard::call::{Call, Reply};
use crate::sandbox::guard::listener::checked;
use crate::sandbox::refusals::{Refusal, Refusals};

struct Kind {
    name: &'static str,
    get: c_long,
    /// The index of the flags of `get`.
    flags: usize,
    control: c_long,
    /// The index of the command of `control`.
    command: usize,
    /// The commands that only describe an object: `IPC_STAT`, `IPC_INFO`, and the kind's own three.
    queries: &'static [i32],
    uses: &'static [c_long],
}

const KINDS: [Kind; 3] = [
    Kind {
        name: "segment",
        get: SYS_shmget,
        flags: 2,
        control: SYS_shmctl,
        command: 1,
        queries: &[IPC_STAT, IPC_INFO, 13, 14, 15],
        uses: &[SYS_shmat],
    },
    Kind {
        name: "semaphore",
        get: SYS_semget,
        flags: 2,
        control: SYS_semctl,
        command: 2,
        queries: &[IPC_STAT, IPC_INFO, 18, 19, 20],
        uses: &[SYS_semop, SYS_semtimedop],
    },
    Kind {
        name: "queue",
        get: SYS_msgget,
        flags: 1,
        control: SYS_msgctl,
        command: 1,
        queries: &[IPC_STAT, IPC_INFO, 11, 12, 13],
        uses: &[SYS_msgsnd, SYS_msgrcv],
    },
];

pub(super) fn table() -> Vec<(c_long, Cases)> {
    let mut table = Vec::new();
    for kind in &KINDS {
        let is_query = vec![OneOf(kind.command as u32, kind.queries)];
        table.push((kind.control, vec![(is_query, Allow), (vec![], Trap)]));
        let others = kind.uses.iter().chain([&kind.get]);
        table.extend(others.map(|&call| (call, vec![(vec![], Trap)])));
    }
    table
}

pub(super) fn answer(ledger: &Ledger, refusals: &Refusals, call: &Call) -> Option<Result<Reply>> {
    let number = call.number;
    let is_meant =
        |kind: &&Kind| [kind.get, kind.control].contains(&number) || kind.uses.contains(&number);
    let kind = KINDS.iter().find(is_meant)?;
    let object = |id: i64| format!("{} {id}", kind.name);
    let require_own = |id| {
        if ledger.has(&object(id)) {
            return Ok(id);
        }
        refusals.add(Refusal::SharedObject(format!(
            "the System V {}",
            object(id)
        )));
        Err(Errno::ACCESS)
    };
    if number != kind.get {
        let removes = number == kind.control && call.int(kind.command) == IPC_RMID;
        return Some(require_own(call.int(0).into()).map(|id| {
            if removes {
                ledger.remove(&object(id));
            }
            Reply::Proceed
        }));
    }
    let flags = call.int(kind.flags);
    let get = |flags: i32| {
        let mut arguments = call.arguments;
        arguments[kind.flags] = flags as u64;
        // SAFETY: these calls take numbers only, and touch no memory.
        checked(unsafe { syscall(number, arguments[0], arguments[1], arguments[2]) })
    };
    if call.int(0) == IPC_PRIVATE || flags & IPC_CREAT != 0 {
        match get(flags | IPC_EXCL) {
            Err(Errno::EXIST) if flags & IPC_EXCL == 0 => {}
            made => return Some(made.inspect(|&id| ledger.add(object(id))).map(Reply::Done)),
        }
    }
    Some(
        get(flags & !IPC_CREAT)
            .and_then(require_own)
            .map(Reply::Done),
    )
}
