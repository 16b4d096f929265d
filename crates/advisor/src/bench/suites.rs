//! The built-in queries, made to fit a table's keys.

use arrow::util::display::array_value_to_string;
use itertools::Itertools;
use windrow::{Database, Query};
use windrow_model::{Column, ColumnType, RangeValue, Table, TimeRange, Timespan, Timestamp};

use crate::Result;
use crate::workload::Asked;

/// How many keys, or days, a suite takes in turn.
const VARIANTS: usize = 16;

/// Queries of one shape, which are timed together.
pub(super) struct Suite {
    pub(super) name: String,
    pub(super) queries: Vec<Asked>,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    KeyFilter,
    KeyAggregation,
    TimeFilter,
    NoGain,
}

/// A KQL string literal.
fn string(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'").replace('\n', "\\n"))
}

fn name(text: &str) -> String {
    format!("[{}]", string(text))
}

impl Kind {
    pub(super) const ALL: [Self; 4] =
        [Self::KeyFilter, Self::KeyAggregation, Self::TimeFilter, Self::NoGain];

    /// `None` if the table lacks the kind of key that the suite is about.
    pub(super) fn suite(self, database: &Database, table: &Table) -> Result<Option<Suite>> {
        let from = name(&table.name);
        let definition = table.definition();
        let key = definition
            .and_then(|keys| keys.hash.as_ref())
            .and_then(|key| table.schema.column(&key.column).ok());
        let range = definition.and_then(|keys| keys.range.as_ref());
        let is_measure = |column: &&Column| {
            Some(*column) != key
                && matches!(column.kind, ColumnType::Int | ColumnType::Long | ColumnType::Real)
        };
        let measure =
            table.schema.columns.iter().rfind(is_measure).map(|column| name(&column.name));
        let totals = measure
            .as_ref()
            .map_or("count()".to_owned(), |measure| format!("count(), avg({measure})"));

        let (title, texts) = match (self, key, range) {
            (Self::KeyFilter, Some(key), _) => {
                let filter = |value| {
                    format!("{from} | where {} == {value} | summarize {totals}", name(&key.name))
                };
                (
                    format!("Filter on {}", key.name),
                    key_values(database, table, key)?.into_iter().map(filter).collect(),
                )
            }
            (Self::KeyAggregation, Some(key), _) => {
                let latest = table.time_column.as_ref().map(|time| {
                    format!("arg_max({})", [name(time)].into_iter().chain(measure).join(", "))
                });
                (
                    format!("Aggregate by {}", key.name),
                    vec![format!(
                        "{from} | summarize {} by {}",
                        latest.unwrap_or(totals),
                        name(&key.name)
                    )],
                )
            }
            (Self::TimeFilter, _, Some(range)) => {
                let column = name(&range.column);
                let filter = |TimeRange { min, max }| {
                    format!(
                        "{from} | where {column} between (datetime({min}) .. datetime({max})) | summarize {totals}"
                    )
                };
                (
                    format!("Filter on {}", range.column),
                    range_values(database, table, range.span())?.into_iter().map(filter).collect(),
                )
            }
            (Self::NoGain, ..) => {
                ("Nothing to prune".to_owned(), vec![format!("{from} | summarize {totals}")])
            }
            _ => return Ok(None),
        };
        let queries: Vec<Asked> = texts.into_iter().map(Asked::kql).collect();
        Ok((!queries.is_empty()).then_some(Suite { name: title, queries }))
    }
}

/// Keys of random rows, as literals, so that each is asked for about as often as it writes.
fn key_values(database: &Database, table: &Table, key: &Column) -> Result<Vec<String>> {
    let [column, from] = [&key.name, &table.name].map(|name| crate::scratch::quoted(name));
    let sql = format!(
        "SELECT {column} FROM {from} WHERE {column} IS NOT NULL ORDER BY random() LIMIT {VARIANTS}"
    );
    let mut values = Vec::new();
    for batch in
        database.engine()?.query(database.snapshot()?, Query::sql(&sql), Timestamp::UNIX_EPOCH)?
    {
        let batch = batch?;
        for row in 0..batch.num_rows() {
            let text = array_value_to_string(batch.column(0), row)?;
            values.push(if key.kind.is_text() { string(&text) } else { format!("long({text})") });
        }
    }
    Ok(values)
}

/// Evenly spaced ranges that have rows.
fn range_values(database: &Database, table: &Table, size: Timespan) -> Result<Vec<TimeRange>> {
    let extents = database.snapshot()?.extents(table)?;
    let starts = extents.iter().filter_map(|extent| match extent.range_value()? {
        RangeValue::Start(start) => Some(start),
        RangeValue::Outlier => None,
    });
    let starts: Vec<Timestamp> = starts.sorted().dedup().collect();
    let range = |&min: &Timestamp| TimeRange { min, max: min + Timespan(size.0 - 1_000) };
    Ok(starts.iter().step_by(starts.len().div_ceil(VARIANTS).max(1)).map(range).collect())
}
