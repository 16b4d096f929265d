//! Tabular operators, but for those that have a module of their own.

use datafusion::common::ScalarValue;
use datafusion::functions::math::expr_fn::{isnan, random};
use datafusion::logical_expr::{Expr, SortExpr, ident, lit, when};
use itertools::Itertools;
use windrow_kql::{self as kql, ExprKind, Name, Named, Operator, Pattern, SortKey, Span};
use windrow_model::ColumnType;

use super::names::Bound;
use super::naming::Outputs;
use super::scalar::Scalar;
use super::scope::Scope;
use super::{Relation, Result, wrong};

/// What a materialized view may do before its `summarize`.
fn works_row_by_row(operator: &Operator) -> bool {
    use Operator::{
        As, Extend, MvExpand, Parse, Project, ProjectAway, ProjectKeep, ProjectRename,
        ProjectReorder, Where,
    };
    matches!(
        operator,
        Where(_)
            | Project(_)
            | ProjectAway(_)
            | ProjectKeep(_)
            | ProjectRename(_)
            | ProjectReorder(_)
            | Extend(_)
            | Parse(_)
            | MvExpand { .. }
            | As(_)
    )
}

/// NaN as null, for the operations that Kusto has pass over it.
pub(super) fn without_nan(real: &Expr) -> Result<Expr> {
    Ok(when(isnan(real.clone()), lit(ScalarValue::Float64(None))).otherwise(real.clone())?)
}

/// `expr`, unnamed, for an operator that stands for another.
fn unnamed(kind: ExprKind, span: Span) -> Named {
    Named { names: Vec::new(), expr: kql::Expr { kind, span } }
}

impl Scope<'_> {
    pub(super) fn pipe(
        &self,
        mut rows: Relation,
        operators: &[(Name, Operator)],
    ) -> Result<Relation> {
        let mut names = self.names.clone();
        for (word, operator) in operators {
            if !works_row_by_row(operator) {
                self.lowerer.runner(word.span, &format!("`{}` here", word.text))?;
            }
            rows = Scope::new(self.lowerer, &names)
                .apply(rows, operator, word.span)?
                .checked(word.span)?;
            if let Operator::As(name) = operator {
                names = names.with(&name.text, Bound::Table(rows.clone()));
            }
        }
        Ok(rows)
    }

    fn apply(&self, rows: Relation, operator: &Operator, span: Span) -> Result<Relation> {
        match operator {
            Operator::Where(condition) => {
                let mut condition =
                    self.in_order_over(&rows).scalar(condition)?.into_condition()?;
                rows.with_windows(self.lowerer, vec![&mut condition])?.filter(condition.expr)
            }
            Operator::Project(columns) => {
                let mut outputs = Outputs::default();
                for named in columns {
                    outputs.add_named(named, self.in_order_over(&rows).scalar(&named.expr)?)?;
                }
                self.project(rows, outputs)
            }
            Operator::ProjectAway(patterns) => self.keep(rows, patterns, false, span),
            Operator::ProjectKeep(patterns) => self.keep(rows, patterns, true, span),
            Operator::ProjectRename(pairs) => self.rename(rows, pairs),
            Operator::ProjectReorder(patterns) => self.reorder(rows, patterns),
            Operator::Extend(columns) => self.extend(rows, columns),
            Operator::Serialize(columns) => {
                self.extend(Relation { is_ordered: true, ..rows }, columns)
            }
            Operator::Summarize { aggregates, by } => self.summarize(rows, aggregates, by),
            Operator::Count(name) => {
                let (function, default) =
                    (Name { text: "count".into(), span }, Name { text: "Count".into(), span });
                let count = unnamed(ExprKind::Call { function, args: Vec::new() }, span);
                self.summarize(
                    rows,
                    &[Named { names: vec![name.clone().unwrap_or(default)], ..count }],
                    &[],
                )
            }
            Operator::Distinct(keys) if keys[0].expr.kind == ExprKind::Star => {
                let all =
                    rows.columns.columns.iter().map(|column| {
                        unnamed(ExprKind::Name(column.name.clone()), keys[0].expr.span)
                    });
                let all = all.collect_vec();
                self.summarize(rows, &[], &all)
            }
            Operator::Distinct(keys) => self.summarize(rows, &[], keys),
            Operator::Take(count) => {
                let count = self.row_count(count)?;
                rows.then(|plan| plan.limit(0, Some(count)))
            }
            Operator::Sample(count) => {
                let count = self.row_count(count)?;
                Relation { is_ordered: false, ..rows }
                    .sorted(vec![random().sort(true, true)])?
                    .then(|plan| plan.limit(0, Some(count)))
            }
            Operator::Sort(keys) => self.sort(rows, keys),
            Operator::Top { count, by } => {
                let count = self.row_count(count)?;
                self.sort(rows, by)?.then(|plan| plan.limit(0, Some(count)))
            }
            Operator::Join(join) => self.join(rows, join),
            Operator::Union(union) => self.union(Some(rows), union, span),
            Operator::MakeSeries(series) => self.make_series(rows, series),
            Operator::MvExpand { expansions, index, bags_as_pairs, limit } => {
                let limit = limit.as_ref().map_or(Ok(usize::MAX), |limit| self.row_count(limit))?;
                self.mv_expand(rows, expansions, index.as_ref(), *bags_as_pairs, limit)
            }
            Operator::Parse(parse) => self.parse(rows, parse),
            Operator::GetSchema => rows.described(),
            Operator::As(name) => Ok(rows.labelled(&name.text)),
            Operator::Invoke { function, args } => match self.call(function, Some(rows), args)? {
                Some(Bound::Table(rows)) => Ok(rows),
                _ => Err(wrong(
                    function.span,
                    "expected a function here that takes a table and gives one",
                )),
            },
            Operator::Render(render) => Ok(Relation { render: Some(render.clone()), ..rows }),
        }
    }

    fn project(&self, rows: Relation, mut outputs: Outputs) -> Result<Relation> {
        rows.with_windows(
            self.lowerer,
            outputs.columns.iter_mut().map(|(_, value)| value).collect(),
        )?
        .project(outputs)
    }

    /// An expression sees the columns that the same `extend` made before it.
    fn extend(&self, mut rows: Relation, columns: &[Named]) -> Result<Relation> {
        let mut outputs = rows.all_columns();
        for (index, named) in columns.iter().enumerate() {
            let is_new =
                |name: &String| outputs.get(name).is_some_and(|value| value.expr != ident(name));
            let value = match self.in_order_over(&rows).scalar(&named.expr) {
                Ok(value)
                    if !value.expr.column_refs().iter().any(|column| is_new(&column.name)) =>
                {
                    value
                }
                Err(error) if index == 0 => return Err(error),
                _ => {
                    rows = self.project(rows, outputs)?.checked(named.expr.span)?;
                    outputs = rows.all_columns();
                    self.in_order_over(&rows).scalar(&named.expr)?
                }
            };
            outputs.extend_with(named, value)?;
        }
        self.project(rows, outputs)
    }

    /// Fails if a pattern without a wildcard names no column.
    fn check_patterns<'p>(
        &self,
        rows: &Relation,
        patterns: impl Iterator<Item = &'p Pattern>,
    ) -> Result<()> {
        patterns.filter(|pattern| !pattern.is_wild).try_for_each(|Pattern { name, .. }| {
            self.over(rows).column(&name.text, name.span).map(drop)
        })
    }

    fn keep(
        &self,
        rows: Relation,
        patterns: &[Pattern],
        keeps_matches: bool,
        span: Span,
    ) -> Result<Relation> {
        self.check_patterns(&rows, patterns.iter())?;
        let all = rows.all_columns().columns.into_iter();
        let kept: Outputs = all
            .filter(|(name, _)| {
                patterns.iter().any(|pattern| pattern.matches(name)) == keeps_matches
            })
            .collect();
        if kept.columns.is_empty() {
            Err(wrong(span, "this leaves no column"))
        } else {
            rows.project(kept)
        }
    }

    fn rename(&self, rows: Relation, pairs: &[(Name, Name)]) -> Result<Relation> {
        pairs
            .iter()
            .try_for_each(|(_, old)| self.over(&rows).column(&old.text, old.span).map(drop))?;
        let mut outputs = Outputs::default();
        for (name, value) in rows.all_columns().columns {
            let new = pairs
                .iter()
                .find(|(_, old)| old.text == name)
                .or(pairs.iter().find(|(new, _)| new.text == name));
            outputs.add(new.map(|(new, _)| new), Some(&name), value)?;
        }
        rows.project(outputs)
    }

    fn reorder(&self, rows: Relation, patterns: &[(Pattern, Option<bool>)]) -> Result<Relation> {
        self.check_patterns(&rows, patterns.iter().map(|(pattern, _)| pattern))?;
        let (mut rest, mut ordered) = (rows.all_columns().columns, Vec::new());
        for (pattern, ascending) in patterns {
            let mut matched = rest.extract_if(.., |(name, _)| pattern.matches(name)).collect_vec();
            if let Some(ascending) = ascending {
                matched.sort_by(|(a, _), (b, _)| if *ascending { a.cmp(b) } else { b.cmp(a) });
            }
            ordered.extend(matched);
        }
        rows.project(ordered.into_iter().chain(rest).collect())
    }

    pub(super) fn row_count(&self, count: &kql::Expr) -> Result<usize> {
        let value = self.scalar(count)?;
        let rows = value
            .exact_constant()
            .filter(|_| value.is_integer())
            .and_then(|rows| usize::try_from(rows).ok());
        rows.ok_or_else(|| wrong(count.span, "expected a number of rows here, such as 10"))
    }

    fn sort(&self, rows: Relation, keys: &[SortKey]) -> Result<Relation> {
        let mut sorts: Vec<SortExpr> = Vec::new();
        for &SortKey { ref expr, ascending, nulls_first } in keys {
            let key: Scalar = self.over(&rows).scalar(expr)?.ordered()?;
            match key.kind {
                // NaN goes between the nulls and the numbers.
                ColumnType::Real => sorts.extend([
                    without_nan(&key.expr)?.sort(ascending, nulls_first),
                    key.expr.is_null().sort(!nulls_first, false),
                ]),
                _ => sorts.push(key.expr.sort(ascending, nulls_first)),
            }
        }
        Relation { is_ordered: true, ..rows }.sorted(sorts)
    }
}
