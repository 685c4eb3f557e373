//! The ways on that the network's notes name.

/// The note then offers `unconfined`.
pub(super) const NO_NARROW_WAY: &str = "";

pub(super) const USE_OWN_PROXY: &str = "use the proxy that this command's HTTPS_PROXY names";
pub(super) const USE_LIBC: &str = "use a program that looks names up through libc";
