//! The control messages of `sendmsg`, rewritten so that the keeper can send them.

use std::os::fd::{AsRawFd, OwnedFd};

use libc::{SOL_IP, SOL_IPV6, SOL_SOCKET, SOL_UDP};
use rustix::io::{Errno, Result};

use super::call::Call;

const MAX_CONTROL_BYTES: u64 = 64 * 1024;
/// As many as the kernel passes at once.
const MAX_DESCRIPTORS: usize = 253;
/// A `cmsghdr`: the length in 8 bytes, then the level and the type in 4 each.
const HEADER_BYTES: usize = 16;
const UDP_SEGMENT: i32 = 103;

#[derive(Default)]
pub(super) struct Control {
    pub(super) bytes: Vec<u8>,
    /// The files whose numbers are in `bytes`.
    passed: Vec<OwnedFd>,
}

impl Control {
    pub(super) fn read(call: &Call, address: u64, length: u64) -> Result<Self> {
        if length > MAX_CONTROL_BYTES {
            return Err(Errno::NOBUFS);
        }
        let (mut control, mut bytes) = (Self::default(), call.read(address, length as usize)?);
        let mut rest = &mut bytes[..];
        while let Some(header) = rest.first_chunk::<HEADER_BYTES>() {
            let length = usize::from_ne_bytes(header.as_chunks().0[0]);
            let [level, kind] = [2, 3].map(|at| i32::from_ne_bytes(header.as_chunks().0[at]));
            let data = rest.get_mut(HEADER_BYTES..length).ok_or(Errno::INVAL)?;
            control.rewrite(call, level, kind, data.as_chunks_mut().0)?;
            let next = length.next_multiple_of(8).min(rest.len());
            rest = &mut rest[next..];
        }
        Ok(Self { bytes, ..control })
    }

    fn rewrite(&mut self, call: &Call, level: i32, kind: i32, data: &mut [[u8; 4]]) -> Result<()> {
        match (level, kind, data) {
            (SOL_SOCKET, libc::SCM_RIGHTS, numbers) => {
                if self.passed.len() + numbers.len() > MAX_DESCRIPTORS {
                    return Err(Errno::INVAL);
                }
                for number in numbers {
                    let file = call.take(i32::from_ne_bytes(*number))?;
                    *number = file.as_raw_fd().to_ne_bytes();
                    self.passed.push(file);
                }
            }
            // The kernel lets a sender name only itself.
            (SOL_SOCKET, libc::SCM_CREDENTIALS, [pid, ..]) => {
                *pid = std::process::id().to_ne_bytes()
            }
            // Naming a device would send a packet for loopback out through it.
            (SOL_IP, libc::IP_PKTINFO, [device, ..])
            | (SOL_IPV6, libc::IPV6_PKTINFO, [_, _, _, _, device, ..]) => *device = [0; 4],
            (SOL_SOCKET, libc::SO_TIMESTAMPING, _)
            | (SOL_IP, libc::IP_TOS | libc::IP_TTL, _)
            | (SOL_IPV6, libc::IPV6_TCLASS | libc::IPV6_HOPLIMIT | libc::IPV6_DONTFRAG, _)
            | (SOL_UDP, UDP_SEGMENT, _)
            | (libc::SOL_TLS, _, _) => {}
            _ => return Err(Errno::PERM),
        }
        Ok(())
    }
}
