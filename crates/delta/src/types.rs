//! Which columns Delta Lake can describe.

use std::collections::HashSet;

use serde_json::{Value as Json, json};
use windrow_model::{Column, ColumnType, Schema, TimeUnit};

use crate::{DeltaError, Result};

/// Spark takes these in a name only under column mapping, which needs ids in the files.
const FORBIDDEN: &str = " ,;{}()\n\t=";
const COPY: &str = "publish a copy made with `.set`";

fn refuse(column: &Column, problem: String) -> DeltaError {
    DeltaError::Column { column: column.name.clone(), problem }
}

/// The `schemaString` of a table.
pub(crate) fn describe(schema: &Schema) -> Result<String> {
    let mut seen = HashSet::new();
    let fields = schema
        .columns
        .iter()
        .map(|column| field(column, &mut seen).map_err(|why| refuse(column, why)));
    Ok(json!({"type": "struct", "fields": fields.collect::<Result<Json>>()?}).to_string())
}

fn field(
    Column { name, kind }: &Column,
    seen: &mut HashSet<String>,
) -> std::result::Result<Json, String> {
    if name.contains(|c| FORBIDDEN.contains(c)) {
        return Err(format!(
            "takes no space or any of ,;{{}}()= in a name such as {name:?}; rename it, or {COPY}"
        ));
    } else if !seen.insert(name.to_lowercase()) {
        return Err(format!(
            "does not tell {name:?} from a name that differs only in case; rename it, or {COPY}"
        ));
    }
    Ok(json!({"name": name, "type": type_of(kind)?, "nullable": true, "metadata": {}}))
}

fn type_of(kind: &ColumnType) -> std::result::Result<Json, String> {
    Ok(match kind {
        ColumnType::Bool => "boolean".into(),
        ColumnType::Int => "integer".into(),
        ColumnType::Long => "long".into(),
        ColumnType::Real => "double".into(),
        ColumnType::Decimal { precision: precision @ ..=38, scale } => {
            format!("decimal({precision},{scale})").into()
        }
        ColumnType::String | ColumnType::Guid | ColumnType::Dynamic => "string".into(),
        ColumnType::Binary => "binary".into(),
        ColumnType::Datetime(TimeUnit::Micros) => "timestamp".into(),
        ColumnType::List(item) => {
            json!({"type": "array", "elementType": type_of(item)?, "containsNull": true})
        }
        ColumnType::Map(key, value) => {
            json!({"type": "map", "keyType": type_of(key)?, "valueType": type_of(value)?, "valueContainsNull": true})
        }
        ColumnType::Struct(columns) => {
            let mut seen = HashSet::new();
            let fields = columns.iter().map(|column| field(column, &mut seen));
            json!({"type": "struct", "fields": fields.collect::<std::result::Result<Json, _>>()?})
        }
        ColumnType::Datetime(TimeUnit::Nanos) => {
            return Err(
                "has no digits below a microsecond; load with --round-to-microseconds".to_owned()
            );
        }
        ColumnType::Null => {
            return Err("has no type for nulls alone; give it one with --schema".to_owned());
        }
        ColumnType::Timespan(_) | ColumnType::Decimal { .. } => {
            return Err(format!("has no {kind}; convert it, or {COPY}"));
        }
    })
}

/// Refuses a column that files with the `stored` schema hold as another type than the table's.
pub fn check_stored(table: &Schema, stored: &Schema) -> Result<()> {
    changed(&table.columns, &stored.columns).map_or(Ok(()), |(now, old)| {
        Err(refuse(
            now,
            format!(
                "cannot read its stored {} values as {}; keep its type, or {COPY}",
                old.kind, now.kind
            ),
        ))
    })
}

fn changed<'a>(now: &'a [Column], stored: &'a [Column]) -> Option<(&'a Column, &'a Column)> {
    let mut pairs = stored
        .iter()
        .filter_map(|old| Some((now.iter().find(|column| column.name == old.name)?, old)));
    pairs.find(|(now, old)| !reads_as(&now.kind, &old.kind))
}

fn reads_as(now: &ColumnType, stored: &ColumnType) -> bool {
    use ColumnType::{List, Map, Struct};
    match (now, stored) {
        (Struct(now), Struct(stored)) => changed(now, stored).is_none(),
        (List(now), List(stored)) => reads_as(now, stored),
        (Map(key, value), Map(old_key, old_value)) => {
            reads_as(key, old_key) && reads_as(value, old_value)
        }
        _ => now == stored || now.is_text() && stored.is_text(),
    }
}
