//! `join` and `lookup`.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::logical_expr::expr_rewriter::normalize_col;
use datafusion::logical_expr::{
    self as plan, Expr, JoinConstraint, JoinType, LogicalPlan, LogicalPlanBuilder, ident, lit,
};
use windrow_kql::{Join, JoinKind};
use windrow_model::ColumnType;

use super::naming::{Outputs, private_name};
use super::relation::on_column;
use super::scalar::Scalar;
use super::scope::Scope;
use super::{Relation, Result, aggregates, compare};
use crate::functions::arg_extreme;

/// What a kind of join does with one side.
#[derive(Clone, Copy)]
struct Side {
    is_shown: bool,
    /// A row that matches nothing is in the result.
    keeps_unmatched: bool,
}

fn sides(kind: JoinKind) -> (JoinType, [Side; 2]) {
    let (matched, all) = (
        Side { is_shown: true, keeps_unmatched: false },
        Side { is_shown: true, keeps_unmatched: true },
    );
    let hidden = Side { is_shown: false, keeps_unmatched: false };
    match kind {
        JoinKind::InnerUnique | JoinKind::Inner => (JoinType::Inner, [matched, matched]),
        JoinKind::LeftOuter => (JoinType::Left, [all, matched]),
        JoinKind::RightOuter => (JoinType::Right, [matched, all]),
        JoinKind::FullOuter => (JoinType::Full, [all, all]),
        JoinKind::LeftSemi => (JoinType::LeftSemi, [matched, hidden]),
        JoinKind::RightSemi => (JoinType::RightSemi, [hidden, matched]),
        JoinKind::LeftAnti => (JoinType::LeftAnti, [all, hidden]),
        JoinKind::RightAnti => (JoinType::RightAnti, [hidden, all]),
    }
}

impl Scope<'_> {
    /// Null keys match each other.
    pub(super) fn join(&self, mut left: Relation, join: &Join) -> Result<Relation> {
        let (mut right, (join_type, [left_side, right_side])) =
            (self.table(&join.right)?.visible()?, sides(join.kind));
        let mut keys = Vec::new();
        for (ours, theirs) in &join.on {
            let pair = [
                self.over(&left).column(&ours.text, ours.span)?.ordered()?,
                self.over(&right).column(&theirs.text, theirs.span)?.ordered()?,
            ];
            // A filter on one side's key also rules out rows of the other, where it can prune.
            let is_alike = pair[0].kind == pair[1].kind && pair[0].kind != ColumnType::Real;
            if is_alike && self.lowerer.scope.prune {
                let [of_left, of_right] =
                    [(&left, ours), (&right, theirs)].map(|(rows, key)| known_of(rows, &key.text));
                right = passed(right, of_left, &theirs.text, right_side)?;
                left = passed(left, of_right, &ours.text, left_side)?;
            }
            keys.push(pair);
        }
        if join.kind == JoinKind::InnerUnique {
            left = one_row_for_each(
                left,
                &join.on.iter().map(|(ours, _)| &*ours.text).collect::<Vec<_>>(),
            )?;
        }

        // The right side's columns go by names that the left side cannot have.
        let theirs = right.all_columns().columns;
        let private = |name: &str| private_name("right", right.columns.position(name).unwrap_or(0));
        let renamed = right
            .clone()
            .project(theirs.iter().map(|(name, value)| (private(name), value.clone())).collect())?;
        let (left_plan, right_plan) = (left.plan.clone().build()?, renamed.plan.clone().build()?);
        // Strings are never null, and comparing without regard to nulls is faster.
        let has_nulls = keys.iter().flatten().any(|key| key.kind != ColumnType::String);
        let mut on = Vec::new();
        for ([ours, theirs], (_, name)) in keys.into_iter().zip(&join.on) {
            let (ours, theirs) =
                compare::aligned(ours, Scalar { expr: ident(private(&name.text)), ..theirs })?;
            on.push((normalize_col(ours, &left_plan)?, normalize_col(theirs, &right_plan)?));
        }
        let nulls =
            if has_nulls { NullEquality::NullEqualsNull } else { NullEquality::NullEqualsNothing };
        let joined = plan::Join::try_new(
            Arc::new(left_plan),
            Arc::new(right_plan),
            on,
            None,
            join_type,
            JoinConstraint::On,
            nulls,
            false,
        )?;

        let mut outputs = Outputs::default();
        let shown = |value: Scalar, other: Side| {
            if other.keeps_unmatched { value.never_null_text() } else { value }
        };
        for (name, value) in left.all_columns().columns.into_iter().filter(|_| left_side.is_shown) {
            outputs.set(&name, shown(value, right_side));
        }
        for (name, value) in theirs.into_iter().filter(|_| right_side.is_shown) {
            if !join.is_lookup || join.on.iter().all(|(_, key)| key.text != name) {
                outputs.add(
                    None,
                    Some(&name),
                    shown(Scalar { expr: ident(private(&name)), ..value }, left_side),
                )?;
            }
        }
        let rows = Relation::combining(
            LogicalPlanBuilder::from(LogicalPlan::Join(joined)),
            left.columns.clone(),
            &[&left, &renamed],
        );
        let is_left_whole = left_side.is_shown && !right_side.keeps_unmatched;
        let known = if is_left_whole { left.known } else { Vec::new() };
        Relation { has_row_facts: left.has_row_facts && is_left_whole, known, ..rows }
            .project(outputs)
    }
}

fn known_of(rows: &Relation, column: &str) -> Vec<Expr> {
    rows.known
        .iter()
        .filter(|(name, _)| name == column)
        .map(|(_, condition)| condition.clone())
        .collect()
}

/// `rows` without those whose `key` fails the other side's `conditions`, if such rows are dropped anyway.
fn passed(rows: Relation, conditions: Vec<Expr>, key: &str, side: Side) -> Result<Relation> {
    let mut conditions = conditions.into_iter().filter(|_| !side.keeps_unmatched);
    conditions.try_fold(rows, |rows, condition| match on_column(condition, key)? {
        condition if known_of(&rows, key).contains(&condition) => Ok(rows),
        condition => rows.filter(condition),
    })
}

/// Each column is its own aggregate, so that unused ones are not read. All see the same rows in the
/// same order and keep the first, so they agree on the row.
fn one_row_for_each(rows: Relation, keys: &[&str]) -> Result<Relation> {
    let (mut outputs, mut groups, mut firsts) = (Outputs::default(), Vec::new(), Vec::new());
    for (name, value) in rows.all_columns().columns {
        if keys.contains(&&*name) {
            groups.push(ident(&name));
            outputs.set(&name, value);
        } else {
            let first = private_name("first", firsts.len());
            firsts.push(arg_extreme(true, vec![lit(0_i64), value.expr.clone()]).alias(&first));
            outputs.set(&name, aggregates::field_of(ident(first), 1, value));
        }
    }
    Relation { has_row_facts: false, ..rows }
        .then(|plan| plan.aggregate(groups, firsts))?
        .project(outputs)
}
