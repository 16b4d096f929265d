//! The share of a scan that falls to one node, and the form in which it is sent there.
//!
//! Where a step relies on a key's rows being on one node, each node reads all the extents that are not
//! yet partitioned by that key, and keeps the rows of its own partitions. Storage is shared, so that
//! takes the place of a shuffle.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, Schema};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use serde::{Deserialize, Serialize};
use windrow_model::{
    AssignmentMode, ExtentMeta, Extents, HashKey, KeyType, Table, Totals, node_of_partition,
};

use super::text::decoded;
use super::{Filter, Keep, Scan};
use crate::Language;
use crate::provider::QueryScope;
use crate::prune::{Predicate, Pruned};

/// Which hash partitions of the table's key are a node's own.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Owned(Vec<bool>);

#[derive(Serialize, Deserialize)]
pub(crate) struct SentScan {
    table: Arc<Table>,
    language: Language,
    predicate: Predicate,
    extents: Extents,
    filters: Vec<(Vec<u8>, Vec<usize>)>,
    projection: Vec<usize>,
    limit: Option<usize>,
    owned: Option<Owned>,
}

impl Scan {
    fn key(&self) -> Option<&HashKey> {
        self.table.table.definition()?.hash.as_ref()
    }

    fn is_cut_by_key(&self, extent: &ExtentMeta) -> bool {
        let own =
            extent.partition.as_ref().and_then(|partition| partition.definition.hash.as_ref());
        own.zip(self.key()).is_some_and(|(own, key)| own.partitions_alike(key))
    }

    pub(crate) fn totals(&self) -> Totals {
        Totals::of(&self.pruned.extents)
    }

    /// The key that can decide each row's node, and its place in the output. If most rows are not
    /// partitioned by it, one shuffle is cheaper than every node reading them.
    pub(crate) fn placed_by(&self) -> Option<(&HashKey, usize)> {
        let key = self.key().filter(|_| {
            self.table.scope.prune
                && self.table.table.assignment_mode() == AssignmentMode::ByPartition
        })?;
        let tail = self.pruned.extents.iter().filter(|extent| !self.is_cut_by_key(extent));
        let is_short = 2 * tail.map(|extent| extent.rows).sum::<u64>() <= self.totals().rows;
        let column =
            self.projection.iter().position(|&column| self.column_name(column) == key.column)?;
        is_short.then_some((key, column))
    }

    fn keeping_extents(&self, keep: impl Fn(&ExtentMeta) -> bool) -> Self {
        let extents = self.pruned.extents.iter().filter(|extent| keep(extent)).cloned().collect();
        Self {
            pruned: Arc::new(Pruned::of(self.pruned.predicate.clone(), extents)),
            ..self.clone()
        }
    }

    pub(crate) fn emptied(&self) -> Self {
        self.keeping_extents(|_| false)
    }

    pub(crate) fn on_node(&self, node: usize, nodes: usize, by_key: bool) -> Self {
        let owned = self.key().filter(|_| by_key).map(|key| {
            Owned(
                (0..key.count)
                    .map(|partition| node_of_partition(partition, key.count, nodes) == node)
                    .collect(),
            )
        });
        let is_read = |extent: &ExtentMeta| {
            by_key && !self.is_cut_by_key(extent) || self.table.table.node_of(extent, nodes) == node
        };
        Self { owned, ..self.keeping_extents(is_read) }
    }

    /// If `extent` has rows of other nodes: the key's column, and a function from it to the rows to keep.
    pub(super) fn own_rows_of(
        &self,
        extent: &ExtentMeta,
    ) -> Option<(usize, impl Fn(&ArrayRef) -> Result<BooleanBuffer>)> {
        let (Owned(owned), key) =
            self.owned.as_ref().filter(|_| !self.is_cut_by_key(extent)).zip(self.key())?;
        let is_own = move |partition: Option<u32>| {
            owned[partition.unwrap_or_else(|| key.of_null()) as usize]
        };
        let own_rows = move |keys: &ArrayRef| {
            let keys = decoded(keys)?;
            Ok(match key.key_type {
                KeyType::Text => keys
                    .as_string_view()
                    .iter()
                    .map(|text| is_own(text.map(|text| key.of_text(text.as_bytes()))))
                    .collect(),
                KeyType::Integer => {
                    let keys = cast(&keys, &DataType::Int64)?;
                    let numbers = keys.as_primitive::<Int64Type>();
                    BooleanBuffer::collect_bool(keys.len(), |row| {
                        is_own(numbers.is_valid(row).then(|| key.of_integer(numbers.value(row))))
                    })
                }
            })
        };
        Some((self.table.table.schema.position(&key.column)?, own_rows))
    }

    pub(crate) fn send(
        &self,
        encode: impl Fn(&Arc<dyn PhysicalExpr>) -> Result<Vec<u8>>,
    ) -> Result<SentScan> {
        Ok(SentScan {
            table: self.table.table.clone(),
            language: self.table.language,
            predicate: self.pruned.predicate.clone(),
            extents: Extents(self.pruned.extents.clone()),
            filters: self
                .filters
                .iter()
                .map(|filter| Ok((encode(&filter.expr)?, filter.columns.clone())))
                .collect::<Result<_>>()?,
            projection: self.projection.clone(),
            limit: if let Keep::Any(count) = self.keep { Some(count) } else { None },
            owned: self.owned.clone(),
        })
    }
}

impl SentScan {
    pub(crate) fn receive(
        self,
        scope: &Arc<QueryScope>,
        decode: impl Fn(&[u8], &Schema) -> Result<Arc<dyn PhysicalExpr>>,
    ) -> Result<Scan> {
        let table = scope.table_of(self.table, self.language, None);
        let filter = |(bytes, columns): (Vec<u8>, Vec<usize>)| {
            let schema = Arc::new(table.schema.project(&columns)?);
            Ok(Filter { expr: decode(&bytes, &schema)?, columns, schema })
        };
        Ok(Scan {
            pruned: Arc::new(Pruned::of(self.predicate, self.extents.0)),
            filters: self.filters.into_iter().map(filter).collect::<Result<_>>()?,
            schema: Arc::new(table.schema.project(&self.projection)?),
            projection: self.projection,
            keep: self.limit.map_or(Keep::All, Keep::Any),
            owned: self.owned,
            table,
        })
    }
}
