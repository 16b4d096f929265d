//! Choosing what to partition next, from metadata alone.

use std::cmp::Reverse;
use std::sync::Arc;

use windrow_model::{ExtentMeta, Table, group_by_age};

/// Each source is mapped into memory, and a process may have only about 65,000 mappings.
const MOST_SOURCES: usize = 8192;

/// Divides the `backlog` of `table` into the sources of separate
/// operations, newest first. Without a target in the policy, an operation takes as much as the
/// kernel can lay out in one pass, of which `room` is the share that one extent uses up: then each
/// partition gets as few extents as possible, and merging has the least to do.
pub fn plan_operations(
    table: &Table,
    backlog: &[Arc<ExtentMeta>],
    room: impl Fn(&ExtentMeta) -> f64,
) -> Vec<Vec<Arc<ExtentMeta>>> {
    let Some(policy) = table.partitioning() else { return Vec::new() };
    // An overridden creation time comes from the rows. Only outliers inherit one: their load time.
    let age = |extent: &ExtentMeta| {
        if table.overrides_creation_time() { extent.lineage.loaded } else { extent.lineage.created }
    };
    let within = |amount: u64, target: u64| target == 0 || amount <= target;

    let mut operations: Vec<Vec<Arc<ExtentMeta>>> = Vec::new();
    for group in group_by_age(backlog, table.merge.max_range(), age) {
        let first = operations.len();
        let (mut rows, mut size, mut used) = (0, 0, 0.0);
        for extent in group {
            let fits = within(rows + extent.rows, policy.max_rows_per_operation)
                && within(size + extent.original_size(), policy.max_original_size_per_operation)
                && (policy.max_rows_per_operation > 0 || used + room(&extent) <= 1.0);
            let wanted = fits || rows < policy.min_rows_per_operation;
            if !operations[first..].last().is_some_and(|last| wanted && last.len() < MOST_SOURCES) {
                operations.push(Vec::new());
                (rows, size, used) = (0, 0, 0.0);
            }
            (rows, size, used) =
                (rows + extent.rows, size + extent.original_size(), used + room(&extent));
            let last = operations.len() - 1;
            operations[last].push(extent);
        }
    }
    operations.reverse();
    operations.sort_by_key(|sources| {
        Reverse(sources.iter().map(|extent| extent.lineage.last_commit).max())
    });
    operations
}
