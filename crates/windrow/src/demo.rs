//! The whole job on generated telemetry, with the same queries measured before and after.

use std::path::Path;
use std::time::{Duration, Instant};

use windrow_model::text::{counted, size};

use crate::{
    Database, IngestOptions, Options, Policy, PolicyKind, Query, Result, Sample, SourceFiles,
};

const TABLE: &str = "Telemetry";
const POLICY: &str = r#"{"PartitionKeys": [{"ColumnName": "TenantId", "Kind": "Hash"}]}"#;
const TIMED_RUNS: usize = 5;

/// What [`run_demo`] measured.
#[derive(Debug, Clone)]
pub struct Demo {
    /// What each step did, and how long it took.
    pub steps: Vec<(String, Duration)>,
    /// Each before and after partitioning.
    pub queries: Vec<DemoQuery>,
}

/// One query of the demo.
#[derive(Debug, Clone)]
pub struct DemoQuery {
    /// What it asks, in words.
    pub title: &'static str,
    /// Its KQL.
    pub text: String,
    /// In arrival order.
    pub before: Measurement,
    /// Partitioned by tenant.
    pub after: Measurement,
}

/// A query's cost on one layout.
#[derive(Debug, Clone, Copy)]
pub struct Measurement {
    /// The median of five runs.
    pub time: Duration,
    /// Extents that pruning left.
    pub extents_scanned: u64,
    /// Extents in the table.
    pub extents_total: u64,
}

/// Runs the demo on `rows` rows in the empty `folder`.
pub fn run_demo(folder: &Path, rows: u64, options: &Options) -> Result<Demo> {
    let sample = Sample { rows, ..Sample::default() };
    let of_tenant = format!("{TABLE} | where TenantId == '{}'", sample.tenant_id(100));
    let queries = [
        (
            "One tenant's errors by day",
            format!(
                "{of_tenant} and Severity == 'Error' | summarize count() by bin(Timestamp, 1d)"
            ),
        ),
        ("One tenant's last 100 rows", format!("{of_tenant} | top 100 by Timestamp desc")),
        (
            "Totals by tenant",
            format!("{TABLE} | summarize avg(Temperature), sum(Bytes) by TenantId"),
        ),
        (
            "Nothing to prune",
            format!("{TABLE} | where Status == 500 | summarize count() by Region"),
        ),
    ];
    let database = Database::create(&folder.join("database"), options.for_scratch())?;
    let mut steps = Vec::new();
    let mut step = |work: &dyn Fn() -> Result<String>| {
        let started = Instant::now();
        work().map(|done| steps.push((done, started.elapsed())))
    };

    let input = folder.join("input");
    step(&|| {
        let files = sample.write(&input, options)?.len() as u64;
        Ok(format!("Generated {} in {}", counted(rows, "row"), counted(files, "Parquet file")))
    })?;
    step(&|| {
        let written = database
            .ingest(TABLE, &SourceFiles::find(&[&input])?, &IngestOptions::default())?
            .written;
        Ok(format!(
            "Loaded them into {} of {} in all",
            counted(written.extents, "time-ordered extent"),
            size(written.bytes)
        ))
    })?;
    let before: Vec<Measurement> =
        queries.iter().map(|(_, text)| measure(&database, text)).collect::<Result<_>>()?;
    step(&|| {
        database.set_policy(TABLE, &Policy::parse(PolicyKind::Partitioning, POLICY)?)?;
        database.maintain(Some(TABLE))?;
        let extents = database.extents(TABLE)?.num_rows() as u64;
        Ok(format!("Partitioned by TenantId and merged into {}", counted(extents, "extent")))
    })?;
    let queries = queries.into_iter().zip(before).map(|((title, text), before)| {
        Ok(DemoQuery { title, after: measure(&database, &text)?, text, before })
    });
    Ok(Demo { queries: queries.collect::<Result<_>>()?, steps })
}

fn measure(database: &Database, text: &str) -> Result<Measurement> {
    let query = Query::kql(text);
    let mut times = Vec::new();
    for _ in 0..TIMED_RUNS {
        let started = Instant::now();
        database.query(query)?.try_for_each(|batch| batch.map(drop))?;
        times.push(started.elapsed());
    }
    times.sort();
    let scan = database.explain(query, false)?;
    Ok(Measurement {
        time: times[TIMED_RUNS / 2],
        extents_scanned: scan.extents_scanned,
        extents_total: scan.extents_total,
    })
}
