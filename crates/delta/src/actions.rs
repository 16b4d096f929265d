//! The lines of a Delta log.

use serde_json::{Map, Value as Json, json};
use windrow_model::{ColumnType, ExtentMeta, Schema, Timestamp, Value};

use crate::{Result, types};

const MILLISECOND: i128 = 1_000_000;

fn millis(time: Timestamp) -> i64 {
    time.micros() / 1000
}

/// The protocol and the metadata. No other engine knows the writer feature, so none may write to the
/// table or vacuum it, and readers pass it over.
pub fn head(id: &str, name: &str, schema: &Schema) -> Result<[Json; 2]> {
    let format = json!({"provider": "parquet", "options": {}});
    Ok([
        json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["windrowOwned"]}}),
        json!({"metaData": {
            "id": id, "name": name, "format": format, "schemaString": types::describe(schema)?,
            "partitionColumns": [], "configuration": {},
        }}),
    ])
}

pub fn commit_info(changes_data: bool, now: Timestamp) -> Json {
    let operation = if changes_data { "WRITE" } else { "OPTIMIZE" };
    let engine = concat!("Windrow/", env!("CARGO_PKG_VERSION"));
    json!({"commitInfo": {"timestamp": millis(now), "operation": operation, "engineInfo": engine}})
}

/// The log is in the folder of the table's extents.
fn name_of(extent: &ExtentMeta) -> &str {
    extent.path.rsplit('/').next().unwrap_or_default()
}

pub fn add(extent: &ExtentMeta, changes_data: bool) -> Json {
    json!({"add": {
        "path": name_of(extent), "partitionValues": {}, "size": extent.size,
        "modificationTime": millis(extent.lineage.loaded.max), "dataChange": changes_data, "stats": statistics(extent).to_string(),
    }})
}

pub fn remove(extent: &ExtentMeta, changes_data: bool, now: Timestamp) -> Json {
    json!({"remove": {
        "path": name_of(extent), "deletionTimestamp": millis(now), "dataChange": changes_data,
        "extendedFileMetadata": true, "partitionValues": {}, "size": extent.size,
    }})
}

fn statistics(extent: &ExtentMeta) -> Json {
    let [mut least, mut greatest, mut nulls] = [Map::new(), Map::new(), Map::new()];
    for (column, stats) in extent
        .schema
        .columns
        .iter()
        .zip(&extent.columns)
        .filter(|(column, _)| !column.kind.is_nested())
    {
        nulls.insert(column.name.clone(), stats.nulls.into());
        let bounds = stats.bounds.as_ref().filter(|_| !stats.has_nan);
        if let Some((min, max)) = bounds.and_then(|(min, max)| {
            bound(&column.kind, min, 0).zip(bound(&column.kind, max, MILLISECOND - 1))
        }) {
            least.insert(column.name.clone(), min);
            greatest.insert(column.name.clone(), max);
        }
    }
    json!({"numRecords": extent.rows, "minValues": least, "maxValues": greatest, "nullCount": nulls})
}

/// `None` where a reader could take it for another value. Times are rounded down to milliseconds after
/// `slack` is added.
fn bound(kind: &ColumnType, value: &Value, slack: i128) -> Option<Json> {
    match (kind, value) {
        (ColumnType::Int | ColumnType::Long, Value::Exact(number)) => Some((*number as i64).into()),
        (ColumnType::Real, Value::Real(real)) => real.is_finite().then(|| (*real).into()),
        (ColumnType::String | ColumnType::Guid, Value::Text(text)) => Some(text.as_str().into()),
        (ColumnType::Datetime(_), Value::Exact(nanos)) => {
            let text = Timestamp((nanos + slack).div_euclid(MILLISECOND) * MILLISECOND).to_string();
            // Only years 1 to 9999.
            (text.find('-') == Some(4) && !text.starts_with("0000")).then(|| text.into())
        }
        _ => None,
    }
}
