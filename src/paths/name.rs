//! A number or a file name that stands for some paths.

use std::path::Path;

/// FNV-1a. The standard library's hash may change between releases, and files have to be found again.
pub(crate) fn stable_hash(paths: &[&Path]) -> u64 {
    let bytes = paths
        .iter()
        .flat_map(|path| path.as_os_str().as_encoded_bytes().iter().chain(&[0]));
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

pub(crate) fn stable_name(paths: &[&Path]) -> String {
    format!("{:016x}", stable_hash(paths))
}
