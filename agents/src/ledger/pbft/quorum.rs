//! How many replicas may fail, and how many must agree.

/// The most replicas, of `replicas`, that may be faulty.
pub fn tolerated(replicas: u32) -> usize {
    (replicas as usize).saturating_sub(1) / 3
}

/// The fewest replicas such that any two such sets share an honest one.
/// This is 2f+1 only when there are exactly 3f+1 replicas.
pub fn quorum(replicas: u32) -> usize {
    (replicas as usize + tolerated(replicas) + 1).div_ceil(2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quorums_of_four_to_ten_replicas() {
        assert_eq!((4..=10).map(quorum).collect::<Vec<_>>(), [3, 4, 4, 5, 6, 6, 7]);
    }

    #[test]
    fn two_quorums_share_an_honest_replica_and_the_honest_make_one() {
        for replicas in 1..=1000 {
            let n = replicas as usize;
            let f = tolerated(replicas);
            let q = quorum(replicas);
            assert!(2 * q - n > f && q <= n - f, "{replicas} replicas");
        }
    }
}
