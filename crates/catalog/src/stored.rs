//! The stored form of tables and extents, and its conversion to and from the working types.

use std::collections::HashMap;
use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use windrow_model::{
    Checksums, ColumnStats, Commit, ExtentId, ExtentMeta, KeyDefinition, Lineage, Notes, Partition,
    PartitionValue, Policy, RangeValue, Schema, StoredFunction, Table, TableId, TimeRange,
    Timestamp, Value, View,
};

use crate::{CatalogError, Result};

/// The `details` blob of an extent, in postcard's stable wire format. Fields and variants are
/// stored by position, so changing these types takes a migration.
#[derive(Serialize, Deserialize)]
struct Details {
    tags: Vec<String>,
    sort_columns: Vec<String>,
    runs: Vec<u64>,
    columns: Vec<StoredStats>,
    block_size: u32,
    checksums: Vec<[u8; 8]>,
}

#[derive(Serialize, Deserialize)]
struct StoredStats {
    nulls: u64,
    original_size: u64,
    has_nan: bool,
    has_nanos: bool,
    bounds: StoredBounds,
}

#[derive(Serialize, Deserialize)]
enum StoredBounds {
    None,
    Exact(i128, i128),
    Real(f64, f64),
    Text(String, String),
}

/// The `key_range` blob, stored like [`Details`].
type StoredKeys = [Vec<StoredKey>; 2];

#[derive(Serialize, Deserialize)]
enum StoredKey {
    Null,
    Exact(i128),
    Text(String),
}

impl StoredKey {
    /// No sort column is of reals.
    fn of(value: &Option<Value>) -> Self {
        match value {
            Some(Value::Exact(number)) => Self::Exact(*number),
            Some(Value::Text(text)) => Self::Text(text.clone()),
            _ => Self::Null,
        }
    }

    fn value(self) -> Option<Value> {
        match self {
            Self::Null => None,
            Self::Exact(number) => Some(Value::Exact(number)),
            Self::Text(text) => Some(Value::Text(text)),
        }
    }
}

impl From<&ColumnStats> for StoredStats {
    fn from(stats: &ColumnStats) -> Self {
        let ColumnStats { nulls, bounds, has_nan, has_nanos, original_size } = stats.clone();
        let bounds = match bounds {
            Some((Value::Exact(min), Value::Exact(max))) => StoredBounds::Exact(min, max),
            Some((Value::Real(min), Value::Real(max))) => StoredBounds::Real(min, max),
            Some((Value::Text(min), Value::Text(max))) => StoredBounds::Text(min, max),
            _ => StoredBounds::None,
        };
        Self { nulls, original_size, has_nan, has_nanos, bounds }
    }
}

impl From<StoredStats> for ColumnStats {
    fn from(StoredStats { nulls, original_size, has_nan, has_nanos, bounds }: StoredStats) -> Self {
        let bounds = match bounds {
            StoredBounds::None => None,
            StoredBounds::Exact(min, max) => Some((Value::Exact(min), Value::Exact(max))),
            StoredBounds::Real(min, max) => Some((Value::Real(min), Value::Real(max))),
            StoredBounds::Text(min, max) => Some((Value::Text(min), Value::Text(max))),
        };
        Self { nulls, bounds, has_nan, has_nanos, original_size }
    }
}

/// Runs a query and reads each row with `read`.
pub(crate) fn query<T>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    connection.prepare_cached(sql)?.query_and_then(params, read)?.collect()
}

pub(crate) fn count(row: &Row, index: usize) -> Result<u64> {
    Ok(row.get::<_, i64>(index)? as u64)
}

pub(crate) fn time(row: &Row, index: usize) -> Result<Timestamp> {
    Ok(Timestamp::from_micros(row.get(index)?))
}

pub(crate) fn extent_id(row: &Row, index: usize) -> Result<ExtentId> {
    Ok(ExtentId(Uuid::from_bytes(row.get(index)?)))
}

fn json<T: DeserializeOwned>(row: &Row, index: usize) -> Result<T> {
    serde_json::from_str(&row.get::<_, String>(index)?).map_err(CatalogError::damaged)
}

fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(CatalogError::damaged)
}

/// The tables, in name order, or only the one called `name`.
pub(crate) fn read_tables(connection: &Connection, name: Option<&str>) -> Result<Vec<Table>> {
    let sql = "SELECT t.id, t.name, json, t.time_column, t.folder, t.docstring,
                      source.name, query, cursor, compacted_rows, last_run, is_copy, reset_at
               FROM tables t JOIN schemas s ON s.id = t.schema_id
               LEFT JOIN views ON table_id = t.id LEFT JOIN tables source ON source.id = source_id
               WHERE NOT t.is_dropped AND (?1 IS NULL OR t.name = ?1) ORDER BY t.name";
    query(connection, sql, [name], |row| {
        let schema = Arc::new(json(row, 2)?);
        let mut table = Table::new(TableId(row.get(0)?), row.get(1)?, schema, row.get(3)?);
        table.notes = Notes { folder: row.get(4)?, docstring: row.get(5)? };
        if let Some(source) = row.get(6)? {
            let last_run = row.get::<_, Option<i64>>(10)?.map(Timestamp::from_micros);
            table.view = Some(View {
                source,
                query: row.get(7)?,
                cursor: Commit(row.get(8)?),
                compacted_rows: count(row, 9)?,
                last_run,
                is_copy: row.get(11)?,
                reset_at: Commit(row.get(12)?),
            });
        }
        let sql = "SELECT kind, json FROM policies WHERE table_id = ?";
        query(connection, sql, [table.id.0], |row| {
            let policy = Policy::from_json(row.get::<_, String>(0)?.parse()?, &json(row, 1)?)?;
            Ok(table.set_policy(policy)?)
        })?;
        Ok(table)
    })
}

/// In name order.
pub(crate) fn read_functions(connection: &Connection) -> Result<Vec<StoredFunction>> {
    query(
        connection,
        "SELECT name, parameters, body, folder, docstring FROM functions ORDER BY name",
        [],
        |row| {
            let notes = Notes { folder: row.get(3)?, docstring: row.get(4)? };
            Ok(StoredFunction {
                name: row.get(0)?,
                parameters: row.get(1)?,
                body: row.get(2)?,
                notes,
            })
        },
    )
}

/// The schemas and key definitions that extents refer to by number. Neither ever changes.
#[derive(Default)]
pub(crate) struct Versions {
    schemas: HashMap<i64, Arc<Schema>>,
    pub(crate) definitions: HashMap<i64, (TableId, Arc<KeyDefinition>)>,
}

impl Versions {
    pub(crate) fn read(connection: &Connection) -> Result<Self> {
        let mut versions = Self::default();
        query(connection, "SELECT id, json FROM schemas", [], |row| {
            Ok(versions.schemas.insert(row.get(0)?, Arc::new(json(row, 1)?)))
        })?;
        query(connection, "SELECT id, table_id, json FROM key_definitions", [], |row| {
            let entry = (TableId(row.get(1)?), Arc::new(json(row, 2)?));
            Ok(versions.definitions.insert(row.get(0)?, entry))
        })?;
        Ok(versions)
    }

    pub(crate) fn schema(&self, id: i64) -> Result<&Arc<Schema>> {
        self.schemas.get(&id).ok_or_else(|| CatalogError::damaged("a schema is missing"))
    }

    /// The extents that the SQL `condition` selects, in the order in which they were added.
    pub(crate) fn read_extents(
        &self,
        connection: &Connection,
        condition: &str,
        params: impl Params,
    ) -> Result<Vec<Arc<ExtentMeta>>> {
        let sql = format!(
            "SELECT id, path, row_count, size, min_created, max_created, min_loaded, max_loaded,
                    first_commit, last_commit, schema_id, definition_id, hash_partition,
                    range_start, details, key_range, rowid
             FROM extents WHERE {condition}"
        );
        // SQLite would copy each row to sort it.
        let read = |row: &Row| Ok((row.get::<_, i64>(16)?, Arc::new(self.extent(row)?)));
        let mut extents = query(connection, &sql, params, read)?;
        extents.sort_unstable_by_key(|(place, _)| *place);
        Ok(extents.into_iter().map(|(_, extent)| extent).collect())
    }

    fn extent(&self, row: &Row) -> Result<ExtentMeta> {
        let missing = || CatalogError::damaged("an extent names a missing key");
        let blob = row.get_ref(14)?.as_blob().map_err(CatalogError::damaged)?;
        let details: Details = postcard::from_bytes(blob).map_err(CatalogError::damaged)?;
        let schema = self.schema(row.get(10)?)?.clone();
        if details.columns.len() != schema.columns.len() {
            return Err(CatalogError::damaged("an extent's statistics do not match its schema"));
        }
        let keys = row.get_ref(15)?.as_blob_or_null().map_err(CatalogError::damaged)?;
        let keys: Option<StoredKeys> =
            keys.map(postcard::from_bytes).transpose().map_err(CatalogError::damaged)?;
        let partition = match row.get::<_, Option<i64>>(11)? {
            Some(id) => {
                let definition = self.definitions.get(&id).ok_or_else(missing)?.1.clone();
                let start = row.get::<_, Option<i64>>(13)?.map(Timestamp::from_micros);
                let range = start.map_or(RangeValue::Outlier, RangeValue::Start);
                let range = definition.range.is_some().then_some(range);
                Some(Partition { definition, value: PartitionValue { hash: row.get(12)?, range } })
            }
            None => None,
        };
        Ok(ExtentMeta {
            id: extent_id(row, 0)?,
            path: row.get(1)?,
            rows: count(row, 2)?,
            size: count(row, 3)?,
            lineage: Lineage {
                created: TimeRange { min: time(row, 4)?, max: time(row, 5)? },
                loaded: TimeRange { min: time(row, 6)?, max: time(row, 7)? },
                first_commit: Commit(row.get(8)?),
                last_commit: Commit(row.get(9)?),
                tags: details.tags.into_iter().collect(),
            },
            schema,
            columns: details.columns.into_iter().map(ColumnStats::from).collect(),
            partition,
            sort_columns: details.sort_columns,
            runs: details.runs,
            key_range: keys
                .map(|ends| ends.map(|end| end.into_iter().map(StoredKey::value).collect())),
            checksums: Checksums {
                block_size: details.block_size,
                blocks: details.checksums.into_iter().map(u64::from_le_bytes).collect(),
            },
        })
    }
}

/// The id that `select` finds, after running `insert` if it finds none.
fn intern(
    connection: &Connection,
    select: &str,
    insert: &str,
    key: impl Params + Copy,
) -> Result<i64> {
    match connection.prepare_cached(select)?.query_row(key, |row| row.get(0)).optional()? {
        Some(id) => Ok(id),
        None => Ok(connection.prepare_cached(insert)?.insert(key)?),
    }
}

pub(crate) fn schema_id(connection: &Connection, schema: &Schema) -> Result<i64> {
    let select = "SELECT id FROM schemas WHERE json = ?";
    intern(connection, select, "INSERT INTO schemas (json) VALUES (?)", [&to_json(schema)?])
}

fn definition_id(connection: &Connection, table: TableId, key: &KeyDefinition) -> Result<i64> {
    let select = "SELECT id FROM key_definitions WHERE table_id = ? AND json = ?";
    let insert = "INSERT INTO key_definitions (table_id, json) VALUES (?, ?)";
    intern(connection, select, insert, (table.0, &to_json(key)?))
}

pub(crate) fn insert_extents(
    connection: &Connection,
    table: TableId,
    commit: Commit,
    extents: &[ExtentMeta],
) -> Result<()> {
    let mut insert = connection.prepare_cached(
        "INSERT INTO extents VALUES (?, ?, ?, NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)",
    )?;
    let definition_of =
        |extent: &ExtentMeta| extent.partition.as_ref().map(|p| p.definition.clone());
    for alike in
        extents.chunk_by(|a, b| a.schema == b.schema && definition_of(a) == definition_of(b))
    {
        let schema = schema_id(connection, &alike[0].schema)?;
        let definition = definition_of(&alike[0]);
        let definition =
            definition.map(|key| definition_id(connection, table, &key)).transpose()?;
        for extent in alike {
            let Lineage { created, loaded, first_commit, last_commit, tags } = &extent.lineage;
            let details = Details {
                tags: tags.iter().cloned().collect(),
                sort_columns: extent.sort_columns.clone(),
                runs: extent.runs.clone(),
                columns: extent.columns.iter().map(StoredStats::from).collect(),
                block_size: extent.checksums.block_size,
                checksums: extent.checksums.blocks.iter().map(|sum| sum.to_le_bytes()).collect(),
            };
            let range_start = match extent.range_value() {
                Some(RangeValue::Start(start)) => Some(start.micros()),
                _ => None,
            };
            let keys: Option<StoredKeys> = extent
                .key_range
                .as_ref()
                .map(|ends| ends.each_ref().map(|end| end.iter().map(StoredKey::of).collect()));
            insert.execute(params![
                extent.id.0.as_bytes(),
                table.0,
                commit.0,
                extent.path,
                extent.rows as i64,
                extent.size as i64,
                created.min.micros(),
                created.max.micros(),
                loaded.min.micros(),
                loaded.max.micros(),
                first_commit.0,
                last_commit.0,
                schema,
                definition,
                extent.partition.as_ref().and_then(|partition| partition.value.hash),
                range_start,
                postcard::to_stdvec(&details).map_err(CatalogError::damaged)?,
                keys.as_ref()
                    .map(postcard::to_stdvec)
                    .transpose()
                    .map_err(CatalogError::damaged)?,
            ])?;
        }
    }
    Ok(())
}
