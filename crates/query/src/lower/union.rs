//! `union`.

use std::sync::Arc;

use datafusion::logical_expr::{self as plan, LogicalPlan, LogicalPlanBuilder};
use itertools::Itertools;
use windrow_kql::{self as kql, ExprKind, Span, Union, UnionLeg};
use windrow_model::ColumnType;

use super::convert::common_kind;
use super::naming::Outputs;
use super::scalar::Scalar;
use super::scope::Scope;
use super::{Relation, Result, wrong};

impl Scope<'_> {
    /// A name that has several types among the legs gets a column for each, such as `x_long`.
    pub(super) fn union(
        &self,
        first: Option<Relation>,
        union: &Union,
        span: Span,
    ) -> Result<Relation> {
        let mut legs = Vec::from_iter(first);
        for leg in &union.legs {
            match leg {
                UnionLeg::Rows(expr) if union.is_fuzzy && !self.starts_with_a_known_name(expr) => {}
                UnionLeg::Rows(expr) => legs.push(self.table(expr)?),
                UnionLeg::Tables(pattern) => {
                    let tables = self.lowerer.scope.tables();
                    for table in tables
                        .iter()
                        .filter(|table| table.view.is_none() && pattern.matches(&table.name))
                    {
                        legs.push(self.stored_table(&table.name, pattern.name.span)?);
                    }
                }
            }
        }
        let own: Vec<Outputs> = legs.iter().map(Relation::all_columns).collect();
        let typed = |name: &str| {
            own.iter()
                .filter_map(|leg| leg.get(name))
                .filter(|value| value.kind != ColumnType::Null)
                .cloned()
                .collect_vec()
        };
        let (mut columns, mut taken) =
            (Vec::new(), own.iter().flat_map(|leg| &leg.columns).cloned().collect::<Outputs>());
        for (name, value) in own
            .iter()
            .flat_map(|leg| &leg.columns)
            .unique_by(|(name, value)| (name, value.kind.name()))
        {
            let all = typed(name);
            let alike = all
                .iter()
                .filter(|other| other.kind.name() == value.kind.name())
                .cloned()
                .collect_vec();
            if union.is_inner && alike.len() < legs.len() || alike.is_empty() && !all.is_empty() {
                continue;
            }
            let suffixed = format!("{name}_{}", value.kind.name());
            let shown = if alike.len() == all.len() {
                name.clone()
            } else {
                taken.add(None, Some(&suffixed), value.clone())?
            };
            columns.push((
                name,
                shown,
                if alike.is_empty() { ColumnType::Null } else { common_kind(&alike)? },
            ));
        }
        if columns.is_empty() {
            return Err(wrong(
                span,
                "this union has no table, or no column that all of its tables have",
            ));
        }

        let has_row_facts = legs.iter().all(|leg| leg.has_row_facts);
        let align = |(index, (leg, own)): (usize, (Relation, &Outputs))| {
            let mut outputs = Outputs::default();
            if let Some(name) = &union.source_column {
                outputs.set(
                    &name.text,
                    Scalar::text(&leg.label.clone().unwrap_or(format!("union_arg{index}")), span),
                );
            }
            for (name, shown, kind) in &columns {
                let value = own.get(name).filter(|value| value.kind.name() == kind.name());
                outputs.add(
                    None,
                    Some(shown),
                    value.map_or_else(
                        || Scalar::null(kind.clone(), span),
                        |value| value.clone().to(kind),
                    )?,
                )?;
            }
            Relation { has_row_facts, ..leg }.project(outputs)
        };
        Relation::union_of(
            legs.into_iter().zip(&own).enumerate().map(align).collect::<Result<_>>()?,
        )
    }

    fn starts_with_a_known_name(&self, expr: &kql::Expr) -> bool {
        match &expr.kind {
            ExprKind::Pipe(head, _) => self.starts_with_a_known_name(head),
            ExprKind::Name(name) => !matches!(self.named(name, expr.span), Ok(None)),
            _ => true,
        }
    }
}

impl Relation {
    /// `legs` have the same columns, and there is at least one.
    pub(super) fn union_of(mut legs: Vec<Self>) -> Result<Self> {
        if legs.len() == 1 {
            return Ok(Self { is_ordered: false, ..legs.remove(0) });
        }
        let plans = legs
            .iter()
            .map(|leg| Ok(Arc::new(leg.plan.clone().build()?)))
            .collect::<Result<_>>()?;
        let plan = LogicalPlanBuilder::from(LogicalPlan::Union(
            plan::Union::try_new_with_loose_types(plans)?,
        ));
        Ok(Self {
            has_row_facts: legs[0].has_row_facts,
            ..Self::combining(plan, legs[0].columns.clone(), &legs.iter().collect_vec())
        })
    }
}
