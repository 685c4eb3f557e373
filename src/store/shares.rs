//! Sharing too little room among logs.

/// The size to which the bigger ones have to be cut for all to fit in `room`.
pub(super) fn level(mut sizes: Vec<u64>, mut room: u64) -> u64 {
    sizes.sort_unstable();
    for (left, size) in (1..=sizes.len() as u64).rev().zip(sizes) {
        if size > room / left {
            return room / left;
        }
        room -= size;
    }
    u64::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_is_taken_from_the_biggest_first() {
        assert_eq!(level(vec![100, 5, 40, 15], 100), 40);
        assert_eq!(level(vec![100, 5, 90, 15], 60), 20);
        assert_eq!(level(vec![10, 5], 15), u64::MAX);
    }
}
