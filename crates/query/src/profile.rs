//! What a query asks of a table's layout, and what a finished query cost.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use windrow_model::{ColumnType, ExtentMeta, HashFunction, HashKey, KeyType, Timestamp, Totals};

use crate::Result;
use crate::provider::{ExtentTable, scans_in};
use crate::prune::Pruned;

/// A query that touches more partitions than this says nothing about which are hot.
const MOST_PARTITIONS_LISTED: usize = 64;

/// What a query asks of the layout.
#[derive(Debug, Clone)]
pub struct Profile {
    /// One for each time that the query reads a table.
    pub scans: Vec<ScanProfile>,
    /// The columns that rows are grouped or joined by.
    pub grouped: BTreeSet<String>,
    /// The query keeps some of several equal rows, so two right answers may differ.
    pub has_ties: bool,
}

#[derive(Debug, Clone)]
pub struct ScanProfile {
    pub table: String,
    /// The columns that would prune this scan as a key: a hash key, or a range key if datetime.
    pub pruning: BTreeSet<String>,
    /// No row before this, by the table's time column, can match.
    pub earliest: Option<Timestamp>,
    /// What the present layout leaves to scan.
    pub extents: Vec<Arc<ExtentMeta>>,
}

impl Profile {
    /// `earlier` are the subqueries that ran while `plan` was made.
    pub(crate) fn of(earlier: &[LogicalPlan], plan: &LogicalPlan) -> Result<Self> {
        let scans = earlier.iter().chain([plan]).map(scans_in).flatten_ok().map(|found| {
            let (table, scan) = found?;
            Ok(ScanProfile::of(&table, &*table.prune(&scan.filters)?))
        });
        let mut profile = Self {
            scans: scans.collect::<Result<_>>()?,
            grouped: BTreeSet::new(),
            has_ties: false,
        };
        plan.apply_with_subqueries(|node| {
            let keys: Vec<&Expr> = match node {
                LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.iter().collect(),
                LogicalPlan::Join(join) => join.on.iter().flat_map(|(left, right)| [left, right]).collect(),
                _ => Vec::new(),
            };
            let columns = keys.into_iter().filter_map(|key| Some(key.clone().unalias().try_as_col()?.name.clone()));
            profile.grouped.extend(columns);
            let picks_a_row = |expr: &Expr| {
                let names = ["arg_max", "arg_min", "first_value", "last_value", "make_list", "make_set"];
                matches!(expr.clone().unalias(), Expr::AggregateFunction(call) if names.contains(&call.func.name()))
            };
            profile.has_ties |= match node {
                LogicalPlan::Aggregate(aggregate) => aggregate.aggr_expr.iter().any(picks_a_row),
                LogicalPlan::Sort(sort) => sort.fetch.is_some(),
                other => matches!(other, LogicalPlan::Limit(_) | LogicalPlan::Window(_)),
            };
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(profile)
    }
}

impl ScanProfile {
    fn of(table: &ExtentTable, Pruned { predicate, extents, .. }: &Pruned) -> Self {
        let would_prune = |name: &String, kind: &ColumnType| {
            let key_type = if kind.is_text() { KeyType::Text } else { KeyType::Integer };
            let key = HashKey {
                column: name.clone(),
                levels: Vec::new(),
                key_type,
                function: HashFunction::XxHash64,
                count: 2,
                seed: 1,
            };
            if kind.is_datetime() {
                predicate.restricts(name)
            } else {
                predicate.partitions(&key).is_some()
            }
        };
        let columns = table
            .table
            .schema
            .columns
            .iter()
            .filter(|column| would_prune(&column.name, &column.kind));
        Self {
            table: table.table.name.clone(),
            pruning: columns.map(|column| column.name.clone()).collect(),
            earliest: table
                .table
                .time_column
                .as_ref()
                .and_then(|name| predicate.least(name))
                .map(Timestamp),
            extents: extents.clone(),
        }
    }
}

/// The first grouping that rows meet on their way up `plan`, if there is one.
pub(crate) fn first_grouping(plan: &LogicalPlan) -> Option<&LogicalPlan> {
    let is_grouping =
        matches!(plan, LogicalPlan::Aggregate(aggregate) if !aggregate.group_expr.is_empty());
    plan.inputs().into_iter().find_map(first_grouping).or(is_grouping.then_some(plan))
}

/// What a query took, without the time that its reader spent between batches.
#[derive(Debug, Clone, Default)]
pub struct Cost {
    /// For planning and running.
    pub time: Duration,
    /// One for each time that the query reads a table.
    pub scans: Vec<ScanCost>,
}

/// What pruning left for one scan.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ScanCost {
    /// The table's name.
    pub table: String,
    /// The table's key definition at the time, as it prints.
    pub keys: Option<String>,
    /// Whether no filter picked partitions.
    pub is_fan_out: bool,
    /// The extents to open.
    pub extents: u64,
    /// The rows in them.
    pub rows: u64,
    /// The leading values of the partitions that were scanned, unless they were many or all.
    pub partitions: Vec<i64>,
    /// The hash partitions that the filters pick, whether or not their rows are partitioned yet.
    #[serde(skip)]
    pub picked: BTreeSet<u32>,
}

impl ScanCost {
    pub(crate) fn of(table: &ExtentTable, pruned: &Pruned) -> Self {
        let Totals { extents, rows, .. } = Totals::of(&pruned.extents);
        let is_fan_out = crate::explain::fan_out(table, pruned).is_some();
        let current = pruned
            .extents
            .iter()
            .filter(|extent| !is_fan_out && table.table.is_partitioned(extent));
        let partitions =
            current.filter_map(|extent| Some(extent.partition.as_ref()?.value.leading())).unique();
        let partitions: Vec<i64> = partitions.take(MOST_PARTITIONS_LISTED + 1).collect();
        let key = table.table.definition().and_then(|definition| definition.hash.as_ref());
        Self {
            picked: key.and_then(|key| pruned.predicate.partitions(key)).unwrap_or_default(),
            table: table.table.name.clone(),
            keys: table.table.definition().map(ToString::to_string),
            is_fan_out,
            extents,
            rows,
            partitions: if partitions.len() > MOST_PARTITIONS_LISTED {
                Vec::new()
            } else {
                partitions
            },
        }
    }
}
