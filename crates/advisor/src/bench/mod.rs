//! What a layout gains: the same queries with pruning, without it, and on the rows in arrival order.

mod suites;

use std::path::Path;
use std::time::Duration;

use itertools::Itertools;
use suites::{Kind, Suite};
use windrow::{Database, IngestOptions, Listing, Options, PartitioningPolicy, Sample, SourceFiles};
use windrow_model::text::counted;
use windrow_model::{AssignmentMode, HashPolicy, RangePolicy, Timespan};

use crate::measure::{Target, percentile};
use crate::scratch::Export;
use crate::{AdvisorError, Chart, Findings, Result, Section, Workload};

const CLIENTS: [(&str, usize); 3] = [("Qps1", 1), ("Qps4", 4), ("Qps16", 16)];
const LAYOUTS: [&str; 3] = ["as laid out", "without pruning", "in arrival order"];

#[derive(Debug, Clone, Copy)]
pub struct BenchOptions {
    /// How long each query runs on each layout, for each number of clients.
    pub period: Duration,
}

/// One suite on one layout.
struct Line {
    query: String,
    layout: &'static str,
    times: Vec<Duration>,
    rates: [f64; CLIENTS.len()],
    /// How many times as fast the table is, as laid out.
    speedup: f64,
    extents_scanned: f64,
    extents_total: u64,
    bytes_read: u64,
    size_on_disk: u64,
    answers: &'static str,
}

/// Measures `table` on `workload`, or without one on built-in queries that fit its keys. The copy
/// in arrival order is made in the empty folder `scratch`.
pub fn bench(
    database: &Database,
    table: &str,
    workload: Option<&Workload>,
    options: BenchOptions,
    scratch: &Path,
) -> Result<Findings> {
    let definition = database.snapshot()?.table(table)?.clone();
    let now = (database.options().clock)();
    let suites: Vec<Suite> = match workload {
        Some(workload) => {
            let profiles = workload
                .profiles(table, |asked| Target { database, prune: true, now }.profile(asked))?;
            let name = |text: &str| {
                text.lines()
                    .filter(|line| !line.trim_start().starts_with("//"))
                    .flat_map(str::split_whitespace)
                    .join(" ")
            };
            profiles
                .into_iter()
                .map(|(asked, _)| Suite { name: name(&asked.text), queries: vec![asked.clone()] })
                .collect()
        }
        None => Kind::ALL
            .iter()
            .filter_map(|kind| kind.suite(database, &definition).transpose())
            .try_collect()?,
    };
    if suites.is_empty() {
        return Err(AdvisorError::NoQueries(table.to_owned()));
    }
    let export = Export::new(database, table, u64::MAX, scratch)?;
    let arrival = export.build("arrival", None)?;
    let lines = compare(database, &arrival.database, table, &suites, options)?;
    let layout = definition
        .definition()
        .map_or("has no partitioning policy".to_owned(), |keys| format!("is laid out by {keys}"));
    let about = format!(
        "{table} has {} and {layout}. Its copy in arrival order has each load's rows by time.",
        counted(export.table_rows, "row")
    );
    findings(format!("What pruning gains on {table}"), about, &lines)
}

/// Measures the built-in suites on `rows` rows of generated telemetry, each under the policy that is
/// meant for it, in the empty folder `scratch`.
pub fn bench_generated(
    rows: u64,
    limits: &Options,
    options: BenchOptions,
    scratch: &Path,
) -> Result<Findings> {
    const TABLE: &str = "Telemetry";
    let by = |key, mode| PartitioningPolicy::new(Some(HashPolicy::new(key, 128, mode)), None);
    let by_day = RangePolicy {
        override_creation_time: true,
        ..RangePolicy::new("Timestamp", Timespan::days(1))
    };
    let plans = [
        (
            0.0,
            by("TenantId", AssignmentMode::Uniform),
            &[("Tenant filter", Kind::KeyFilter), ("Nothing to prune", Kind::NoGain)][..],
        ),
        (
            0.0,
            by("DeviceId", AssignmentMode::ByPartition),
            &[("Device aggregation", Kind::KeyAggregation)],
        ),
        (
            1.0,
            PartitioningPolicy::new(None, Some(by_day)),
            &[("Backfill by time", Kind::TimeFilter)],
        ),
    ];
    let mut lines = Vec::new();
    for (number, (out_of_order, policy, kinds)) in plans.into_iter().enumerate() {
        let input = scratch.join(format!("input-{out_of_order}"));
        if !input.exists() {
            Sample { rows, out_of_order, ..Sample::default() }.write(&input, limits)?;
        }
        let load = |label: &str, policy: Option<PartitioningPolicy>| {
            let quiet =
                Options { progress: std::sync::Arc::new(windrow::Silent), ..limits.clone() };
            let root = scratch.join(format!("{label}-{number}"));
            let database = Database::create(&root, quiet)?;
            database.ingest(
                TABLE,
                &SourceFiles::find(&[&input])?,
                &IngestOptions { partition: policy.is_some(), policy, ..IngestOptions::default() },
            )?;
            Database::open(&root, limits.clone())
        };
        let (laid_out, arrival) = (load("partitioned", Some(policy))?, load("arrival", None)?);
        laid_out.merge(None)?;
        let table = laid_out.snapshot()?.table(TABLE)?.clone();
        let mut suites = Vec::new();
        for (name, kind) in kinds {
            suites.extend(
                kind.suite(&laid_out, &table)?
                    .map(|suite| Suite { name: (*name).to_owned(), ..suite }),
            );
        }
        lines.extend(compare(&laid_out, &arrival, TABLE, &suites, options)?);
    }
    let about = format!(
        "Each suite runs on {} of generated telemetry, under the policy that is meant for it.",
        counted(rows, "row")
    );
    findings("What pruning gains".to_owned(), about, &lines)
}

fn compare(
    laid_out: &Database,
    arrival: &Database,
    table: &str,
    suites: &[Suite],
    options: BenchOptions,
) -> Result<Vec<Line>> {
    let (progress, now) = (&laid_out.options().progress, (laid_out.options().clock)());
    let targets = [(laid_out, true), (laid_out, false), (arrival, true)]
        .map(|(database, prune)| Target { database, prune, now });
    progress.start("Timing queries", (suites.len() * targets.len()) as u64);
    let mut lines: Vec<Line> = Vec::new();
    for Suite { name, queries } in suites {
        let expected: Vec<_> =
            queries.iter().map(|asked| targets[1].answer(asked)).try_collect()?;
        let first = lines.len();
        for (target, layout) in targets.iter().zip(LAYOUTS) {
            let (mut answers, mut explained) = ("equal", Vec::new());
            for (asked, expected) in queries.iter().zip(&expected) {
                answers = answers.max(target.answer(asked)?.check(
                    expected,
                    asked,
                    target.profile(asked)?.has_ties,
                    layout,
                )?);
                explained.push(target.analyze(asked)?);
            }
            let runs: Vec<_> = CLIENTS
                .iter()
                .map(|(_, clients)| target.times(queries, *clients, options.period))
                .try_collect()?;
            let (snapshot, times) = (target.database.snapshot()?, runs[0].0.clone());
            lines.push(Line {
                query: name.clone(),
                layout,
                speedup: percentile(&times, 0.5)
                    / percentile(lines.get(first).map_or(&times, |line| &line.times), 0.5),
                times,
                rates: std::array::from_fn(|index| runs[index].1),
                extents_scanned: explained.iter().map(|one| one.extents_scanned).sum::<u64>()
                    as f64
                    / queries.len() as f64,
                extents_total: explained[0].extents_total,
                bytes_read: explained
                    .iter()
                    .flat_map(|one| &one.analysis)
                    .map(|one| one.bytes_read)
                    .sum::<u64>()
                    / queries.len() as u64,
                size_on_disk: snapshot.totals(snapshot.table(table)?)?.bytes,
                answers,
            });
            progress.advance(1);
        }
    }
    Ok(lines)
}

fn findings(title: String, about: String, lines: &[Line]) -> Result<Findings> {
    let mut listing = Listing::of(lines)
        .text("Query", |line| Some(line.query.clone()))
        .text("Layout", |line| Some(line.layout.to_owned()))
        .real("Speedup", 2, |line| Some(line.speedup))
        .real("P50Ms", 2, |line| Some(percentile(&line.times, 0.5)))
        .real("P99Ms", 2, |line| Some(percentile(&line.times, 0.99)))
        .long("Runs", |line| Some(line.times.len() as u64));
    for (index, (name, _)) in CLIENTS.into_iter().enumerate() {
        listing = listing.real(name, 1, |line| Some(line.rates[index]));
    }
    let rows = listing
        .real("ExtentsScanned", 1, |line| Some(line.extents_scanned))
        .long("Extents", |line| Some(line.extents_total))
        .long("BytesRead", |line| Some(line.bytes_read))
        .long("SizeOnDisk", |line| Some(line.size_on_disk))
        .text("Answers", |line| Some(line.answers.to_owned()))
        .finish()?;
    let chart = |layout: &str| {
        let bars = lines
            .iter()
            .filter(|line| line.layout == layout)
            .map(|line| (line.query.clone(), line.speedup));
        Chart::Ranking {
            title: format!("Speed-up over the same query {layout}"),
            unit: "Times as fast",
            bars: bars.collect(),
        }
    };
    let key = "Speedup is how many times as fast the table is as laid out, by median. Qps4 is queries a second with four clients. \
               With under 100 runs, P99Ms is the slowest.";
    let (sections, charts) =
        (vec![Section { title: "Measurements", rows }], vec![chart(LAYOUTS[2]), chart(LAYOUTS[1])]);
    Ok(Findings { title, sections, notes: vec![about, key.to_owned()], charts })
}
