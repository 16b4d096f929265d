//! The files of a Delta log.

use std::sync::Arc;
use std::time::SystemTime;

use arrow::datatypes::{DataType, Field, Schema};
use arrow::json::ReaderBuilder;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use serde_json::{Value as Json, json};
use windrow_store::{Entry, Storage};

use crate::{DeltaError, Result};

const CHECKPOINT: &str = "checkpoint.parquet";

/// Only one process at a time may write it.
pub struct Log<'a> {
    storage: &'a Storage,
    folder: String,
}

impl<'a> Log<'a> {
    /// That of the table whose extents are in `folder`.
    pub fn new(storage: &'a Storage, folder: &str) -> Self {
        Self { storage, folder: format!("{folder}/_delta_log") }
    }

    fn path(&self, version: i64, extension: &str) -> String {
        format!("{}/{version:020}.{extension}", self.folder)
    }

    /// `actions` are lines of JSON. Writing the same again changes nothing.
    pub fn write(&self, version: i64, actions: String) -> Result<()> {
        let path = self.path(version, "json");
        let is_ours = self.storage.write(&path, actions.into_bytes(), false)?;
        is_ours
            .then_some(())
            .ok_or_else(|| DeltaError::ForeignVersion(self.storage.location(&path)))
    }

    /// `actions` are the head and an `add` for each extent of `version`, which must be written already.
    pub fn checkpoint(&self, version: i64, actions: impl Iterator<Item = Json>) -> Result<()> {
        let (bytes, size) = as_parquet(actions)?;
        self.storage.write(&self.path(version, CHECKPOINT), bytes, true)?;
        let pointer = json!({"version": version, "size": size}).to_string();
        Ok(self
            .storage
            .write(&format!("{}/_last_checkpoint", self.folder), pointer.into_bytes(), true)
            .map(drop)?)
    }

    /// Removes what comes before the newest checkpoint, of those written by `limit` if there is one.
    pub fn trim(&self, limit: Option<SystemTime>) -> Result<()> {
        let entries = self.storage.list(&self.folder)?;
        let version =
            |entry: &Entry| entry.path.rsplit('/').next()?.split('.').next()?.parse::<i64>().ok();
        let is_old_checkpoint = |entry: &&Entry| {
            entry.path.ends_with(CHECKPOINT) && limit.is_none_or(|limit| entry.modified <= limit)
        };
        let first_kept =
            entries.iter().filter(is_old_checkpoint).filter_map(version).max().unwrap_or(0);
        self.remove_files(
            entries
                .into_iter()
                .filter(|entry| version(entry).is_some_and(|version| version < first_kept)),
        )
    }

    pub fn remove(&self) -> Result<()> {
        self.remove_files(self.storage.list(&self.folder)?.into_iter())
    }

    /// Oldest first, so that what is left never reads as an earlier version.
    fn remove_files(&self, entries: impl Iterator<Item = Entry>) -> Result<()> {
        let mut paths = Vec::from_iter(entries.map(|entry| entry.path));
        paths.sort();
        Ok(self.storage.remove(&paths)?)
    }
}

/// The file, and its number of rows.
fn as_parquet(
    mut actions: impl Iterator<Item = Json>,
) -> std::result::Result<(Vec<u8>, usize), ParquetError> {
    let (schema, mut rows) = (Arc::new(checkpoint_schema()), 0);
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties))?;
    let mut decoder = ReaderBuilder::new(schema).build_decoder()?;
    loop {
        decoder.serialize(&Vec::from_iter(actions.by_ref().take(1024)))?;
        let Some(batch) = decoder.flush()? else { return Ok((writer.into_inner()?, rows)) };
        rows += batch.num_rows();
        writer.write(&batch)?;
    }
}

fn checkpoint_schema() -> Schema {
    use DataType::{Boolean, Int32, Int64, Utf8};
    let of = |name: &str, kind| Field::new(name, kind, true);
    let list = |name: &str| Field::new_list(name, of("element", Utf8), true);
    let map = |name: &str| {
        Field::new_map(
            name,
            "key_value",
            Field::new("key", Utf8, false),
            of("value", Utf8),
            false,
            true,
        )
    };
    let group = |name: &str, fields: Vec<Field>| Field::new_struct(name, fields, true);
    Schema::new(vec![
        group(
            "protocol",
            vec![
                of("minReaderVersion", Int32),
                of("minWriterVersion", Int32),
                list("writerFeatures"),
            ],
        ),
        group(
            "metaData",
            vec![
                of("id", Utf8),
                of("name", Utf8),
                group("format", vec![of("provider", Utf8), map("options")]),
                of("schemaString", Utf8),
                list("partitionColumns"),
                map("configuration"),
            ],
        ),
        group(
            "add",
            vec![
                of("path", Utf8),
                map("partitionValues"),
                of("size", Int64),
                of("modificationTime", Int64),
                of("dataChange", Boolean),
                of("stats", Utf8),
            ],
        ),
        group(
            "remove",
            vec![of("path", Utf8), of("deletionTimestamp", Int64), of("dataChange", Boolean)],
        ),
        group("txn", vec![of("appId", Utf8), of("version", Int64)]),
    ])
}
