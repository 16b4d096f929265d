//! `mv-expand`.

use datafusion::common::{Column, NullHandling, UnnestOptions};
use datafusion::logical_expr::ident;
use windrow_kql::{Expansion, Name};
use windrow_model::ColumnType;

use super::naming::private_name;
use super::scalar::Scalar;
use super::scope::Scope;
use super::{Relation, Result};
use crate::functions::lists;

impl Scope<'_> {
    /// Several values are expanded side by side, and a shorter one is padded with nulls.
    pub(super) fn mv_expand(
        &self,
        rows: Relation,
        expansions: &[Expansion],
        index: Option<&Name>,
        bags_as_pairs: bool,
        limit: usize,
    ) -> Result<Relation> {
        let span = expansions[0].value.expr.span;
        let rows = if rows.is_ordered { rows.serialized(self.lowerer, span)? } else { rows };
        let (mut after, mut lists) = (rows.all_columns(), Vec::new());
        for Expansion { value, kind } in expansions {
            let whole = self
                .over(&rows)
                .scalar(&value.expr)?
                .require("a dynamic value", |value| value.kind.is_dynamic())?;
            let item = Scalar::new(
                ident(private_name("list", lists.len())),
                ColumnType::Dynamic,
                value.expr.span,
            );
            after.extend_with(value, item.to(kind.as_ref().unwrap_or(&ColumnType::Dynamic))?)?;
            lists.push(lists::expanded(whole.to(&ColumnType::Dynamic)?.expr, bags_as_pairs, limit));
        }
        if let Some(name) = index {
            after.add(
                Some(name),
                None,
                Scalar::new(ident(private_name("list", lists.len())), ColumnType::Long, span),
            )?;
            lists.push(lists::indexes(lists.clone()));
        }
        let (mut before, mut unnested) = (rows.all_columns(), Vec::new());
        for (number, list) in lists.into_iter().enumerate() {
            before.set(&private_name("list", number), Scalar::new(list, ColumnType::Null, span));
            unnested.push(Column::new_unqualified(private_name("list", number)));
        }
        let options =
            UnnestOptions { null_handling: NullHandling::Drop, ..UnnestOptions::default() };
        rows.project(before)?
            .then(|plan| plan.unnest_columns_with_options(unnested, options))?
            .project(after)
    }
}
