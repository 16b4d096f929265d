//! Which node of a cluster an extent belongs on.

use xxhash_rust::xxh64::xxh64;

use crate::{AssignmentMode, ExtentId, Partition};

/// The node, counted from zero, that holds an extent in a cluster of `nodes`.
///
/// Under `ByPartition` the node depends on the hash partition's number alone, so a partition's
/// extents are together, and so is the same partition of every table with the same function, seed
/// and count. Otherwise, and for an extent that has no hash partition, extents are dealt evenly.
/// Adding a node at the end moves one extent in `nodes + 1`, all of them to the new node.
pub fn place(
    id: ExtentId,
    partition: Option<&Partition>,
    mode: AssignmentMode,
    nodes: usize,
) -> usize {
    let hashed =
        partition.and_then(|of| Some((of.value.hash?, of.definition.hash.as_ref()?.count)));
    if let (AssignmentMode::ByPartition, Some((hash, count))) = (mode, hashed) {
        return node_of_partition(hash, count, nodes);
    }
    // The extents of one write have consecutive ids. Stepping by the golden ratio from a random
    // start spreads any stretch of them evenly over the slots.
    let bits = id.0.as_u128();
    let start = xxh64(&(bits >> 32).to_le_bytes(), 0) as u32;
    let slot = start.wrapping_add((bits as u32).wrapping_mul(0x9E37_79B9));
    owner(slot.into(), 1 << 32, nodes as u64) as usize
}

/// The node of one of `count` hash partitions under `ByPartition`.
pub fn node_of_partition(partition: u32, count: u32, nodes: usize) -> usize {
    owner(partition.into(), count.into(), nodes as u64) as usize
}

/// Starts with all `slots` on node zero, and has each further node take what the earlier ones hold
/// above an even share. Unlike a hash ring, that leaves shares within one slot of each other, which
/// matters with as few as 128.
fn owner(slot: u64, slots: u64, nodes: u64) -> u64 {
    // With `among` nodes, the slots that those before `node` hold.
    let before = |node: u64, among: u64| node * (slots / among) + node.min(slots % among);
    // The slot is its owner's `rank`-th.
    let (mut owner, mut rank) = (0, slot);
    for new in 1..nodes {
        let kept = before(owner + 1, new + 1) - before(owner, new + 1);
        if rank >= kept {
            (owner, rank) = (new, before(owner, new) - before(owner, new + 1) + rank - kept);
        }
    }
    owner
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{HashFunction, HashKey, KeyDefinition, KeyType, PartitionValue};

    /// The nodes of four consecutive extents in each of 128 hash partitions.
    fn nodes_of(mode: AssignmentMode, write: u128, nodes: usize) -> Vec<usize> {
        let (column, function) = (format!("key{write}"), HashFunction::XxHash64);
        let key = HashKey {
            column,
            levels: Vec::new(),
            key_type: KeyType::Text,
            function,
            count: 128,
            seed: 1,
        };
        let definition = Arc::new(KeyDefinition { hash: Some(key), range: None });
        let place = |number: u32| {
            let value = PartitionValue { hash: Some(number / 4), range: None };
            let id = ExtentId(uuid::Uuid::from_u128(write << 32 | u128::from(number)));
            place(id, Some(&Partition { definition: definition.clone(), value }), mode, nodes)
        };
        (0..512).map(place).collect()
    }

    #[test]
    fn by_partition_keeps_a_partition_together_across_extents_and_tables() {
        let nodes = nodes_of(AssignmentMode::ByPartition, 1, 8);
        assert!(nodes.chunks(4).all(|partition| partition == [partition[0]; 4]));
        assert_eq!(nodes, nodes_of(AssignmentMode::ByPartition, 2, 8));
        let uniform = nodes_of(AssignmentMode::Uniform, 1, 8);
        assert!(uniform.chunks(4).all(|partition| partition != [partition[0]; 4]));
    }

    #[test]
    fn nodes_get_even_shares_and_a_new_one_takes_only_its_own() {
        for (mode, write) in [
            (AssignmentMode::ByPartition, 0),
            (AssignmentMode::Uniform, 1),
            (AssignmentMode::Uniform, 2),
        ] {
            let slack = if mode == AssignmentMode::ByPartition { 4 } else { 8 };
            for count in 2..=32 {
                let (before, after) =
                    (nodes_of(mode, write, count - 1), nodes_of(mode, write, count));
                assert!(
                    before.iter().zip(&after).all(|(old, new)| old == new || *new == count - 1)
                );
                for node in 0..count {
                    let held = after.iter().filter(|owner| **owner == node).count();
                    assert!(
                        held.abs_diff(512 / count) <= slack,
                        "{mode:?}: node {node} of {count} has {held}"
                    );
                }
            }
        }
    }
}
