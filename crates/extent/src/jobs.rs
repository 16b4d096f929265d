//! Rewriting extents into others, in this process or by a crew of others.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use windrow_catalog::{Drafts, OperationKind, Rewritten, Staging};
use windrow_model::{ExtentMeta, Extents, Lineage, Table, Timestamp};

use crate::{
    Cut, Destination, ExtentFile, Resources, Result, Rewrite, join, map_limited, rebuild_memory,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Work {
    /// Cut the rows by the table's key definition.
    Partition,
    /// Decode the rows, sort them into one run and encode them again.
    Rebuild,
    /// Copy the row groups as they are, each staying a run.
    Join,
    /// Sort the rows of a partition that has outgrown one extent, and cut them into disjoint key ranges.
    Split,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub work: Work,
    pub sources: Extents,
}

/// The new extents of each job.
pub type Outputs = Vec<Vec<ExtentMeta>>;

/// Other processes that can reach the database's files.
pub trait Crew: Sync {
    /// How many there are.
    fn size(&self) -> usize;

    /// Has each job run by [`run_here`] under a lease of `staging`.
    fn run(&self, table: &Table, jobs: &[Job], staging: &Staging, memory: u64) -> Result<Outputs>;
}

/// Writes and syncs the extents of `jobs`, and leaves the commit to the caller.
pub fn run_jobs(
    table: &Table,
    jobs: Vec<Job>,
    staging: &Staging,
    resources: Resources,
    clock: &dyn Fn() -> Timestamp,
) -> Result<Vec<Rewritten>> {
    let started = clock();
    let outputs = match resources.crew {
        None => run_here(table, &jobs, staging, resources)?,
        Some(crew) => crew.run(table, &jobs, staging, resources.memory).inspect(|outputs| {
            let rows = outputs.iter().flatten().map(|extent| extent.rows).sum();
            resources.progress.advance(Rewrite::steps(&table.schema, rows));
        })?,
    };
    let finished = clock();
    let rewritten = jobs.into_iter().zip(outputs).map(|(Job { work, sources }, outputs)| {
        let kind = match work {
            Work::Partition => OperationKind::Partition,
            Work::Join => OperationKind::Merge,
            Work::Rebuild | Work::Split => OperationKind::Rebuild,
        };
        Rewritten { kind, inputs: sources.0, outputs, started, finished }
    });
    Ok(rewritten.collect())
}

/// Runs as many at once as `resources` allow.
pub fn run_here(
    table: &Table,
    jobs: &[Job],
    drafts: &Drafts,
    resources: Resources,
) -> Result<Outputs> {
    let needed = |Job { work, sources }: &Job| match work {
        Work::Partition => resources.memory,
        Work::Join => 1,
        Work::Rebuild | Work::Split => sources.0.iter().map(|extent| rebuild_memory(extent)).sum(),
    };
    let (at_once, resources) = resources.shared(jobs.iter().map(needed).max().unwrap_or(1));
    Destination::write(drafts, |destination| {
        map_limited(jobs, at_once, |job| {
            run(table, job.work, &job.sources.0, destination, resources)
        })
    })
}

fn run(
    table: &Table,
    work: Work,
    sources: &[Arc<ExtentMeta>],
    destination: &Destination,
    resources: Resources,
) -> Result<Vec<ExtentMeta>> {
    let cut = match (work, sources[0].partition.clone()) {
        (Work::Join, _) => {
            let joined = join(sources, destination)?;
            resources.progress.advance(Rewrite::steps(&table.schema, joined.rows));
            return Ok(vec![joined]);
        }
        (Work::Partition, _) => Cut::Partitions(
            table.definition().expect("only a table with a policy has a backlog").clone(),
        ),
        (Work::Split, Some(partition)) => Cut::Sorted(partition),
        (_, partition) => Cut::Whole(partition),
    };
    let files = sources
        .iter()
        .map(|extent| Ok(ExtentFile::open(destination.storage(), extent)?.source as _));
    Rewrite { table, cut, lineage: Lineage::of(sources), origin: None, destination, resources }
        .run(files, |_, _| {})
}
