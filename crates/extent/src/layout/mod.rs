//! The kernel that lays rows out: it reads sources and writes sorted extents.
//!
//! Rows are taken in passes that fit the memory limit. A pass reads only the key and time columns
//! to decide where each row goes (`plan`), and then moves the other columns a few at a time
//! (`waves`), so its size is set by the widest column and not by the whole row.
//!
//! Rows move in two hops, each within the processor's cache. As a block of rows is decoded, it is
//! split by partition. An extent then gathers its rows from one short stretch of each block.

mod assign;
pub(crate) mod column;
mod order;
mod pass;
mod plan;
pub(crate) mod text;
mod waves;

use std::collections::HashSet;
use std::sync::Arc;

use rayon::prelude::*;
use windrow_model::{ExtentMeta, KeyDefinition, Lineage, OriginId, Partition, Schema, Table};

use self::pass::Passes;
pub use self::pass::{pass_share, rebuild_memory};
use self::plan::Plan;
use crate::write::FileFormat;
use crate::{Destination, ParquetSource, Resources, Result, Source, map_limited};

/// The least memory for a pass in arrival order. With less, wide rows would give short extents.
pub(crate) const ARRIVAL_PASS_BYTES: u64 = 256 << 20;

/// Which rows share an extent.
#[derive(Clone)]
pub enum Cut {
    /// Neighbours in the sources, up to the size cap.
    Arrival,
    /// Those of one partition. One that is over the size cap is split in sort order.
    Partitions(Arc<KeyDefinition>),
    /// All of them, which the caller knows to be in this partition and to fit in memory.
    Whole(Option<Partition>),
    /// The same, but split in sort order at the size cap.
    Sorted(Partition),
}

impl Cut {
    fn definition(&self) -> Option<&Arc<KeyDefinition>> {
        match self {
            Self::Arrival => None,
            Self::Partitions(definition) | Self::Sorted(Partition { definition, .. }) => {
                Some(definition)
            }
            Self::Whole(partition) => partition.as_ref().map(|partition| &partition.definition),
        }
    }
}

/// The extents to make from a run of sources.
pub struct Rewrite<'a> {
    /// Gives the schema, the sort order and the size cap.
    pub table: &'a Table,
    pub cut: Cut,
    pub lineage: Lineage,
    /// For rows that are being loaded. Rows from extents keep their own.
    pub origin: Option<OriginId>,
    pub destination: &'a Destination<'a>,
    pub resources: Resources<'a>,
}

impl Rewrite<'_> {
    /// The progress steps that rewriting `rows` rows under `schema` reports.
    pub fn steps(schema: &Schema, rows: u64) -> u64 {
        rows * (schema.columns.len() as u64 + 1)
    }

    /// Writes the extents. Sources are opened only as the passes reach them. Before a
    /// pass writes, `planned` hears how many rows it has and how many extents it will make.
    pub fn run(
        &self,
        sources: impl Iterator<Item = Result<Arc<dyn Source>>> + Send,
        planned: impl Fn(u64, u64) + Sync,
    ) -> Result<Vec<ExtentMeta>> {
        let sort_columns = self.table.sort_columns(self.cut.definition().map(|key| &**key));
        let mut format = FileFormat::new(&self.table.schema, &sort_columns)?;
        for target in &mut format.targets {
            target.has_bloom_filter = self.table.index.columns.contains(&target.column.name);
        }
        let keys = plan::key_columns(&format, &self.cut);
        // A longer pass gives a partition fewer extents. In arrival order a pass is one extent anyway,
        // so several run at once.
        let needed = if matches!(self.cut, Cut::Arrival) { ARRIVAL_PASS_BYTES } else { u64::MAX };
        let (at_once, Resources { memory, .. }) = self.resources.shared(needed);
        let limits = pass::Limits { memory, extent_rows: self.table.sharding.max_rows as usize };
        let passes = Passes::new(sources, &format.columns, &keys, &self.cut, limits);
        let written = map_limited(passes, at_once, |pass| {
            let pass = pass?;
            let plan = Plan::new(&pass, &format, &self.cut)?;
            planned(pass.rows() as u64, plan.outputs.len() as u64);
            waves::write(self, &pass, &format, plan)
        });
        let mut extents: Vec<ExtentMeta> = written?.into_iter().flatten().collect();
        if self.table.overrides_creation_time() {
            let partitioned = extents.iter_mut().filter(|extent| self.table.is_partitioned(extent));
            partitioned.for_each(ExtentMeta::override_creation_time);
        }
        Ok(extents)
    }
}

/// How many partitions the rows of `sources` fall into, from their key columns alone.
pub fn count_partitions(
    sources: &[Arc<ParquetSource>],
    schema: &Schema,
    definition: &KeyDefinition,
) -> Result<u64> {
    let groups = sources.iter().flat_map(|source| {
        source.row_groups().enumerate().map(move |(group, rows)| (source, group, rows))
    });
    let partitions = groups.par_bridge().map(|(source, group, rows)| {
        let read = |name: &String| {
            let column = schema.columns.iter().find(|column| column.name == *name)?;
            let all = 0..rows;
            Some(source.read(group, column, &[all], pass::BLOCK_ROWS, crate::TextForm::Coded))
        };
        let mut hashed = definition.hash.as_ref().and_then(|key| read(&key.column)).transpose()?;
        let mut timed = definition.range.as_ref().and_then(|key| read(&key.column)).transpose()?;
        let mut assigner = assign::Assigner::new(definition);
        let mut seen = HashSet::new();
        for _ in 0..rows.div_ceil(pass::BLOCK_ROWS) {
            let keys = hashed.as_mut().and_then(Iterator::next).transpose()?;
            let times = timed.as_mut().and_then(Iterator::next).transpose()?;
            seen.extend(
                assigner.split(keys.as_ref(), times.as_ref()).parts.iter().map(|part| part.0),
            );
        }
        Ok(seen)
    });
    let all: Result<HashSet<_>> = partitions.try_reduce(HashSet::new, |mut all, more| {
        all.extend(more);
        Ok(all)
    });
    Ok(all?.len() as u64)
}
