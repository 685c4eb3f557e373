//! Which system calls the rules need trapped, and which fail outright.

use libc::*;

use super::access::ACCESS_CALLS;
use super::bpf::Action::{self, Allow, Fail, Trap};
use super::bpf::Cases;
use super::bpf::Test::{self, AnyBit, HighBits, Masked, OneOf};
use super::edits::desk::WATCHED_DESCRIPTOR;
use super::file_calls::{ATTRIBUTE_IOCTLS, Effect, FILE_CALLS, Flags, TIME_CALLS, WRITING};
use super::held_sockets::can_copy_descriptors;
use super::rules::GuardRules;
use super::signals::{F_SETOWN_EX, OWNER_IOCTLS};

type Table = Vec<(c_long, Cases)>;

const SYS_OPEN_TREE_ATTR: c_long = 467;
const SO_BINDTOIFINDEX: i32 = 62;
/// In the type of a socket, without its flags.
const TYPE_BITS: i32 = 0xf;

/// Options that send a packet for loopback out by another way, or announce a multicast group.
const SOCKET_ROUTING: &[i32] = &[SO_BINDTODEVICE, SO_BINDTOIFINDEX];
const IPV4_ROUTING: &[i32] = &[
    IP_OPTIONS,
    IP_UNICAST_IF,
    IP_ADD_MEMBERSHIP,
    IP_ADD_SOURCE_MEMBERSHIP,
    MCAST_JOIN_GROUP,
    MCAST_JOIN_SOURCE_GROUP,
];
const IPV6_ROUTING: &[i32] = &[
    IPV6_RTHDR,
    IPV6_2292PKTOPTIONS,
    IPV6_PKTINFO,
    IPV6_UNICAST_IF,
    IPV6_ADD_MEMBERSHIP,
    IPV6_JOIN_ANYCAST,
    MCAST_JOIN_GROUP,
    MCAST_JOIN_SOURCE_GROUP,
];

fn always(calls: &[c_long], action: Action) -> Table {
    let entry = |&call| (call, vec![(vec![], action)]);
    calls.iter().map(entry).collect()
}

fn when(call: c_long, tests: &[Test], action: Action) -> (c_long, Cases) {
    (call, vec![(tests.to_vec(), action)])
}

pub(super) fn table(rules: &GuardRules) -> Table {
    [
        ways_round(rules),
        connections(rules),
        signals(rules),
        files(rules),
        rules
            .ipc
            .as_ref()
            .map_or(Table::new(), |_| super::ipc::Ipc::table()),
    ]
    .concat()
}

/// For where the keeper cannot listen: all that it would judge fails.
pub(super) fn without_traps(mut table: Table) -> Table {
    for (call, cases) in &mut table {
        for (_, action) in cases
            .iter_mut()
            .filter(|(_, action)| matches!(action, Trap))
        {
            *action = match *call {
                // These are trapped only to keep track of descriptors.
                call if call == SYS_clone || call == SYS_socket => Allow,
                // This one is trapped only for undo.
                call if call == SYS_ftruncate => Allow,
                // These are trapped only to give a better answer than a mount does.
                call if ACCESS_CALLS.iter().any(|it| it.0 == call) => Allow,
                // Programs fall back on `openat`.
                call if call == SYS_openat2 => Fail(ENOSYS),
                _ => Fail(EACCES),
            };
        }
    }
    table
}

/// What would get past the other checks.
fn ways_round(rules: &GuardRules) -> Table {
    // Programs fall back on ENOSYS. io_uring makes calls that no filter sees, and the new mount
    // calls, which Landlock passes over, give a file another path.
    let unseen = [
        SYS_io_uring_setup,
        SYS_io_uring_enter,
        SYS_io_uring_register,
        SYS_open_tree,
        SYS_OPEN_TREE_ATTR,
        SYS_move_mount,
        SYS_fsopen,
        SYS_fsmount,
        SYS_fspick,
        SYS_mount_setattr,
    ];
    let mut table = always(&unseen, Fail(ENOSYS));
    let types_for_others = OneOf(1, &[TIOCSTI as i32, TIOCLINUX as i32]);
    table.push(when(SYS_ioctl, &[types_for_others], Fail(EPERM)));
    // With its keeper gone, a command could otherwise answer its own calls.
    let listens = AnyBit(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as i32);
    table.push(when(SYS_seccomp, &[listens], Fail(EBUSY)));
    if !rules.has_namespace {
        // ssh-agent and gpg ask for this, after which the keeper could not read their calls. They
        // exit if it fails, so it is passed over.
        let hides = [OneOf(0, &[PR_SET_DUMPABLE]), OneOf(1, &[0])];
        table.push(when(SYS_prctl, &hides, Fail(0)));
        if rules.opens_terminals {
            table.push(when(SYS_ioctl, &[OneOf(1, &[TIOCGPTPEER as i32])], Trap));
        }
    }
    table
}

fn connections(rules: &GuardRules) -> Table {
    if rules.sockets.is_none() && rules.network.is_none() {
        return Table::new();
    }
    let (unix, internet) = (OneOf(0, &[AF_UNIX]), OneOf(0, &[AF_INET, AF_INET6]));
    let queries = [
        OneOf(0, &[AF_NETLINK]),
        OneOf(2, &[NETLINK_ROUTE, NETLINK_SOCK_DIAG]),
    ];
    let make = if can_copy_descriptors() { Allow } else { Trap };
    let shares_descriptors = Masked {
        index: 0,
        mask: CLONE_FILES | CLONE_THREAD,
        is: CLONE_FILES,
    };
    let mut table = always(&[SYS_connect, SYS_sendmsg, SYS_sendmmsg], Trap);
    table.extend([
        when(SYS_clone, &[shares_descriptors], Trap),
        // Its flags are in memory, where they could change after a check. libc falls back on `clone`.
        when(SYS_clone3, &[], Fail(ENOSYS)),
        when(SYS_sendto, &[AnyBit(4, !0)], Trap),
        when(SYS_sendto, &[HighBits(4)], Trap),
        when(SYS_socketpair, &[unix], Allow),
        when(SYS_socketpair, &[], Fail(EOPNOTSUPP)),
        when(SYS_socket, &[unix], make),
        when(SYS_socket, &queries, make),
    ]);
    if rules.network.is_some() {
        let of_type = |is| Masked {
            index: 1,
            mask: TYPE_BITS,
            is,
        };
        let tcp = OneOf(2, &[0, IPPROTO_TCP]);
        let udp_or_ping = OneOf(2, &[0, IPPROTO_UDP, IPPROTO_ICMP, IPPROTO_ICMPV6]);
        let refuse = |level, names| {
            when(
                SYS_setsockopt,
                &[OneOf(1, level), OneOf(2, names)],
                Fail(EPERM),
            )
        };
        table.extend([
            when(SYS_socket, &[internet, of_type(SOCK_STREAM), tcp], make),
            when(
                SYS_socket,
                &[internet, of_type(SOCK_DGRAM), udp_or_ping],
                make,
            ),
            refuse(&[SOL_SOCKET], SOCKET_ROUTING),
            refuse(&[SOL_IP], IPV4_ROUTING),
            refuse(&[SOL_IPV6], IPV6_ROUTING),
        ]);
        table.extend(always(&[SYS_bind, SYS_listen], Trap));
    } else {
        table.push(when(SYS_socket, &[internet], make));
    }
    let known_family = OneOf(0, &[AF_INET, AF_INET6, AF_NETLINK]);
    table.push(when(SYS_socket, &[known_family], Fail(EPROTONOSUPPORT)));
    table.push(when(SYS_socket, &[], Fail(EAFNOSUPPORT)));
    table
}

fn signals(rules: &GuardRules) -> Table {
    let Some(signals) = &rules.signals else {
        return Table::new();
    };
    // The person's keyrings hold secrets.
    let mut table = always(&[SYS_add_key, SYS_request_key, SYS_keyctl], Fail(ENOSYS));
    // 0 is the caller, or its group. A limit on processor time ends a process as a signal does.
    let names_another = AnyBit(0, !0);
    table.extend([SYS_kill, SYS_prlimit64].map(|call| when(call, &[names_another], Trap)));
    if !signals.kernel_scopes_signals {
        let others = [
            SYS_tkill,
            SYS_tgkill,
            SYS_rt_sigqueueinfo,
            SYS_rt_tgsigqueueinfo,
            SYS_pidfd_send_signal,
        ];
        table.extend(always(&others, Trap));
        table.push(when(SYS_fcntl, &[OneOf(1, &[F_SETOWN, F_SETOWN_EX])], Trap));
        table.push(when(SYS_ioctl, &[OneOf(1, OWNER_IOCTLS)], Trap));
    }
    table
}

fn files(rules: &GuardRules) -> Table {
    let (protects, is_bare) = (rules.protects, !rules.has_namespace);
    let mut table = Table::new();
    for call in FILE_CALLS.iter().filter(|call| call.number != SYS_ioctl) {
        let tests = match (call.effect, call.flags) {
            (_, Flags::Open(index)) if protects => vec![AnyBit(index as u32, WRITING)],
            (_, Flags::Open(index)) if is_bare => vec![Masked {
                index: index as u32,
                mask: O_ACCMODE | O_TRUNC,
                is: O_TRUNC,
            }],
            (_, Flags::OpenHow) | (Effect::Alter, _) if protects || is_bare => vec![],
            (Effect::Label, _) if is_bare => vec![],
            // `futimens` has no path. Its caller still has the file open, so undo has not looked at it yet.
            _ if protects && call.number == SYS_utimensat => {
                table.push(when(call.number, &[HighBits(1)], Trap));
                vec![AnyBit(1, !0)]
            }
            _ if protects && TIME_CALLS.contains(&call.number) => vec![],
            (Effect::Label, _) => continue,
            _ if protects => vec![],
            _ => continue,
        };
        table.push(when(call.number, &tests, Trap));
    }
    if protects {
        table.push(when(SYS_ftruncate, &[], Trap));
        let watched = [OneOf(0, &[WATCHED_DESCRIPTOR])];
        table.extend([SYS_fstat, SYS_newfstatat, SYS_close].map(|call| when(call, &watched, Trap)));
    }
    if protects && !is_bare {
        let for_writing = |&(call, _, mode)| when(call, &[AnyBit(mode as u32, W_OK)], Trap);
        table.extend(ACCESS_CALLS.iter().map(for_writing));
    }
    if is_bare {
        table.push(when(SYS_ioctl, &[OneOf(1, ATTRIBUTE_IOCTLS)], Trap));
    }
    table
}
