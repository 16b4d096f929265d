//! Deciding, from metadata alone, which extents and pages cannot hold a matching row.

mod pages;
mod predicate;
mod translate;

use std::sync::Arc;

pub(crate) use pages::{matching_rows, pages_size};
pub(crate) use predicate::{Predicate, Test};
use windrow_catalog::{CatalogError, Snapshot};
use windrow_model::{
    ColumnStats, Commit, ExtentMeta, KeyDefinition, RangeValue, Table, Totals, Value,
};

/// The extents that a scan has to open.
pub(crate) struct Pruned {
    pub(crate) predicate: Predicate,
    pub(crate) extents: Vec<Arc<ExtentMeta>>,
    pub(crate) after_hash: Totals,
    pub(crate) after_range: Totals,
}

/// Each extent is judged by the key definition that it was built under, whatever the policy is now.
pub(crate) fn prune(
    snapshot: Option<&Snapshot>,
    table: &Table,
    predicate: Predicate,
    after: Commit,
) -> Result<Pruned, CatalogError> {
    let picked = |definition: &KeyDefinition| predicate.partitions(definition.hash.as_ref()?);
    let mut extents =
        snapshot.map_or(Ok(Vec::new()), |snapshot| snapshot.extents_in(table, picked))?;
    extents.retain(|extent| extent.lineage.last_commit > after);
    let after_hash = Totals::of(&extents);
    extents.retain(|extent| range_may_match(&predicate, extent));
    let after_range = Totals::of(&extents);
    extents.retain(|extent| {
        predicate.may_match(&|column, test| {
            let all_null = ColumnStats { nulls: extent.rows, ..ColumnStats::default() };
            test.may_match(extent.stats(column).unwrap_or(&all_null), extent.rows)
                || !extent.has_bounds_for(&table.schema, column)
        })
    });
    Ok(Pruned { predicate, extents, after_hash, after_range })
}

/// Outliers have no range, and are left to their column bounds.
fn range_may_match(predicate: &Predicate, extent: &ExtentMeta) -> bool {
    let key = extent.partition.as_ref().and_then(|partition| partition.definition.range.as_ref());
    let (Some(key), Some(RangeValue::Start(start))) = (key, extent.range_value()) else {
        return true;
    };
    let bounds = Some((Value::Exact(start.0), Value::Exact((start + key.span()).0 - 1)));
    let range = ColumnStats { bounds, ..ColumnStats::default() };
    predicate.may_match(&|column, test| column != key.column || test.may_match(&range, extent.rows))
}
