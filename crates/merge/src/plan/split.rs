//! Finding the extents of a partition that has outgrown one extent, and whose keys overlap.
//!
//! They are sorted together and cut into equal parts, each over half the size cap. No two of those can
//! merge again, and they overlap nothing, so maintenance settles.

use std::cmp::Ordering;
use std::sync::Arc;

use windrow_extent::pass_share;
use windrow_model::{ExtentMeta, Table, Totals};

use super::MOST_REBUILT_RUNS;

/// Takes out of `group` the sets to cut afresh. Unless `is_final`, a set waits until a fifth of its rows
/// are out of place, which bounds how often a row is rewritten.
pub(super) fn take_overlaps(
    table: &Table,
    group: &mut Vec<Arc<ExtentMeta>>,
    memory: u64,
    is_final: bool,
) -> Vec<Vec<Arc<ExtentMeta>>> {
    let cap = table.sharding.max_rows;
    if !table.merge.allow_rebuild
        || !table.is_partitioned(&group[0])
        || Totals::of(group).rows <= cap
    {
        return Vec::new();
    }
    let order = table.sort_columns(table.definition().map(|key| &**key));
    let mut ranged: Vec<_> = group
        .iter()
        .filter(|extent| extent.sort_columns == order)
        .filter_map(|extent| Some((extent.key_range.as_ref()?, extent)))
        .collect();
    ranged
        .sort_by(|a, b| a.0.partial_cmp(b.0).unwrap_or(Ordering::Equal).then(a.1.id.cmp(&b.1.id)));

    // Each set, with the rows of those of its large extents that are in order among themselves.
    let mut sets: Vec<(Vec<Arc<ExtentMeta>>, u64)> = Vec::new();
    let (mut reach, mut ordered_reach) = (None, None);
    for ([first, last], extent) in ranged {
        if reach.is_none_or(|reach| first >= reach) {
            sets.push(Default::default());
        }
        reach = reach.filter(|reach| *reach > last).or(Some(last));
        let is_in_order = 2 * extent.rows > cap && ordered_reach.is_none_or(|reach| first >= reach);
        ordered_reach = is_in_order.then_some(last).or(ordered_reach);
        if let Some((set, ordered)) = sets.last_mut() {
            set.push(extent.clone());
            *ordered += if is_in_order { extent.rows } else { 0 };
        }
    }
    sets.retain(|(set, ordered)| {
        let Totals { extents, rows, bytes } = Totals::of(set);
        // Keys that do not repeat are not coded, and then take about what they take on disk.
        let share = set.iter().map(|extent| pass_share(table, extent, memory)).sum::<f64>()
            + bytes as f64 / memory as f64;
        (2..=MOST_REBUILT_RUNS).contains(&extents)
            && rows > cap
            && share <= 1.0
            && (is_final || 5 * (rows - ordered) >= rows)
    });
    let taken: std::collections::HashSet<_> =
        sets.iter().flat_map(|(set, _)| set).map(|extent| extent.id).collect();
    group.retain(|extent| !taken.contains(&extent.id));
    sets.into_iter().map(|(set, _)| set).collect()
}
