//! What a query reads, stage by stage, and which of its filters could not help.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, TableScan};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};
use itertools::Itertools;
use serde::Serialize;
use windrow_model::text::{counted, size, thousands};
use windrow_model::{Timestamp, Totals};

use crate::Result;
use crate::provider::{ExtentTable, scans_in};
use crate::prune::{Pruned, matching_rows, pages_size};

/// The figures are sums over the query's scans. An extent counts as scanned if it is opened.
#[derive(Debug, Clone, Serialize)]
pub struct Explanation {
    /// Extents in the tables.
    pub extents_total: u64,
    /// Extents that pruning left.
    pub extents_scanned: u64,
    /// Rows in the tables.
    pub rows_total: u64,
    /// Rows in the scanned extents.
    pub rows_scanned: u64,
    /// Present if the query was run.
    #[serde(flatten)]
    pub analysis: Option<Analysis>,
    /// One for each time that the query reads a table.
    pub scans: Vec<ScanExplanation>,
    /// The filters that could not prune, each with the reason.
    pub unused_filters: Vec<UnusedFilter>,
}

#[derive(Debug, Clone, Serialize)]
pub struct ScanExplanation {
    pub table: String,
    pub stages: Vec<Stage>,
    /// Why every partition is read, if it is.
    pub fan_out: Option<String>,
    /// Scanned extents that are not partitioned under the current policy.
    pub extents_unpartitioned: u64,
}

/// What is left after one way of pruning.
#[derive(Debug, Clone, Serialize)]
pub struct Stage {
    pub stage: &'static str,
    pub extents: u64,
    pub rows: u64,
    pub bytes: u64,
}

#[derive(Debug, Clone, Serialize)]
pub struct UnusedFilter {
    pub filter: String,
    pub reason: String,
}

/// Measurements from running the query.
#[derive(Debug, Clone, Serialize)]
pub struct Analysis {
    pub rows_returned: u64,
    /// Bytes of the pages that were decoded, as stored.
    pub bytes_read: u64,
    /// Bytes that were sent between threads by hash, or on workers, between those.
    pub bytes_shuffled: u64,
    /// Bytes of results that workers sent on to be gathered in one place.
    pub bytes_gathered: u64,
    pub milliseconds: f64,
    /// Empty unless the query ran on workers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeWork>,
}

/// What a query made its workers do.
#[derive(Debug, Clone, Default)]
pub struct Traffic {
    pub bytes_shuffled: u64,
    pub bytes_gathered: u64,
    pub nodes: Vec<NodeWork>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct NodeWork {
    /// The worker's URL.
    pub node: String,
    pub extents_scanned: u64,
    pub rows_scanned: u64,
    pub bytes_read: u64,
}

impl Traffic {
    /// Of a plan that ran in this process.
    pub(crate) fn within(plan: &Arc<dyn ExecutionPlan>) -> Self {
        Self { bytes_shuffled: shuffled(plan), ..Self::default() }
    }
}

impl Analysis {
    /// `bytes_read` are those of this process.
    pub(crate) fn new(
        traffic: Traffic,
        rows_returned: u64,
        bytes_read: u64,
        took: Duration,
    ) -> Self {
        let Traffic { bytes_shuffled, bytes_gathered, nodes } = traffic;
        let bytes_read = bytes_read + nodes.iter().map(|node| node.bytes_read).sum::<u64>();
        Self {
            rows_returned,
            bytes_read,
            bytes_shuffled,
            bytes_gathered,
            milliseconds: took.as_secs_f64() * 1e3,
            nodes,
        }
    }
}

fn shuffled(plan: &Arc<dyn ExecutionPlan>) -> u64 {
    let is_shuffle = plan.is::<RepartitionExec>()
        && matches!(plan.output_partitioning(), Partitioning::Hash(..));
    let bytes = plan
        .metrics()
        .filter(|_| is_shuffle)
        .and_then(|all| all.sum(|one| one.value().name() == "output_bytes"));
    bytes.map_or(0, |bytes| bytes.as_usize() as u64)
        + plan.children().into_iter().map(shuffled).sum::<u64>()
}

/// `earlier` are the subqueries that ran while `plan` was made.
pub(crate) fn explain(
    earlier: &[LogicalPlan],
    plan: &LogicalPlan,
    analysis: Option<Analysis>,
) -> Result<Explanation> {
    let (mut scans, mut unused_filters, mut totals, mut scanned) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut is_pruning = true;
    for found in earlier.iter().chain([plan]).map(scans_in).flatten_ok() {
        let (table, scan) = found?;
        let (total, pruned) = (
            table.scope.snapshot().map_or(Ok(Totals::default()), |all| all.totals(&table.table))?,
            table.prune(&scan.filters)?,
        );
        let (pages, columns) = within_extents(&table, &scan, &pruned)?;
        let stages = [
            ("table", total),
            ("hash partition", pruned.after_hash),
            ("range partition", pruned.after_range),
            ("column bounds", Totals::of(&pruned.extents)),
            ("page index", pages),
            ("columns used", columns),
        ];
        let waiting = pruned
            .extents
            .iter()
            .filter(|e| table.table.definition().is_some() && !table.table.is_partitioned(e));
        scans.push(ScanExplanation {
            table: table.table.name.clone(),
            stages: stages
                .map(|(stage, Totals { extents, rows, bytes })| Stage {
                    stage,
                    extents,
                    rows,
                    bytes,
                })
                .into(),
            fan_out: fan_out(&table, &pruned),
            extents_unpartitioned: waiting.count() as u64,
        });
        unused_filters
            .extend(scan.filters.iter().filter_map(|filter| why_unused(&table, &pruned, filter)));
        totals.push(total);
        scanned.push(Totals::of(&pruned.extents));
        is_pruning &= table.scope.prune;
    }
    let reason = match is_pruning {
        true => {
            "it applies to the result of a later step, such as summarize or take, and not to stored rows"
        }
        false => "pruning is switched off",
    };
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::Filter(filter) = node {
            let unused =
                |filter| UnusedFilter { filter: describe(filter), reason: reason.to_owned() };
            unused_filters.extend(split_conjunction(&filter.predicate).into_iter().map(unused));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let (total, scanned): (Totals, Totals) = (totals.into_iter().sum(), scanned.into_iter().sum());
    Ok(Explanation {
        extents_total: total.extents,
        extents_scanned: scanned.extents,
        rows_total: total.rows,
        rows_scanned: scanned.rows,
        analysis,
        scans,
        unused_filters,
    })
}

/// What the page index leaves: in all columns, and in those that the scan reads.
fn within_extents(
    table: &ExtentTable,
    scan: &TableScan,
    pruned: &Pruned,
) -> Result<(Totals, Totals)> {
    let filtered: Vec<&String> =
        scan.filters.iter().flat_map(Expr::column_refs).map(|column| &column.name).collect();
    let is_read = |name: &String| {
        filtered.contains(&name) || scan.projected_schema.has_column_with_unqualified_name(name)
    };
    let (mut pages, mut read_bytes) = (Totals::default(), 0);
    for extent in &pruned.extents {
        let file = table.scope.open(&table.table, extent)?;
        let rows_before = pages.rows;
        for (run, &rows) in extent.runs.iter().enumerate() {
            let kept = matching_rows(
                &pruned.predicate,
                &table.table.schema,
                &file,
                run,
                &(0..rows as usize),
            );
            pages.rows += kept.iter().map(|rows| rows.len() as u64).sum::<u64>();
            for column in &extent.schema.columns {
                let bytes = pages_size(&file, run, &column.name, &kept);
                pages.bytes += bytes;
                read_bytes += if is_read(&column.name) { bytes } else { 0 };
            }
        }
        pages.extents += u64::from(pages.rows > rows_before);
    }
    Ok((pages, Totals { bytes: read_bytes, ..pages }))
}

pub(crate) fn fan_out(table: &ExtentTable, pruned: &Pruned) -> Option<String> {
    let reason =
        match table.table.definition().map(|definition| (&definition.hash, &definition.range)) {
            Some((Some(key), _)) if pruned.predicate.partitions(key).is_none() => {
                format!("no filter picks values of the key `{}` with == or in", key.column)
            }
            Some((None, Some(key))) if !pruned.predicate.restricts(&key.column) => {
                format!("no filter is on the key `{}`", key.column)
            }
            Some(_) => return None,
            None => "the table has no partitioning policy".to_owned(),
        };
    Some(format!("fan-out: {reason}"))
}

fn why_unused(table: &ExtentTable, pruned: &Pruned, filter: &Expr) -> Option<UnusedFilter> {
    let predicate = table.predicate(filter);
    let key = table.table.definition().and_then(|definition| definition.hash.as_ref());
    let is_on_key = |name: &str| filter.column_refs().iter().any(|column| column.name == name);
    let misses_key =
        key.is_some_and(|key| is_on_key(&key.column) && pruned.predicate.partitions(key).is_none());
    let reason = predicate.why_unusable().or(misses_key.then_some(
        "only == and in, with every side of an `or` on the key, pick hash partitions; it is used for bounds alone",
    ))?;
    Some(UnusedFilter { filter: describe(filter), reason: reason.to_owned() })
}

/// A filter much as the user wrote it, without the planner's types and table names.
fn describe(expr: &Expr) -> String {
    const MOST_ITEMS: usize = 5;
    let operand = |expr: &Expr| match expr {
        Expr::BinaryExpr(_) => format!("({})", describe(expr)),
        _ => describe(expr),
    };
    let list = |items: &[Expr]| {
        let more = if items.len() > MOST_ITEMS { ", ..." } else { "" };
        format!("({}{more})", items.iter().take(MOST_ITEMS).map(describe).join(", "))
    };
    match expr {
        Expr::Column(column) => column.name.clone(),
        Expr::Alias(alias) => describe(&alias.expr),
        Expr::Cast(cast) => describe(&cast.expr),
        Expr::Literal(ScalarValue::TimestampMicrosecond(Some(micros), _), _) => {
            Timestamp::from_micros(*micros).to_string()
        }
        Expr::Literal(value, _) => value
            .try_as_str()
            .flatten()
            .map_or_else(|| value.to_string(), |text| format!("{text:?}")),
        Expr::Not(inner) => format!("not({})", describe(inner)),
        Expr::ScalarFunction(call) => format!("{}{}", call.name(), list(&call.args)),
        Expr::InList(InList { expr, list: items, negated }) => {
            format!("{} {}in {}", operand(expr), if *negated { "!" } else { "" }, list(items))
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let op = match op {
                Operator::Eq | Operator::IsNotDistinctFrom => "==".to_owned(),
                Operator::IsDistinctFrom => "!=".to_owned(),
                other => other.to_string().to_lowercase(),
            };
            format!("{} {op} {}", operand(left), operand(right))
        }
        other => other.human_display().to_string(),
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "Scans {} of {} extents, holding {} of {} rows.",
            thousands(self.extents_scanned),
            thousands(self.extents_total),
            thousands(self.rows_scanned),
            thousands(self.rows_total)
        )?;
        for scan in &self.scans {
            writeln!(f, "\n{:<22} {:>9} {:>15} {:>11}", scan.table, "Extents", "Rows", "Bytes")?;
            for Stage { stage, extents, rows, bytes } in &scan.stages {
                writeln!(
                    f,
                    "  {stage:<20} {:>9} {:>15} {:>11}",
                    thousands(*extents),
                    thousands(*rows),
                    size(*bytes)
                )?;
            }
            if let Some(fan_out) = &scan.fan_out {
                writeln!(f, "{fan_out}")?;
            }
            if scan.extents_unpartitioned > 0 {
                let extents = counted(scan.extents_unpartitioned, "scanned extent");
                writeln!(
                    f,
                    "Not partitioned under the current policy: {extents}; see `windrow partition`"
                )?;
            }
        }
        for UnusedFilter { filter, reason } in &self.unused_filters {
            writeln!(f, "Could not use `{filter}`: {reason}")?;
        }
        let Some(Analysis {
            rows_returned,
            bytes_read,
            bytes_shuffled,
            bytes_gathered,
            milliseconds,
            nodes,
        }) = &self.analysis
        else {
            return Ok(());
        };
        let (rows, read, shuffled) =
            (counted(*rows_returned, "row"), size(*bytes_read), size(*bytes_shuffled));
        writeln!(
            f,
            "\nReturned {rows} in {milliseconds:.1} ms; read {read} and shuffled {shuffled}."
        )?;
        for NodeWork { node, extents_scanned, rows_scanned, bytes_read } in nodes {
            let (extents, rows) =
                (counted(*extents_scanned, "extent"), counted(*rows_scanned, "row"));
            writeln!(f, "  {node} scanned {extents} of {rows}, and read {}.", size(*bytes_read))?;
        }
        nodes
            .iter()
            .take(1)
            .try_for_each(|_| writeln!(f, "  Together they sent back {}.", size(*bytes_gathered)))
    }
}
