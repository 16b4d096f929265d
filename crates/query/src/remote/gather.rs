//! The rules that decide what each node can do alone, and whether a plan can be sent at all.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::unnest::UnnestExec;
use itertools::Itertools;
use windrow_model::HashKey;

use super::{FragmentExec, Plan, Sender};
use crate::Language;
use crate::scan::ScanExec;

/// Each row is on the node of the hash partition of its value in any of `columns`.
#[derive(Clone)]
struct Placed {
    /// Without its columns' names, so that equal ones place alike.
    key: HashKey,
    columns: Vec<usize>,
}

impl Placed {
    fn is(&self, expr: &Arc<dyn PhysicalExpr>) -> bool {
        expr.downcast_ref::<Column>().is_some_and(|column| self.columns.contains(&column.index()))
    }

    /// For rows whose columns are `exprs`.
    fn through<'a>(&self, exprs: impl Iterator<Item = &'a Arc<dyn PhysicalExpr>>) -> Option<Self> {
        let columns = Vec::from_iter(exprs.positions(|expr| self.is(expr)));
        (!columns.is_empty()).then(|| Self { key: self.key.clone(), columns })
    }
}

/// Steps that a node can run alone.
struct Local {
    plan: Plan,
    placed: Option<Placed>,
    relies_on_keys: bool,
}

enum Part {
    Local(Local),
    Global(Plan),
}

/// It must be the first rule, as it knows only the steps that the planner itself makes.
#[derive(Debug)]
pub(super) struct GatherFragments {
    pub(super) language: Language,
    pub(super) partitions: usize,
}

impl GatherFragments {
    fn close(&self, part: Part) -> Plan {
        match part {
            Part::Global(plan) => plan,
            Part::Local(Local { plan, relies_on_keys, .. }) => {
                let mut fragment = FragmentExec::new(plan, self.language, self.partitions);
                fragment.relies_on_keys = relies_on_keys;
                Arc::new(fragment)
            }
        }
    }

    fn gather(&self, plan: &Plan) -> Result<Part> {
        if let Some(exec) = plan.downcast_ref::<ScanExec>() {
            let placed = exec.scan.placed_by().map(|(key, column)| Placed {
                key: HashKey { column: String::new(), levels: Vec::new(), ..key.clone() },
                columns: vec![column],
            });
            return Ok(Part::Local(Local { plan: plan.clone(), placed, relies_on_keys: false }));
        }
        let gather = |child| stacker::maybe_grow(512 << 10, 8 << 20, || self.gather(child));
        let mut parts: Vec<Part> = plan.children().into_iter().map(gather).try_collect()?;
        let relies_on_keys =
            parts.iter().any(|part| matches!(part, Part::Local(local) if local.relies_on_keys));
        let step = match &mut parts[..] {
            // Each node finds its own first rows, and the sort above finds the first of those.
            [Part::Local(input)] if plan.is::<SortExec>() && plan.fetch().is_some() => {
                input.plan = plan.clone();
                None
            }
            [Part::Local(input)] => unary(plan, input.placed.as_ref()),
            [
                Part::Local(Local { placed: Some(left), .. }),
                Part::Local(Local { placed: Some(right), .. }),
            ] => plan.downcast_ref().and_then(|step| join(step, left, right)),
            _ => None,
        };
        Ok(match step {
            Some((placed, needs_keys)) => Part::Local(Local {
                plan: plan.clone(),
                placed,
                relies_on_keys: relies_on_keys || needs_keys,
            }),
            None => Part::Global(replace_children_if_necessary(
                plan.clone(),
                parts.into_iter().map(|part| self.close(part)).collect(),
            )?),
        })
    }
}

/// If a node can run `step` alone: how its output is placed, and whether it relies on its input's keys.
fn unary(step: &Plan, input: Option<&Placed>) -> Option<(Option<Placed>, bool)> {
    if let Some(filter) = step.downcast_ref::<FilterExec>() {
        let placed = input.filter(|_| filter.projection().is_none()).cloned();
        step.fetch().is_none().then_some((placed, false))
    } else if let Some(projection) = step.downcast_ref::<ProjectionExec>() {
        Some((
            input.and_then(|input| input.through(projection.expr().iter().map(|of| &of.expr))),
            false,
        ))
    } else if let Some(aggregate) = step.downcast_ref::<AggregateExec>() {
        let grouping = aggregate.group_expr();
        let placed = input
            .filter(|_| grouping.is_single())
            .and_then(|input| input.through(grouping.expr().iter().map(|(expr, _)| expr)));
        match aggregate.mode() {
            // The two steps of an ordered aggregate are optimized together, or not at all.
            _ if aggregate.aggr_expr().iter().any(|function| !function.order_bys().is_empty()) => {
                None
            }
            AggregateMode::Partial => Some((placed, false)),
            _ => placed.map(|placed| (Some(placed), true)),
        }
    } else {
        step.is::<UnnestExec>().then_some((None, false))
    }
}

/// The same for a join. A side that may be filled with nulls is no longer placed by its key.
fn join(step: &HashJoinExec, left: &Placed, right: &Placed) -> Option<(Option<Placed>, bool)> {
    let is_on_keys = left.key == right.key
        && step.on().iter().any(|(ours, theirs)| left.is(ours) && right.is(theirs));
    let shifted = right.columns.iter().map(|column| column + step.left().schema().fields().len());
    let columns = match step.join_type() {
        _ if step.contains_projection() => Vec::new(),
        JoinType::Inner => left.columns.iter().copied().chain(shifted).collect(),
        JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => {
            left.columns.clone()
        }
        JoinType::Right => shifted.collect(),
        JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => right.columns.clone(),
        JoinType::Full => Vec::new(),
    };
    // `NOT IN` has to know whether any node has a null.
    (is_on_keys && !step.null_aware)
        .then(|| (Some(Placed { key: left.key.clone(), columns }), true))
}

impl PhysicalOptimizerRule for GatherFragments {
    fn name(&self) -> &'static str {
        "gather_fragments"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        Ok(self.close(self.gather(&plan)?))
    }
}

/// It must be the last rule.
#[derive(Debug)]
pub(super) struct PinUnsendable(pub(super) Arc<Sender>);

impl PhysicalOptimizerRule for PinUnsendable {
    fn name(&self) -> &'static str {
        "pin_unsendable"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        if self.0.can_send(&plan)? {
            return Ok(plan);
        }
        let pin = |step: Plan| {
            let Some(mut fragment) = step.downcast_ref::<FragmentExec>().cloned() else {
                return Ok(Transformed::no(step));
            };
            fragment.is_pinned = true;
            Ok(Transformed::yes(Arc::new(fragment) as _))
        };
        plan.transform_up(pin).data()
    }
}
