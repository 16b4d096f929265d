//! Choosing which extents to combine, from metadata alone.
//!
//! Extents merge by size tiers: a set is combined only if its largest member has at most twice the
//! rows of the others together. Each rewrite then grows a row's extent by half at least, so a
//! trickle of `n` equal loads rewrites a row at most log1.5(n) times (17 for 1,000 loads). What is
//! left over shrinks by a factor of three from one extent to the next, so a partition keeps at most
//! log3(n) + 1 extents below the size cap. Merging everything at once would instead rewrite the
//! first row `n` times.

mod split;

use std::collections::BTreeMap;
use std::sync::Arc;

use windrow_extent::{Work, rebuild_memory};
use windrow_model::{
    ExtentMeta, Lookback, Partition, RangeValue, Table, Timespan, Timestamp, group_by_age,
};

const QUIET: Timespan = Timespan(Timespan::hours(1).0 / 12);
/// Parquet allows 32,767 row groups, and a query plans each run apart long before that.
const MOST_RUNS: u64 = 1024;
/// A rebuild holds each run as one block at least, and can tell 65,536 blocks apart.
const MOST_REBUILT_RUNS: u64 = 16 * MOST_RUNS;

/// Extents that are rewritten together.
#[derive(Debug, Clone)]
pub struct MergePlan {
    pub kind: Work,
    /// Oldest first.
    pub sources: Vec<Arc<ExtentMeta>>,
}

impl MergePlan {
    /// For extents that a user chose. They are joined if they can be, unless a rebuild is asked for.
    pub fn of(
        mut sources: Vec<Arc<ExtentMeta>>,
        rebuilds: bool,
        memory: u64,
    ) -> Result<Self, &'static str> {
        sources.sort_by_key(|extent| (extent.lineage.first_commit, extent.id));
        let first = sources.first().ok_or("name the extents to merge, in parentheses")?;
        let sum = |measure: fn(&ExtentMeta) -> u64| {
            sources.iter().map(|extent| measure(extent)).sum::<u64>()
        };
        let runs = sum(|extent| extent.runs.len() as u64);
        let kind = if sources.iter().any(|extent| extent.partition != first.partition) {
            return Err("these extents are of different partitions, and cannot be merged");
        } else if group_by_age(&sources, Timespan(i128::MAX), |extent| extent.lineage.created).len()
            > 1
        {
            return Err("these extents have different drop-by: tags, and cannot be merged");
        } else if !rebuilds
            && runs <= MOST_RUNS
            && sources.iter().all(|extent| are_alike(extent, first))
        {
            Work::Join
        } else if runs <= MOST_REBUILT_RUNS && sum(rebuild_memory) <= memory {
            Work::Rebuild
        } else {
            return Err(
                "these extents are too large to rebuild at once; name fewer, or raise --memory",
            );
        };
        Ok(Self { kind, sources })
    }
}

/// Whether their row groups can stand in one file.
fn are_alike(a: &ExtentMeta, b: &ExtentMeta) -> bool {
    a.schema == b.schema && a.sort_columns == b.sort_columns
}

/// A limit on the sum of some measure over the sources of one plan.
type Cap = (fn(&ExtentMeta) -> u64, u64);

/// Plans merges among `extents`, whose order does not matter. No extent is in two plans, and no
/// rebuild needs more than `memory`.
pub fn plan_merges(
    table: &Table,
    extents: &[Arc<ExtentMeta>],
    memory: u64,
    now: Timestamp,
) -> Vec<MergePlan> {
    plan(table, extents, memory, now, Timespan(i128::MIN))
}

/// The same, for work beside a stream of loads. Until a group has had none for a while, it takes a
/// set only if that grows its largest member fivefold, which rewrites each row far less often.
pub fn plan_background_merges(
    table: &Table,
    extents: &[Arc<ExtentMeta>],
    memory: u64,
    now: Timestamp,
) -> Vec<MergePlan> {
    plan(table, extents, memory, now, QUIET)
}

fn plan(
    table: &Table,
    extents: &[Arc<ExtentMeta>],
    memory: u64,
    now: Timestamp,
    quiet: Timespan,
) -> Vec<MergePlan> {
    let is_recent = |extent: &ExtentMeta| match table.merge.lookback {
        Lookback::HotCache => table.is_hot(extent, now),
        other => other.period().is_none_or(|period| now - extent.lineage.created.max <= period),
    };
    let mut by_partition: BTreeMap<&Option<Partition>, Vec<Arc<ExtentMeta>>> = BTreeMap::new();
    for extent in extents.iter().filter(|extent| !table.awaits_partitioner(extent)) {
        if is_recent(extent) {
            by_partition.entry(&extent.partition).or_default().push(extent.clone());
        }
    }
    let mut plans = Vec::new();
    for peers in by_partition.into_values().filter(|peers| peers.len() > 1) {
        // Overridden creation times are event times, which the range partition already bounds.
        let is_bounded = table.overrides_creation_time()
            && table.is_partitioned(&peers[0])
            && peers[0].range_value() != Some(RangeValue::Outlier);
        let range = if is_bounded { Timespan(i128::MAX) } else { table.merge.max_range() };
        for mut group in group_by_age(&peers, range, |extent| extent.lineage.created) {
            let idle = group
                .iter()
                .map(|extent| now - extent.lineage.loaded.max)
                .min()
                .unwrap_or(Timespan(0));
            if idle >= quiet {
                let sets =
                    split::take_overlaps(table, &mut group, memory, idle > table.merge.max_range());
                plans.extend(
                    sets.into_iter().map(|sources| MergePlan { kind: Work::Split, sources }),
                );
            }
            plan_group(table, group, memory, if idle >= quiet { 8 } else { 1 }, &mut plans);
        }
    }
    plans
}

/// Rebuilds what is small enough, and joins the rest.
fn plan_group(
    table: &Table,
    mut group: Vec<Arc<ExtentMeta>>,
    memory: u64,
    quarters: u64,
    plans: &mut Vec<MergePlan>,
) {
    let (merge, sharding) = (&table.merge, &table.sharding);
    let or_unlimited = |limit: u64| if limit == 0 { u64::MAX } else { limit };
    let mebibytes = |limit: u64| or_unlimited(limit).saturating_mul(1 << 20);
    let count: Cap = (|_| 1, merge.max_extents);
    let size: Cap = (|extent| extent.size, mebibytes(sharding.max_extent_size_mb));
    let mut add = |kind, sets: Vec<_>| {
        plans.extend(sets.into_iter().map(|sources| MergePlan { kind, sources }))
    };

    if merge.allow_rebuild {
        let rows: Cap = (|extent| extent.rows, sharding.max_rows);
        let runs: Cap = (|extent| extent.runs.len() as u64, MOST_REBUILT_RUNS);
        let original: Cap = (ExtentMeta::original_size, mebibytes(sharding.max_original_size_mb));
        add(
            Work::Rebuild,
            take_tiers(
                &mut group,
                &[count, size, rows, original, runs, (rebuild_memory, memory)],
                quarters,
            ),
        );
    }
    while merge.allow_merge && group.len() > 1 {
        let first = group[0].clone();
        let mut alike = group.extract_if(.., |extent| are_alike(extent, &first)).collect();
        // A partition is split at the sharding cap, into key ranges that a join would mix again.
        let split_at = if first.partition.is_some() { sharding.max_rows } else { u64::MAX };
        let rows: Cap = (|extent| extent.rows, or_unlimited(merge.max_rows).min(split_at));
        let original: Cap = (ExtentMeta::original_size, mebibytes(merge.max_original_size_mb));
        let runs: Cap = (|extent| extent.runs.len() as u64, MOST_RUNS);
        add(Work::Join, take_tiers(&mut alike, &[count, size, rows, original, runs], quarters));
    }
}

/// Takes out of `extents` the sets that are within `caps` and whose largest member has at most so many
/// `quarters` of the rows of the others.
fn take_tiers(
    extents: &mut Vec<Arc<ExtentMeta>>,
    caps: &[Cap],
    quarters: u64,
) -> Vec<Vec<Arc<ExtentMeta>>> {
    let mut ascending = std::mem::take(extents);
    ascending.sort_by_key(|extent| (extent.rows, extent.id));
    let (mut rest, mut sets) = (ascending.as_slice(), Vec::new());
    while let [smallest, ..] = rest {
        let (mut sums, mut smaller_rows, mut length) = (vec![0; caps.len()], 0, 1);
        for (index, extent) in rest.iter().enumerate() {
            sums.iter_mut().zip(caps).for_each(|(sum, (measure, _))| *sum += measure(extent));
            if sums.iter().zip(caps).any(|(sum, (_, limit))| sum > limit) {
                break;
            } else if 4 * extent.rows <= quarters * smaller_rows {
                length = index + 1;
            }
            smaller_rows += extent.rows;
        }
        if length > 1 {
            let mut set = rest[..length].to_vec();
            set.sort_by_key(|extent| (extent.lineage.first_commit, extent.id));
            sets.push(set);
        } else {
            extents.push(smallest.clone());
        }
        rest = &rest[length..];
    }
    sets
}

#[cfg(test)]
mod tests;
