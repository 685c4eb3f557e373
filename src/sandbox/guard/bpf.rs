//! Compiles a table of system calls into a seccomp program.

use std::io;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET};
use libc::{c_long, sock_filter};

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
const ARCHITECTURE: u32 = 0xc000_00b7;
/// The calls of the x32 ABI have this bit in their number.
const X32: u32 = 0x4000_0000;

/// Offsets in `seccomp_data`.
const NUMBER_AT: u32 = 0;
const ARCHITECTURE_AT: u32 = 4;
const ARGUMENTS_AT: u32 = 16;

/// Up to this many calls are compared one by one. More are halved first.
const MAX_IN_A_ROW: usize = 6;

#[derive(Clone, Copy)]
pub(super) enum Action {
    Allow,
    /// The keeper answers.
    Trap,
    /// Returns this errno at once.
    Fail(i32),
}

/// About an argument, by its index. All but `HighBits` look at its low 32 bits, as the kernel does
/// with an `int`.
#[derive(Clone, Copy)]
pub(super) enum Test {
    OneOf(u32, &'static [i32]),
    AnyBit(u32, i32),
    Masked { index: u32, mask: i32, is: i32 },
    HighBits(u32),
}

/// The first case whose tests all hold decides. If none does, the call is allowed.
pub(super) type Cases = Vec<(Vec<Test>, Action)>;

fn statement(code: u32, k: u32) -> sock_filter {
    let code = code as u16;
    sock_filter {
        code,
        jt: 0,
        jf: 0,
        k,
    }
}

fn jump(comparison: u32, k: u32, if_true: usize, if_false: usize) -> io::Result<sock_filter> {
    let distance = |steps| u8::try_from(steps).map_err(io::Error::other);
    Ok(sock_filter {
        jt: distance(if_true)?,
        jf: distance(if_false)?,
        ..statement(BPF_JMP | comparison, k)
    })
}

fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_ABS, offset)
}

fn finish(action: Action) -> sock_filter {
    let value = match action {
        Action::Allow => libc::SECCOMP_RET_ALLOW,
        Action::Trap => libc::SECCOMP_RET_USER_NOTIF,
        Action::Fail(errno) => libc::SECCOMP_RET_ERRNO | errno as u32,
    };
    statement(BPF_RET, value)
}

/// Goes on if `test` holds, else skips `rest` instructions.
fn check(test: Test, rest: usize) -> io::Result<Vec<sock_filter>> {
    let low = |index| ARGUMENTS_AT + 8 * index;
    Ok(match test {
        Test::OneOf(index, values) => {
            let mut code = vec![load(low(index))];
            for (left, &value) in values.iter().enumerate().rev() {
                let if_false = if left == 0 { rest } else { 0 };
                code.push(jump(BPF_JEQ, value as u32, left, if_false)?);
            }
            code
        }
        Test::AnyBit(index, bits) => vec![load(low(index)), jump(BPF_JSET, bits as u32, 0, rest)?],
        Test::HighBits(index) => vec![load(low(index) + 4), jump(BPF_JSET, !0, 0, rest)?],
        Test::Masked { index, mask, is } => vec![
            load(low(index)),
            statement(BPF_ALU | BPF_AND, mask as u32),
            jump(BPF_JEQ, is as u32, 0, rest)?,
        ],
    })
}

fn decide(cases: &Cases) -> io::Result<Vec<sock_filter>> {
    let mut code = Vec::new();
    for (tests, action) in cases {
        let mut case = vec![finish(*action)];
        for &test in tests.iter().rev() {
            case = [check(test, case.len())?, case].concat();
        }
        code.extend(case);
        if tests.is_empty() {
            return Ok(code);
        }
    }
    code.push(finish(Action::Allow));
    Ok(code)
}

/// The kernel runs the program for every call number when it is installed, so a search by halves
/// makes each command start sooner.
fn search(calls: &[(c_long, Cases)]) -> io::Result<Vec<sock_filter>> {
    if calls.len() > MAX_IN_A_ROW {
        let (lower, upper) = calls.split_at(calls.len() / 2);
        let below = search(lower)?;
        let choice = jump(BPF_JGE, upper[0].0 as u32, below.len(), 0)?;
        return Ok([vec![choice], below, search(upper)?].concat());
    }
    let mut code = Vec::new();
    for (number, cases) in calls {
        let body = decide(cases)?;
        code.push(jump(BPF_JEQ, *number as u32, 0, body.len())?);
        code.extend(body);
    }
    code.push(finish(Action::Allow));
    Ok(code)
}

/// A call may be listed more than once: its cases are tried in that order. Other ABIs number their
/// calls differently, so all of theirs fail.
pub(super) fn compile(mut calls: Vec<(c_long, Cases)>) -> io::Result<Vec<sock_filter>> {
    calls.sort_by_key(|(number, _)| *number);
    calls.dedup_by(|later, first| {
        let is_same = later.0 == first.0;
        if is_same {
            first.1.append(&mut later.1);
        }
        is_same
    });
    let start = vec![
        load(ARCHITECTURE_AT),
        jump(BPF_JEQ, ARCHITECTURE, 0, 2)?,
        load(NUMBER_AT),
        jump(BPF_JGE, X32, 0, 1)?,
        finish(Action::Fail(libc::ENOSYS)),
    ];
    Ok([start, search(&calls)?].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs `program` as the kernel would.
    fn run(program: &[sock_filter], architecture: u32, number: u32, argument: u64) -> u32 {
        // The instruction pointer lies between the architecture and the first argument.
        let words = [
            number,
            architecture,
            0,
            0,
            argument as u32,
            (argument >> 32) as u32,
        ];
        let (mut at, mut value) = (0, 0);
        loop {
            let sock_filter { code, jt, jf, k } = program[at];
            let skip = |holds| usize::from(if holds { jt } else { jf });
            at += 1;
            match u32::from(code) {
                BPF_RET => return k,
                code if code == BPF_LD | BPF_ABS => value = words[k as usize / 4],
                code if code == BPF_ALU | BPF_AND => value &= k,
                code if code == BPF_JMP | BPF_JEQ => at += skip(value == k),
                code if code == BPF_JMP | BPF_JGE => at += skip(value >= k),
                code if code == BPF_JMP | BPF_JSET => at += skip(value & k != 0),
                code => panic!("unknown instruction {code}"),
            }
        }
    }

    #[test]
    fn each_call_gets_its_own_action_and_other_abis_fail() {
        let listed = (1..40).map(|n| (c_long::from(n * 3), vec![(vec![], Action::Fail(n))]));
        let program = compile(listed.rev().collect()).unwrap();
        for number in 1..130 {
            let action = if number % 3 == 0 && number < 120 {
                Action::Fail(number / 3)
            } else {
                Action::Allow
            };
            assert_eq!(
                run(&program, ARCHITECTURE, number as u32, 0),
                finish(action).k
            );
        }
        let unknown = finish(Action::Fail(libc::ENOSYS)).k;
        assert_eq!(run(&program, ARCHITECTURE, X32 | 1, 0), unknown);
        assert_eq!(run(&program, !ARCHITECTURE, 1, 0), unknown);
    }

    #[test]
    fn the_first_case_whose_tests_all_hold_decides() {
        let (index, mask, is) = (0, 0xf0, 0x20);
        let first = vec![(
            vec![Test::OneOf(0, &[1, 2]), Test::HighBits(0)],
            Action::Trap,
        )];
        let second = vec![(vec![Test::Masked { index, mask, is }], Action::Fail(1))];
        let third = vec![(vec![Test::AnyBit(0, 6)], Action::Fail(2))];
        let program = compile(vec![(7, first), (7, second), (7, third)]).unwrap();
        let expected = [
            Action::Trap,
            Action::Allow,
            Action::Fail(1),
            Action::Fail(2),
        ];
        let actual =
            [1 << 32 | 2, 1, 0x22, 0x32].map(|value| run(&program, ARCHITECTURE, 7, value));
        assert_eq!(actual, expected.map(|action| finish(action).k));
    }
}
