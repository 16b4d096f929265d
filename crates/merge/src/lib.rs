//! Combining the extents of one partition into fewer, larger ones.
//!
//! [`plan_merges`] chooses from metadata, the extent crate writes the new files, and a catalog
//! transaction swaps in a batch of them. A batch whose sources have gone is abandoned.

mod plan;

use std::cmp::Reverse;

pub use plan::{MergePlan, plan_background_merges, plan_merges};
use windrow_catalog::{Catalog, CatalogError, Operation, Rewritten, Staging};
use windrow_extent::{ExtentError, Job, Resources, Rewrite, run_jobs};
use windrow_model::{Extents, Table, Timestamp, Totals};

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
                done.extend(run_plans(catalog, table, batch, resources, clock)?);
            }
        }
        if done.len() == before {
            return Ok(done);
        }
    }
}

/// Carries out `plans` in one commit. The caller holds the snapshot that they are from.
pub fn run_plans(
    catalog: &Catalog,
    table: &Table,
    plans: &[MergePlan],
    resources: Resources,
    clock: &(dyn Fn() -> Timestamp + Sync),
) -> Result<Vec<Operation>> {
    let staging = catalog.stage(&table.name)?;
    let rewritten = execute(table, plans, &staging, resources, clock)?;
    Ok(catalog.swap(staging, table, &rewritten)?.into_operations())
}

/// Writes and syncs the extents of `plans`.
pub fn execute(
    table: &Table,
    plans: &[MergePlan],
    staging: &Staging,
    resources: Resources,
    clock: &(dyn Fn() -> Timestamp + Sync),
) -> Result<Vec<Rewritten>> {
    let jobs =
        plans.iter().map(|plan| Job { work: plan.kind, sources: Extents(plan.sources.clone()) });
    Ok(run_jobs(table, jobs.collect(), staging, resources, clock)?)
}
