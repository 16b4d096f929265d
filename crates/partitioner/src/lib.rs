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
use windrow_catalog::{Catalog, CatalogError, Operation, OperationKind, Rewritten, Snapshot};
use windrow_extent::{Cut, Destination, ExtentError, ExtentFile, Resources, Rewrite, pass_share};
use windrow_model::{ExtentMeta, Lineage, Table, Timestamp, Totals};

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
/// Work goes in rounds. In each, every table with a backlog gets one operation, the table with the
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
            let operations = plan_operations(table, &snapshot.backlog(table)?, room);
            let backlog: u64 = operations.iter().map(|sources| Totals::of(sources).rows).sum();
            round.extend(operations.into_iter().next().map(|sources| (backlog, table, sources)));
        }
        if round.is_empty() {
            return Ok(done);
        } else if std::mem::take(&mut is_first_round) {
            let steps = round.iter().map(|(rows, table, _)| Rewrite::steps(&table.schema, *rows));
            resources.progress.start("Partitioning", steps.sum());
        }
        round.sort_by_key(|(backlog, ..)| Reverse(*backlog));
        for (_, table, sources) in round {
            done.extend(run_operation(catalog, &snapshot, table, sources, resources, clock)?);
        }
    }
}

/// Partitions `sources`, which [`plan_operations`] chose, and commits the result.
pub fn run_operation(
    catalog: &Catalog,
    snapshot: &Snapshot,
    table: &Table,
    sources: Vec<Arc<ExtentMeta>>,
    resources: Resources,
    clock: &(dyn Fn() -> Timestamp + Sync),
) -> Result<Vec<Operation>> {
    let started = clock();
    let definition = table.definition().expect("only a table with a policy has a backlog");
    let staging = catalog.stage(&table.name)?;
    let files =
        sources.iter().map(|extent| Ok(ExtentFile::open(snapshot.root(), extent)?.source as _));
    let outputs = Destination::write(&staging, |destination| {
        let (cut, lineage) = (Cut::Partitions(definition.clone()), Lineage::of(&sources));
        Rewrite { table, cut, lineage, origin: None, destination, resources }.run(files, |_, _| {})
    })?;
    let kind = OperationKind::Partition;
    let rewritten = Rewritten { kind, inputs: sources, outputs, started, finished: clock() };
    Ok(catalog.swap(staging, table, &[rewritten])?.into_operations())
}
