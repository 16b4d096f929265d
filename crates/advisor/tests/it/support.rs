//! Data built for a case, and findings as JSON rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use serde_json::Value as Json;
use tempfile::TempDir;
use windrow::{
    Database, IngestOptions, Language, Options, Policy, PolicyKind, Sample, SourceFiles,
    write_parquet,
};
use windrow_advisor::{Findings, Workload};
use xxhash_rust::xxh64::xxh64;

pub const DAY: i64 = 86_400_000_000;

/// A number that looks random, for `row` in column `column`.
pub fn noise(row: u64, column: u64) -> u64 {
    xxh64(&row.to_le_bytes(), column)
}

pub fn text(rows: u64, value: impl Fn(u64) -> String) -> ArrayRef {
    Arc::new(StringArray::from_iter_values((0..rows).map(value)))
}

pub fn longs(rows: u64, value: impl Fn(u64) -> u64) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values((0..rows).map(|row| value(row) as i64)))
}

/// Times as microseconds after 2026-01-01.
pub fn times(rows: u64, value: impl Fn(u64) -> i64) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from_iter_values(
        (0..rows).map(|row| Sample::START.micros() + value(row)),
    ))
}

pub fn workload(queries: &[&str]) -> Workload {
    Workload::parse(&queries.join("\n\n"), Language::Kql)
}

pub fn rows(findings: &Findings, section: usize) -> Vec<Json> {
    let batch = &findings.sections[section].rows;
    let mut writer = arrow::json::ArrayWriter::new(Vec::new());
    writer.write(batch).and_then(|()| writer.finish()).unwrap();
    serde_json::from_slice(&writer.into_inner()).unwrap()
}

pub fn assert_notes(findings: &Findings, expected: &str) {
    assert!(
        findings.notes.iter().any(|note| note.contains(expected)),
        "no {expected:?} in {:#?}",
        findings.notes
    );
}

pub struct Case {
    pub folder: TempDir,
    pub files: SourceFiles,
}

impl Case {
    pub fn new<const N: usize>(columns: [(&str, ArrayRef); N]) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("rows.parquet");
        write_parquet(&path, [Ok(RecordBatch::try_from_iter(columns).unwrap())].into_iter())
            .unwrap();
        Self { files: SourceFiles::find(&[path]).unwrap(), folder }
    }

    /// A database with the rows as table `T`.
    pub fn load(&self, options: Options) -> Database {
        let database = Database::create(&self.folder.path().join("db"), options).unwrap();
        database
            .ingest("T", &self.files, &IngestOptions { again: true, ..IngestOptions::default() })
            .unwrap();
        database
    }

    pub fn partitioned(&self, key: &str, count: u32) -> Database {
        let database = self.load(Options::default());
        let key = serde_json::json!({"ColumnName": key, "Kind": "Hash", "Properties": {"MaxPartitionCount": count}});
        let policy = Policy::from_json(
            PolicyKind::Partitioning,
            &serde_json::json!({"PartitionKeys": [key]}),
        );
        database.set_policy("T", &policy.unwrap()).unwrap();
        database.maintain(None).unwrap();
        database
    }
}
