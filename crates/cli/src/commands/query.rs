//! `query`, `run` and `explain`.

use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use windrow::{Database, Query, statements};

use super::{Context, read_text};
use crate::args::How;
use crate::output::{Format, say};

fn of(text: &str, How { sql, no_prune }: How) -> Query<'_> {
    Query { prune: !no_prune, ..if sql { Query::sql(text) } else { Query::kql(text) } }
}

pub(super) fn query(context: &Context, database: &Database, text: &str, how: How) -> Result<()> {
    let rows = database.query(of(text, how))?;
    context.output().print(&rows.schema(), rows.map(|batch| Ok(batch?)))
}

/// Stops at the first statement that fails.
pub(super) fn run(context: &Context, file: &Path, how: How) -> Result<()> {
    let (statements, database, output) =
        (statements(&read_text(file)?), context.open()?, context.output());
    ensure!(
        !output.is_binary() || statements.len() == 1,
        "this output format holds one result, so the file must have one query"
    );
    for (index, (line, text)) in statements.iter().enumerate() {
        if index > 0 && matches!(output, Format::Table | Format::Csv) {
            say("")?;
        }
        query(context, &database, text, how)
            .with_context(|| format!("{}, in the query from line {line}", file.display()))?;
    }
    Ok(())
}

pub(super) fn explain(context: &Context, text: &str, how: How, analyze: bool) -> Result<()> {
    let explanation = context.open()?.explain(of(text, how), analyze)?;
    match context.output() {
        Format::Table => say(explanation.to_string().trim_end()),
        Format::Json => say(&serde_json::to_string_pretty(&explanation)?),
        Format::Jsonl => say(&serde_json::to_string(&explanation)?),
        Format::Csv | Format::Parquet | Format::Xlsx => {
            bail!("an explanation is not rows; use --output table, json or jsonl")
        }
    }
}
