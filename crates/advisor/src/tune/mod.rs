//! Choosing the partition count and assignment mode, by building each layout and timing it.

mod recommend;
mod workers;

use std::path::Path;
use std::time::Duration;

use itertools::Itertools;
use windrow::{Database, PartitioningPolicy, Policy, Profile, Timestamp, Totals};
use windrow_model::{AssignmentMode, ExtentMeta, HashPolicy, Table, place};

use crate::findings::skew;
use crate::measure::{Answer, Target, percentile};
use crate::scratch::Export;
use crate::workload::Asked;
use crate::{AdvisorError, Findings, Result, Workload};

/// Each query is timed for about this long, and all of them for at most `MOST_TIMING`.
const TIMING: Duration = Duration::from_millis(150);
const MOST_TIMING: Duration = Duration::from_secs(3);

const MODES: [AssignmentMode; 2] = [AssignmentMode::Uniform, AssignmentMode::ByPartition];

#[derive(Debug, Clone)]
pub struct TuneOptions {
    pub key: String,
    pub counts: Vec<u32>,
    /// The size of the cluster to model, unless the database has workers.
    pub nodes: usize,
    /// A larger table is sampled down to about this many rows.
    pub sample_rows: u64,
}

/// One query, as it runs in arrival order.
struct Baseline<'a> {
    asked: &'a Asked,
    answer: Answer,
    has_ties: bool,
    is_grouped_by_key: bool,
    /// The size of its groups, which is what a shuffle moves.
    grouped_bytes: u64,
}

/// What was measured on one layout. The mode changes none of it on one machine.
#[derive(Clone)]
struct Measured {
    count: u32,
    milliseconds: f64,
    extents_scanned: f64,
    build_time: Duration,
    totals: Totals,
    compression: f64,
    partition_rows: Vec<u64>,
}

struct Setting {
    measured: Measured,
    mode: AssignmentMode,
    byte_balance: f64,
    modelled: OnNodes,
    /// Set if the database has workers.
    on_workers: Option<OnNodes>,
}

/// What the queries do to a cluster.
#[derive(Clone, Copy)]
struct OnNodes {
    query_balance: f64,
    shuffled_bytes: u64,
}

/// Tries `options` on a copy of `table` in the empty folder `scratch`.
pub fn tune(
    database: &Database,
    table: &str,
    workload: &Workload,
    options: &TuneOptions,
    scratch: &Path,
) -> Result<Findings> {
    let counts: Vec<u32> = options.counts.iter().copied().sorted().dedup().collect();
    let are_valid = !counts.is_empty()
        && counts.iter().all(|&count| HashPolicy::COUNTS.contains(&count.into()));
    windrow::Error::unless(
        are_valid,
        "--counts",
        "partition counts from 2 to 2048, such as 16,128",
    )?;
    windrow::Error::unless((1..=10_000).contains(&options.nodes), "--nodes", "from 1 to 10000")?;
    let nodes =
        database.options().workers.as_ref().map_or(options.nodes, |workers| workers.nodes().len());
    let options = &TuneOptions { nodes, ..options.clone() };
    let current = database.snapshot()?.table(table)?.clone();
    // A wrong key or query fails here, before any copying.
    Table::clone(&current).set_policy(Policy::Partitioning(policy_for(
        &current,
        &options.key,
        2,
    )))?;
    let now = (database.options().clock)();
    let profiles =
        workload.profiles(table, |asked| Target { database, prune: true, now }.profile(asked))?;
    if profiles.is_empty() {
        return Err(AdvisorError::NoQueries(table.to_owned()));
    }

    let export = Export::new(database, table, options.sample_rows, scratch)?;
    let progress = &database.options().progress;
    progress.start("Building and timing layouts", counts.len() as u64 + 1);
    let arrival = export.build("arrival", None)?;
    let target = Target { database: &arrival.database, prune: true, now };
    let baselines =
        profiles.iter().map(|(asked, profile)| Baseline::new(target, asked, profile, &options.key));
    let baselines: Vec<Baseline> = baselines.try_collect()?;
    let baseline_ms = workload_milliseconds(target, &baselines)?;
    export.discard("arrival", arrival)?;

    let mut settings = Vec::new();
    for count in counts {
        progress.advance(1);
        settings.extend(try_count(database, &export, count, options, &baselines, now)?);
    }
    recommend::findings(&export, options, &settings, baseline_ms)
}

/// The table's own range key and seed stay.
fn policy_for(table: &Table, key: &str, count: u32) -> PartitioningPolicy {
    let current = table.partitioning();
    let mut hash = HashPolicy::new(key, count, AssignmentMode::Uniform);
    hash.seed = current.and_then(|policy| policy.hash.as_ref()).map_or(hash.seed, |hash| hash.seed);
    PartitioningPolicy::new(Some(hash), current.and_then(|policy| policy.range.clone()))
}

impl<'a> Baseline<'a> {
    fn new(target: Target, asked: &'a Asked, profile: &Profile, key: &str) -> Result<Self> {
        let answer = target.answer(asked)?;
        let grouped_bytes = target.database.engine()?.grouped_bytes(
            target.database.snapshot()?,
            asked.query(),
            target.now,
        )?;
        Ok(Self {
            asked,
            answer,
            has_ties: profile.has_ties,
            is_grouped_by_key: profile.grouped.contains(key),
            grouped_bytes,
        })
    }
}

/// The sum of the queries' median times, each counted as often as it is asked.
fn workload_milliseconds(target: Target, queries: &[Baseline]) -> Result<f64> {
    let period = TIMING.min(MOST_TIMING / queries.len() as u32);
    let median = |query: &Baseline| {
        let (times, _) = target.times(std::slice::from_ref(query.asked), 1, period)?;
        Ok(percentile(&times, 0.5) * query.asked.weight as f64)
    };
    queries.iter().map(median).sum()
}

fn try_count(
    database: &Database,
    export: &Export,
    count: u32,
    options: &TuneOptions,
    queries: &[Baseline],
    now: Timestamp,
) -> Result<[Setting; 2]> {
    let label = count.to_string();
    let layout = export.build(&label, Some(&policy_for(&export.table, &options.key, count)))?;
    let target = Target { database: &layout.database, prune: true, now };
    let mut scanned = Vec::new();
    for query in queries {
        target.answer(query.asked)?.check(
            &query.answer,
            query.asked,
            query.has_ties,
            &format!("in {count} partitions"),
        )?;
        scanned.push(
            target
                .profile(query.asked)?
                .scans
                .into_iter()
                .flat_map(|scan| scan.extents)
                .collect::<Vec<_>>(),
        );
    }
    let extents = layout
        .database
        .snapshot()
        .and_then(|snapshot| Ok(snapshot.extents(&snapshot.tables()[0])?))?;
    let (totals, mut partition_rows) = (Totals::of(&extents), vec![0; count as usize]);
    extents
        .iter()
        .for_each(|extent| partition_rows[hash_partition(extent) as usize] += extent.rows);
    let asked: u64 = queries.iter().map(|query| query.asked.weight).sum();
    let measured = Measured {
        count,
        milliseconds: workload_milliseconds(target, queries)?,
        extents_scanned: queries
            .iter()
            .zip(&scanned)
            .map(|(query, all)| query.asked.weight * all.len() as u64)
            .sum::<u64>() as f64
            / asked as f64,
        build_time: layout.took,
        totals,
        compression: extents.iter().map(|extent| extent.original_size()).sum::<u64>() as f64
            / totals.bytes as f64,
        partition_rows,
    };
    let on_workers = workers::measure(database, target, &export.table.name, queries)?;
    export.discard(&label, layout)?;

    Ok([0, 1].map(|index| {
        let mode = MODES[index];
        let node =
            |extent: &ExtentMeta| place(extent.id, extent.partition.as_ref(), mode, options.nodes);
        let (mut bytes, mut load, mut shuffled_bytes) =
            (vec![0; options.nodes], vec![0; options.nodes], 0);
        extents.iter().for_each(|extent| bytes[node(extent)] += extent.size);
        for (query, scanned) in queries.iter().zip(&scanned) {
            scanned
                .iter()
                .for_each(|extent| load[node(extent)] += query.asked.weight * extent.rows);
            shuffled_bytes += query.asked.weight
                * shuffled(
                    query,
                    scanned.iter().map(|extent| (hash_partition(extent), node(extent))).collect(),
                    mode,
                );
        }
        Setting {
            measured: measured.clone(),
            mode,
            byte_balance: skew(bytes),
            modelled: OnNodes { query_balance: skew(load), shuffled_bytes },
            on_workers: on_workers.get(index).copied(),
        }
    }))
}

fn hash_partition(extent: &ExtentMeta) -> u32 {
    extent.partition.as_ref().and_then(|partition| partition.value.hash).unwrap_or(0)
}

/// The bytes that a query's grouping would send between nodes. Each node that scans makes its own
/// copy of the groups that it sees, and sends all but its own share of them on. `places` has the
/// partition and node of each scanned extent.
fn shuffled(query: &Baseline, places: Vec<(u32, usize)>, mode: AssignmentMode) -> u64 {
    let nodes = places.iter().map(|(_, node)| node).unique().count() as f64;
    let copies = match (query.is_grouped_by_key, mode) {
        (true, AssignmentMode::ByPartition) => 0.0,
        // A key's group is only on the nodes that have an extent of its partition.
        (true, AssignmentMode::Uniform) => {
            places.iter().unique().count() as f64
                / places.iter().map(|(partition, _)| partition).unique().count() as f64
        }
        (false, _) => nodes,
    };
    (query.grouped_bytes as f64 * copies * (nodes - 1.0) / nodes) as u64
}
