//! The addresses that stand for names inside the sandbox.

use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// 198.18.0.0/15 is kept for benchmarks, so no host on the internet has one of these.
const FIRST: u32 = Ipv4Addr::new(198, 18, 0, 0).to_bits();
const COUNT: u32 = 1 << 17;
/// The name that was asked for longest ago goes first.
const MAX_NAMES: usize = 4096;

#[derive(Default)]
struct Table {
    names: HashMap<Ipv4Addr, String>,
    oldest_first: VecDeque<Ipv4Addr>,
}

#[derive(Default)]
pub(super) struct Placeholders(Mutex<Table>);

impl Placeholders {
    fn lock(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The address follows from the name, so that it is usually the same in every session.
    pub(super) fn address_of(&self, name: &str) -> Ipv4Addr {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        let (mut number, mut table) = (hasher.finish() as u32, self.lock());
        let address = loop {
            let address = Ipv4Addr::from_bits(FIRST + number % COUNT);
            if table.names.get(&address).is_none_or(|known| known == name) {
                break address;
            }
            number = number.wrapping_add(1);
        };
        if table.names.insert(address, name.into()).is_some() {
            table.oldest_first.retain(|other| *other != address);
        }
        table.oldest_first.push_back(address);
        if table.oldest_first.len() > MAX_NAMES
            && let Some(oldest) = table.oldest_first.pop_front()
        {
            table.names.remove(&oldest);
        }
        address
    }

    pub(super) fn name_at(&self, address: IpAddr) -> Option<String> {
        match address {
            IpAddr::V4(address) => self.lock().names.get(&address).cloned(),
            IpAddr::V6(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_names_share_an_address_and_a_name_in_use_is_kept() {
        let table = Placeholders::default();
        let kept = table.address_of("kept.test");
        for number in 0..2 * MAX_NAMES {
            let name = format!("{number}.test");
            assert_eq!(table.name_at(table.address_of(&name).into()), Some(name));
            if number % 1000 == 0 {
                assert_eq!(table.address_of("kept.test"), kept);
            }
        }
        assert_eq!(table.name_at(kept.into()).unwrap(), "kept.test");
        assert_eq!(table.lock().names.len(), MAX_NAMES);
    }
}
