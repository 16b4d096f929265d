//! Combining the extents of one partition into fewer, larger ones.
//!
//! [`plan_merges`] chooses from metadata, the extent crate writes the new files, and a catalog
//! transaction swaps in a batch of them. A batch whose sources have gone is abandoned.

mod plan;

use std::cmp::Reverse;

pub use plan::{MergeKind, MergePlan, plan_background_merges, plan_merges};
use windrow_catalog::{
    Catalog, CatalogError, Operation, OperationKind, Rewritten, Snapshot, Staging,
};
use windrow_extent::{
    Cut, Destination, ExtentError, ExtentFile, Resources, Rewrite, join, map_limited,
    rebuild_memory,
};
use windrow_model::{Lineage, Table, Timestamp, Totals};

type Result<T> = std::result::Result<T, MergeError>;

/// Plans share a commit, which saves syncs. This many keeps what a crash undoes small.
pub const PLANS_PER_COMMIT: usize = 128;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MergeError {
    #[error(transparent)]
    Extent(#[from] ExtentError),
    #[error(transparent)]
    Catalog(#[from] CatalogError),
}

/// Merges `table`, or all tables, until no plan is left. Returns the operations done.
pub fn merge(
    catalog: &Catalog,
    table: Option<&str>,
    resources: Resources,
    clock: &(dyn Fn() -> Timestamp + Sync),
) -> Result<Vec<Operation>> {
    let mut done = Vec::new();
    loop {
        let snapshot = catalog.snapshot()?;
        let before = done.len();
        for table in snapshot.select_tables(table)? {
            let mut plans =
                plan_merges(table, &snapshot.extents(table)?, resources.memory, clock());
            let rows = |plan: &MergePlan| Totals::of(&plan.sources).rows;
            plans.sort_by_key(|plan| Reverse(rows(plan)));
            if !plans.is_empty() {
                let steps = Rewrite::steps(&table.schema, plans.iter().map(rows).sum());
                resources.progress.start(&format!("Merging {}", table.name), steps);
            }
            for batch in plans.chunks(PLANS_PER_COMMIT) {
                done.extend(run_plans(catalog, &snapshot, table, batch, resources, clock)?);
            }
        }
        if done.len() == before {
            return Ok(done);
        }
    }
}

/// Carries out `plans` in one commit.
pub fn run_plans(
    catalog: &Catalog,
    snapshot: &Snapshot,
    table: &Table,
    plans: &[MergePlan],
    resources: Resources,
    clock: &(dyn Fn() -> Timestamp + Sync),
) -> Result<Vec<Operation>> {
    let staging = catalog.stage(&table.name)?;
    let rewritten = execute(snapshot, table, plans, &staging, resources, clock)?;
    Ok(catalog.swap(staging, table, &rewritten)?.into_operations())
}

/// Writes and syncs the extent of each plan, as many at once as `resources` allow.
pub fn execute(
    snapshot: &Snapshot,
    table: &Table,
    plans: &[MergePlan],
    staging: &Staging,
    resources: Resources,
    clock: &(dyn Fn() -> Timestamp + Sync),
) -> Result<Vec<Rewritten>> {
    let rebuilds = plans.iter().filter(|plan| plan.kind != MergeKind::Join);
    let needed =
        rebuilds.map(|plan| plan.sources.iter().map(|e| rebuild_memory(e)).sum::<u64>()).max();
    let at_once = (resources.memory / needed.unwrap_or(1).max(1))
        .clamp(1, rayon::current_num_threads() as u64);
    let resources = Resources { memory: resources.memory / at_once, ..resources };

    let run = |MergePlan { kind, sources }: &MergePlan, destination: &Destination| {
        let started = clock();
        let (kind, outputs) = match kind {
            MergeKind::Join => {
                let joined = join(snapshot.root(), sources, destination)?;
                resources.progress.advance(Rewrite::steps(&table.schema, joined.rows));
                (OperationKind::Merge, vec![joined])
            }
            MergeKind::Rebuild | MergeKind::Split => {
                let cut = match sources[0].partition.clone() {
                    Some(partition) if *kind == MergeKind::Split => Cut::Sorted(partition),
                    partition => Cut::Whole(partition),
                };
                let rewrite = Rewrite {
                    table,
                    cut,
                    lineage: Lineage::of(sources),
                    origin: None,
                    destination,
                    resources,
                };
                let files = sources
                    .iter()
                    .map(|extent| Ok(ExtentFile::open(snapshot.root(), extent)?.source as _));
                (OperationKind::Rebuild, rewrite.run(files, |_, _| {})?)
            }
        };
        Ok(Rewritten { kind, inputs: sources.clone(), outputs, started, finished: clock() })
    };
    Ok(Destination::write(staging, |destination| {
        map_limited(plans, at_once, |plan| run(plan, destination))
    })?)
}
