//! Re-ingesting extents into homogeneous ones.
//!
//! [`plan_operations`] chooses sources from metadata, the extent kernel writes the new files, and
//! one catalog transaction swaps them in. An operation whose sources have gone is abandoned.

mod forecast;
mod plan;

use std::cmp::Reverse;
use std::sync::Arc;

pub use forecast::forecast;
pub use plan::plan_operations;
use windrow_catalog::{Catalog, CatalogError, Operation};
use windrow_extent::{ExtentError, Job, Resources, Rewrite, Work, pass_share, run_jobs};
use windrow_model::{ExtentMeta, Extents, Table, Timestamp, Totals};

type Result<T> = std::result::Result<T, PartitionError>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PartitionError {
    #[error(transparent)]
    Extent(#[from] ExtentError),
    #[error(transparent)]
    Catalog(#[from] CatalogError),
}

/// Partitions `table`, or all tables, until no extent is waiting. Returns the operations done.
///
/// Work goes in rounds. In each, every table with a backlog gets one operation for each worker, the table with the
/// most unpartitioned rows first, so a small table never waits for a large one to finish.
pub fn partition(
    catalog: &Catalog,
    table: Option<&str>,
    resources: Resources,
    clock: &(dyn Fn() -> Timestamp + Sync),
) -> Result<Vec<Operation>> {
    let mut done = Vec::new();
    let mut is_first_round = true;
    loop {
        let snapshot = catalog.snapshot()?;
        let mut round = Vec::new();
        for table in snapshot.select_tables(table)? {
            let room = |extent: &ExtentMeta| pass_share(table, extent, resources.memory);
            let mut operations = plan_operations(table, &snapshot.backlog(table)?, room);
            let backlog: u64 = operations.iter().map(|sources| Totals::of(sources).rows).sum();
            operations.truncate(resources.at_once());
            round.extend((!operations.is_empty()).then_some((backlog, table, operations)));
        }
        if round.is_empty() {
            return Ok(done);
        } else if std::mem::take(&mut is_first_round) {
            let steps = round.iter().map(|(rows, table, _)| Rewrite::steps(&table.schema, *rows));
            resources.progress.start("Partitioning", steps.sum());
        }
        round.sort_by_key(|(backlog, ..)| Reverse(*backlog));
        for (_, table, operations) in round {
            done.extend(run_operations(catalog, table, operations, resources, clock)?);
        }
    }
}

/// Runs `operations`, which [`plan_operations`] chose from a snapshot that the caller holds, in one commit.
pub fn run_operations(
    catalog: &Catalog,
    table: &Table,
    operations: Vec<Vec<Arc<ExtentMeta>>>,
    resources: Resources,
    clock: &(dyn Fn() -> Timestamp + Sync),
) -> Result<Vec<Operation>> {
    let jobs = operations
        .into_iter()
        .map(|sources| Job { work: Work::Partition, sources: Extents(sources) });
    let staging = catalog.stage(&table.name)?;
    let rewritten = run_jobs(table, jobs.collect(), &staging, resources, clock)?;
    Ok(catalog.swap(staging, table, &rewritten)?.into_operations())
}
