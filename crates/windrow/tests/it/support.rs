//! A scratch database with a clock that tests move, and results as text.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU32, Ordering};

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use parquet::arrow::ArrowWriter;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value as Json, json};
use tempfile::TempDir;
use windrow::{
    Database, IngestOptions, IngestReport, Options, Policy, PolicyKind, Query, SourceFiles,
    Timespan, Timestamp,
};
use windrow_catalog::Catalog;
use windrow_model::ExtentMeta;

/// For a property test of `cases` cases, unless the environment asks for others.
pub fn seeded(cases: u32) -> Config {
    proptest::test_runner::contextualize_config(Config {
        cases,
        max_shrink_iters: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}

pub fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

pub fn longs<V: Into<Option<i64>>>(values: impl IntoIterator<Item = V>) -> ArrayRef {
    Arc::new(values.into_iter().map(Into::into).collect::<Int64Array>())
}

pub fn reals(values: &[f64]) -> ArrayRef {
    Arc::new(Float64Array::from(values.to_vec()))
}

pub fn strings(values: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

pub fn micros<V: Into<Option<i64>>>(values: impl IntoIterator<Item = V>) -> ArrayRef {
    Arc::new(values.into_iter().map(Into::into).collect::<TimestampMicrosecondArray>())
}

pub fn times(values: &[&str]) -> ArrayRef {
    micros(values.iter().map(|text| time(text).micros()))
}

pub fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

pub fn hash_key(column: &str, count: u32) -> Json {
    json!({"ColumnName": column, "Kind": "Hash", "Properties": {"MaxPartitionCount": count}})
}

pub fn range_key(column: &str, size: &str) -> Json {
    json!({"ColumnName": column, "Kind": "UniformRange", "Properties": {"RangeSize": size}})
}

pub fn keys(keys: &[Json]) -> Json {
    json!({"PartitionKeys": keys})
}

pub fn write_parquet(path: &Path, rows: &RecordBatch) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut writer =
        ArrowWriter::try_new(File::create(path).unwrap(), rows.schema(), None).unwrap();
    writer.write(rows).unwrap();
    writer.close().unwrap();
}

fn cell(array: &ArrayRef, row: usize) -> String {
    let nanos = |unit: &TimeUnit| {
        let ticks = cast(&array.slice(row, 1), &DataType::Int64)
            .unwrap()
            .as_primitive::<Int64Type>()
            .value(0);
        i128::from(ticks) * if *unit == TimeUnit::Nanosecond { 1 } else { 1_000 }
    };
    match array.data_type() {
        kind if kind.is_null() || array.is_null(row) => "null".to_owned(),
        DataType::Timestamp(unit, _) => Timestamp(nanos(unit)).to_string(),
        DataType::Duration(unit) => Timespan(nanos(unit)).to_string(),
        _ => ArrayFormatter::try_new(array, &FormatOptions::new().with_null("null"))
            .unwrap()
            .value(row)
            .to_string(),
    }
}

/// Each row as its values with `|` between.
pub fn lines(rows: &RecordBatch) -> Vec<String> {
    let line =
        |row| rows.columns().iter().map(|array| cell(array, row)).collect::<Vec<_>>().join("|");
    (0..rows.num_rows()).map(line).collect()
}

pub fn rows_of(database: &Database, query: Query) -> Vec<String> {
    let rows = database.query(query).unwrap_or_else(|error| panic!("{}: {error}", query.text));
    rows.flat_map(|rows| lines(&rows.unwrap_or_else(|error| panic!("{}: {error}", query.text))))
        .collect()
}

pub struct Scratch {
    pub database: Database,
    pub options: Options,
    pub folder: TempDir,
    now: Arc<AtomicI64>,
    files: AtomicU32,
}

impl Scratch {
    pub fn new() -> Self {
        Self::with_memory(None)
    }

    pub fn with_memory(memory: Option<u64>) -> Self {
        Self::with(Options { memory, ..Options::default() })
    }

    pub fn with(options: Options) -> Self {
        let (folder, now) =
            (TempDir::new().unwrap(), Arc::new(AtomicI64::new(time("2024-01-09").micros())));
        let clock = now.clone();
        let clock = Arc::new(move || Timestamp::from_micros(clock.load(Ordering::Relaxed)));
        let options = Options { threads: 2.try_into().ok(), clock, ..options };
        let database = Database::create(&folder.path().join("db"), options.clone()).unwrap();
        Self { database, options, folder, now, files: AtomicU32::new(0) }
    }

    pub fn root(&self) -> PathBuf {
        self.folder.path().join("db")
    }

    pub fn catalog(&self) -> Catalog {
        Catalog::open(&self.root(), Default::default()).unwrap()
    }

    pub fn set_clock(&self, now: &str) {
        self.now.store(time(now).micros(), Ordering::Relaxed);
    }

    pub fn file(&self, rows: &RecordBatch) -> PathBuf {
        let path = self
            .folder
            .path()
            .join(format!("{}.parquet", self.files.fetch_add(1, Ordering::Relaxed)));
        write_parquet(&path, rows);
        path
    }

    pub fn ingest(&self, path: &Path, options: &IngestOptions) -> windrow::Result<IngestReport> {
        self.database.ingest("T", &SourceFiles::find(&[path])?, options)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        path
    }

    pub fn load_bytes(
        &self,
        name: &str,
        bytes: impl AsRef<[u8]>,
        options: &IngestOptions,
    ) -> windrow::Result<IngestReport> {
        self.ingest(&self.write(name, bytes), options)
    }

    /// Loads `rows` into the table `T`, which the other helpers work on too.
    pub fn load(&self, rows: &RecordBatch) {
        self.ingest(&self.file(rows), &IngestOptions::default()).unwrap();
    }

    pub fn set_policy(&self, kind: PolicyKind, json: &Json) {
        self.database.set_policy("T", &Policy::from_json(kind, json).unwrap()).unwrap();
    }

    pub fn partition_by(&self, policy: &Json) {
        self.set_policy(PolicyKind::Partitioning, policy);
        self.database.partition(None).unwrap();
    }

    pub fn extents(&self) -> Vec<Arc<ExtentMeta>> {
        let snapshot = self.catalog().snapshot().unwrap();
        snapshot.extents(snapshot.table("T").unwrap()).unwrap()
    }

    pub fn extent_files(&self) -> usize {
        std::fs::read_dir(self.root().join("extents/T")).unwrap().count()
    }

    /// The rows of `query`, once they are seen to be the same without pruning.
    pub fn rows(&self, query: Query) -> Vec<String> {
        let rows = rows_of(&self.database, query);
        assert_eq!(
            rows,
            rows_of(&self.database, query.without_pruning()),
            "pruning changed {}",
            query.text
        );
        rows
    }

    pub fn kql(&self, text: &str) -> Vec<String> {
        self.rows(Query::kql(text))
    }

    /// The rows of a command.
    pub fn run(&self, text: &str) -> Vec<String> {
        let rows = self
            .database
            .execute(Query::kql(text))
            .unwrap_or_else(|error| panic!("{text}: {error}"));
        rows.flat_map(|rows| lines(&rows.unwrap())).collect()
    }

    pub fn sql(&self, text: &str) -> Vec<String> {
        self.rows(Query::sql(text))
    }

    pub fn schema(&self) -> String {
        self.database.snapshot().unwrap().table("T").unwrap().schema.to_string()
    }

    /// The schema, and then the rows in the order of their text.
    pub fn dump(&self) -> String {
        let mut rows = rows_of(&self.database, Query::sql("SELECT * FROM T"));
        rows.sort();
        [vec![self.schema()], rows].concat().join("\n")
    }

    pub fn count(&self, filter: &str) -> usize {
        self.kql(&format!("T | where {filter} | count"))[0].parse().unwrap()
    }

    pub fn verify(&self) {
        let verification = self.database.verify().unwrap();
        assert_eq!((verification.problems, verification.stray_files), (vec![], vec![]));
    }

    /// Loads `rows` in two halves, and runs `check` after ingest, after partitioning under `policy`
    /// and after merging.
    pub fn at_each_stage(rows: &RecordBatch, policy: &Json, check: impl Fn(&Self)) {
        let (scratch, half) = (Self::new(), rows.num_rows() / 2);
        scratch.load(&rows.slice(0, half));
        scratch.load(&rows.slice(half, rows.num_rows() - half));
        check(&scratch);
        // An operation for each load leaves extents to merge.
        let mut policy = policy.clone();
        policy["MaxRowCountPerOperation"] = json!(1);
        scratch.partition_by(&policy);
        check(&scratch);
        scratch.database.merge(None).unwrap();
        check(&scratch);
        scratch.verify();
    }
}
