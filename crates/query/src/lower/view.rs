//! Materialized views. A view's extents hold partial results, with one or more rows for each group.
//! Reading it combines those with the partial results of the source's newer rows, so an answer never
//! depends on how far maintenance has come.

use std::sync::Arc;

use datafusion::logical_expr::ident;
use windrow_kql::{self as kql, Block, ExprKind, Operator, Span};
use windrow_model::{Commit, Table};

use super::names::{Bound, Names};
use super::naming::{Outputs, private_name};
use super::scalar::Scalar;
use super::scope::Scope;
use super::summarize::{Grouping, Summary};
use super::{Lowered, Lowerer, Relation, Result, wrong};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ViewPart {
    /// What a query sees.
    Answer,
    /// The same, of the stored rows alone.
    Materialized,
    /// The partial results of the source's rows that the view does not have yet.
    Newer,
    /// Those and the stored ones, combined to one row for each group.
    Compacted,
}

impl Lowerer<'_> {
    pub(crate) fn view(&self, table: &Arc<Table>, part: ViewPart) -> Result<Lowered> {
        self.view_rows(table, part)?.finish()
    }

    pub(super) fn view_rows(&self, table: &Arc<Table>, part: ViewPart) -> Result<Relation> {
        let view = table
            .view
            .as_ref()
            .ok_or_else(|| wrong(Span::default(), "it is a table, and not a materialized view"))?;
        let source = self.extents(&self.scope.find_table(&view.source)?, view.cursor)?;
        let (Summary { rows: newer, folds }, keys) =
            self.partial_results(&kql::parse(&view.query)?, &view.source, source)?;
        if part == ViewPart::Newer {
            return Ok(newer);
        }
        // The source may have gained columns, or widened them, since the stored rows were made.
        let (stored, shape) = (self.extents(table, Commit::default())?, newer.all_columns());
        let own = stored.all_columns();
        let aligned = shape.columns.iter().map(|(name, Scalar { kind, span, .. })| {
            Ok((
                name.clone(),
                own.get(name).map_or_else(
                    || Scalar::null(kind.clone(), *span),
                    |value| value.clone().to(kind),
                )?,
            ))
        });
        let stored = stored.project(aligned.collect::<Result<_>>()?)?;
        let is_current = || {
            Result::Ok(match self.scope.loads() {
                Some(snapshot) => snapshot
                    .loads_after(&*self.scope.find_table(&view.source)?, view.cursor)?
                    .is_empty(),
                None => true,
            })
        };
        let rows = Relation::union_of(if part == ViewPart::Materialized || is_current()? {
            vec![stored]
        } else {
            vec![stored, newer]
        })?;
        let Some(keys) = keys else { return Ok(rows.labelled(&table.name)) };

        let mut grouping = Grouping::default();
        let mut outputs: Outputs = shape.columns[..keys]
            .iter()
            .map(|(name, key)| (name.clone(), grouping.key(key.clone())))
            .collect();
        for (fold, names) in folds {
            let parts = fold.apply(
                &grouping,
                names.iter().filter_map(|name| shape.get(name).cloned()).collect(),
                true,
            )?;
            let values = if part == ViewPart::Compacted { parts } else { fold.finish(parts)? };
            names.iter().zip(values).for_each(|(name, value)| outputs.set(name, value));
        }
        Ok(grouping.apply(rows, outputs)?.labelled(&table.name))
    }

    /// The view's query over `rows` of its source, and the number of its keys if it summarizes.
    fn partial_results(
        &self,
        query: &Block,
        source: &str,
        rows: Relation,
    ) -> Result<(Summary, Option<usize>)> {
        let names = self.define(&query.statements, Names::default())?;
        let (head, operators) = match &query.result.kind {
            ExprKind::Pipe(head, operators) => (&**head, &operators[..]),
            _ => (&query.result, &[][..]),
        };
        if head.kind != ExprKind::Name(source.to_owned())
            || matches!(names.get(source), Some(Bound::Table(_)))
        {
            return Err(wrong(
                head.span,
                format!("a materialized view's query must start with its source, `{source}`"),
            ));
        }
        let scope = Scope::new(self, &names);
        let Some(((word, Operator::Summarize { aggregates, by }), earlier)) =
            operators.split_last()
        else {
            return Ok((Summary { rows: scope.pipe(rows, operators)?, folds: Vec::new() }, None));
        };
        // Without a key, no rows would still give a partial result.
        let any_row = by.is_empty().then(|| (private_name("all", 0), Scalar::long(0, word.span)));
        let Summary { rows, folds } =
            scope.summarize_by(scope.pipe(rows, earlier)?, aggregates, by, any_row, true)?;
        let kept = rows
            .all_columns()
            .columns
            .into_iter()
            .filter(|(_, value)| value.expr != ident(private_name("all", 0)))
            .collect();
        Ok((Summary { rows: rows.project(kept)?, folds }, Some(by.len())))
    }
}
