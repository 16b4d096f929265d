//! Rows part of the way down a pipeline, and the steps that every operator is made of.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::TableReference;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::datasource::{TableProvider, provider_as_source};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, SortExpr, ident};
use windrow_kql::{Render, Span};
use windrow_model::{Column, Schema};

use super::naming::{Outputs, private_name};
use super::scalar::Scalar;
use super::{Lowered, Lowerer, Result, wrong};
use crate::functions::Kernel;
use crate::provider::{query_type, row_fact_columns};
use crate::serial::{ROW_NUMBER, Serial};

/// Planning recurses through a plan, and copies a table for each use of its name.
const MOST_DEPTH: usize = 400;
const MOST_STEPS: usize = 4_000;
/// Pushing a filter down writes out each column's expression, which can double at each projection.
const MOST_WEIGHT: usize = 200;

#[derive(Clone)]
pub(super) struct Relation {
    pub(super) plan: LogicalPlanBuilder,
    /// The plan may have hidden columns too.
    pub(super) columns: Arc<Schema>,
    /// What `union withsource` calls it.
    pub(super) label: Option<String>,
    /// Kusto's "serialized": later operators may rely on the order of the rows.
    pub(super) is_ordered: bool,
    pub(super) has_row_facts: bool,
    /// Conditions on one column each that hold for every row. A join passes them to its other side.
    pub(super) known: Vec<(String, Expr)>,
    pub(super) render: Option<Render>,
    /// For computed columns, how many stored values their expressions would name if written out.
    pub(super) weights: HashMap<String, usize>,
    pub(super) depth: usize,
    pub(super) steps: usize,
}

/// `condition`, which names one column, on the column `name` instead.
pub(super) fn on_column(condition: Expr, name: &str) -> Result<Expr> {
    let rename = |expr| {
        Ok(if let Expr::Column(_) = expr {
            Transformed::yes(ident(name))
        } else {
            Transformed::no(expr)
        })
    };
    Ok(condition.transform_up(rename).data()?)
}

impl Relation {
    pub(super) fn new(plan: LogicalPlanBuilder, columns: Arc<Schema>) -> Self {
        let (label, known, render, weights) = Default::default();
        Self {
            plan,
            columns,
            label,
            is_ordered: false,
            has_row_facts: false,
            known,
            render,
            weights,
            depth: 1,
            steps: 1,
        }
    }

    pub(super) fn of_provider(
        name: &str,
        provider: impl TableProvider,
        columns: Arc<Schema>,
    ) -> Result<Self> {
        let source = provider_as_source(Arc::new(provider));
        Ok(Self::new(
            LogicalPlanBuilder::scan(
                TableReference::bare(if name.is_empty() { "rows" } else { name }),
                source,
                None,
            )?,
            columns,
        ))
    }

    /// For a `plan` that reads all of `inputs`.
    pub(super) fn combining(
        plan: LogicalPlanBuilder,
        columns: Arc<Schema>,
        inputs: &[&Self],
    ) -> Self {
        let mut weights = HashMap::new();
        for (name, &weight) in inputs.iter().flat_map(|input| &input.weights) {
            weights
                .entry(name.clone())
                .and_modify(|known: &mut usize| *known = weight.max(*known))
                .or_insert(weight);
        }
        let depth = inputs.iter().map(|input| input.depth + 1).max().unwrap_or(1);
        Self {
            weights,
            depth,
            steps: inputs.iter().map(|input| input.steps + 1).sum(),
            ..Self::new(plan, columns)
        }
    }

    pub(super) fn labelled(self, label: &str) -> Self {
        Self { label: Some(label.to_owned()), ..self }
    }

    pub(super) fn checked(self, span: Span) -> Result<Self> {
        match self.depth <= MOST_DEPTH && self.steps <= MOST_STEPS {
            true => Ok(self),
            false => Err(wrong(
                span,
                "the query has too many steps once its names are written out; materialize() a part of it",
            )),
        }
    }

    pub(super) fn then(
        self,
        step: impl FnOnce(LogicalPlanBuilder) -> datafusion::error::Result<LogicalPlanBuilder>,
    ) -> Result<Self> {
        Ok(Self { plan: step(self.plan)?, depth: self.depth + 1, steps: self.steps + 1, ..self })
    }

    pub(super) fn all_columns(&self) -> Outputs {
        let column = |Column { name, kind }: &Column| {
            (name.clone(), Scalar::new(ident(name), kind.clone(), Span::default()))
        };
        self.columns.columns.iter().map(column).collect()
    }

    pub(super) fn filter(mut self, condition: Expr) -> Result<Self> {
        for part in split_conjunction(&condition) {
            let is_plain = !part.exists(|expr| Ok(matches!(expr, Expr::ScalarFunction(_))))?;
            if let (true, [column]) = (is_plain, &Vec::from_iter(part.column_refs())[..]) {
                self.known.push((column.name.clone(), part.clone()));
            }
        }
        self.then(|plan| plan.filter(condition))
    }

    pub(super) fn project(mut self, mut outputs: Outputs) -> Result<Self> {
        let (mut known, mut weights) = (Vec::new(), HashMap::new());
        for (name, Scalar { expr, kind, .. }) in &mut outputs.columns {
            for (_, condition) in self
                .known
                .iter()
                .filter(|(column, _)| expr.try_as_col().is_some_and(|of| of.name == *column))
            {
                known.push((name.clone(), on_column(condition.clone(), name)?));
            }
            let uses = expr.column_refs_counts().into_iter();
            let weight = uses
                .map(|(column, uses)| uses * self.weights.get(&column.name).unwrap_or(&1))
                .sum();
            if weight > MOST_WEIGHT {
                // No filter is pushed through a volatile function.
                let same =
                    Kernel::on_arrays("same", (), query_type(kind), |args| Ok(args[0].clone()));
                *expr = same.volatile().call(vec![std::mem::take(expr)]);
            } else if weight > 1 {
                weights.insert(name.clone(), weight);
            }
        }
        let columns =
            outputs.columns.iter().map(|(name, value)| Column::new(name, value.kind.clone()));
        (self.columns, self.known, self.weights) =
            (Arc::new(Schema { columns: columns.collect() }), known, weights);
        // DataFusion drops a projection that equals the one before it, even `x + 1 AS x`. A
        // qualifier of its own makes each differ.
        let qualifier = TableReference::bare(private_name("", self.depth));
        let exprs = outputs.columns.into_iter().map(|(name, Scalar { expr, .. })| {
            match expr == ident(&name) {
                true => expr,
                false => expr.alias_qualified(Some(qualifier.clone()), name),
            }
        });
        let hidden = self.has_row_facts.then(row_fact_columns).into_iter().flatten();
        self.then(|plan| plan.project(exprs.chain(hidden.map(|column| ident(column.name)))))
    }

    /// Without hidden columns.
    pub(super) fn visible(self) -> Result<Self> {
        if self.plan.schema().fields().len() == self.columns.columns.len() {
            return Ok(self);
        }
        let outputs = self.all_columns();
        Self { has_row_facts: false, ..self }.project(outputs)
    }

    /// The same rows in an order that DataFusion keeps, with the hidden column [`ROW_NUMBER`].
    pub(super) fn serialized(self, lowerer: &Lowerer, span: Span) -> Result<Self> {
        let outputs = self.all_columns();
        let rows = self.project(outputs)?;
        let plan = rows.plan.clone().build()?;
        let optimized = lowerer.runner(span, "the order of rows")?.optimize(&plan)?;
        let Self { plan, .. } =
            Self::of_provider("serialized", Serial::new(plan, optimized), rows.columns.clone())?;
        Ok(Self { plan, weights: HashMap::new(), ..rows })
    }

    /// Adds whatever `exprs` need of the order of the rows, and has them refer to it.
    pub(super) fn with_windows(
        mut self,
        lowerer: &Lowerer,
        mut exprs: Vec<&mut Scalar>,
    ) -> Result<Self> {
        let needs_order = |value: &&&mut Scalar| {
            value.expr.column_refs().iter().any(|column| column.name == ROW_NUMBER)
        };
        let Some(span) = exprs.iter().find(needs_order).map(|value| value.span) else {
            return Ok(self);
        };
        self = self.serialized(lowerer, span)?;
        let mut is_partitioned = false;
        while let Some(window) = exprs.iter().find_map(|value| innermost_window(&value.expr)) {
            is_partitioned |= matches!(&window, Expr::WindowFunction(call) if !call.params.partition_by.is_empty());
            let name = private_name("window", self.depth);
            let replace = |expr: Expr| {
                Ok(if expr == window {
                    Transformed::yes(ident(&name))
                } else {
                    Transformed::no(expr)
                })
            };
            for value in &mut exprs {
                value.expr = std::mem::take(&mut value.expr).transform_down(replace).data()?;
            }
            self = self.then(|plan| plan.window([window.alias(&name)]))?;
        }
        if is_partitioned {
            self.then(|plan| plan.sort([ident(ROW_NUMBER).sort(true, true)]))
        } else {
            Ok(self)
        }
    }

    pub(super) fn sorted(self, mut keys: Vec<SortExpr>) -> Result<Self> {
        // DataFusion's top-k fails on rows without columns, which keys such as rand() could leave it.
        if keys.iter().any(|key| key.expr.any_column_refs()) {
            return self.then(|plan| plan.sort(keys));
        }
        let name = private_name("key", self.depth);
        let first = std::mem::replace(&mut keys[0].expr, ident(&name)).alias(name);
        let all: Vec<_> =
            self.plan.schema().columns().into_iter().map(Expr::Column).chain([first]).collect();
        self.then(|plan| plan.project(all)?.sort(keys))
    }

    /// Runs it now. `what` needs that.
    pub(super) fn collect(
        self,
        lowerer: &Lowerer,
        span: Span,
        what: &str,
    ) -> Result<Vec<RecordBatch>> {
        Ok(lowerer.runner(span, what)?.collect(&self.finish()?.plan)?)
    }

    pub(super) fn finish(self) -> Result<Lowered> {
        let Self { plan, columns, render, .. } = self.visible()?;
        Ok(Lowered { plan: plan.build()?, columns, render })
    }
}

fn innermost_window(expr: &Expr) -> Option<Expr> {
    let mut last = None;
    // Children are visited after their parents.
    let _ = expr.apply(|part| {
        last = matches!(part, Expr::WindowFunction(_)).then_some(part).or(last);
        Ok(TreeNodeRecursion::Continue)
    });
    last.cloned()
}
