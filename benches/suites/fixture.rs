//! Scratch databases over generated files.

use std::path::{Path, PathBuf};

use serde_json::json;
use tempfile::TempDir;
use windrow::{Database, IngestOptions, Options, Policy, PolicyKind, Sample, SourceFiles};

pub const TABLE: &str = "Telemetry";
pub const ROWS: u64 = 1_000_000;
pub const PARTITION_COUNTS: [u32; 4] = [16, 128, 512, 2048];

fn scratch() -> TempDir {
    TempDir::new_in(Path::new(env!("CARGO_TARGET_TMPDIR"))).expect("the target folder is writable")
}

/// `ROWS` rows in all, as the files of `loads` separate loads.
pub struct Input {
    pub loads: Vec<SourceFiles>,
    _folder: TempDir,
}

impl Input {
    pub fn new(loads: u64) -> Self {
        let folder = scratch();
        let files = (0..loads).map(|load| {
            let sample = Sample { rows: ROWS / loads, ..Sample::default() };
            let paths: Vec<PathBuf> =
                sample.write(&folder.path().join(load.to_string()), &Options::default())?;
            Ok(SourceFiles::find(&paths)?)
        });
        Self {
            loads: files.collect::<windrow::Result<_>>().expect("samples can be generated"),
            _folder: folder,
        }
    }
}

pub struct Scratch {
    pub database: Database,
    pub folder: TempDir,
}

impl Scratch {
    pub fn new() -> Self {
        let folder = scratch();
        let database =
            Database::create(folder.path(), Options::default()).expect("a database can be made");
        Self { database, folder }
    }

    /// Loads `input`, partitioned by tenant if a count is given.
    pub fn load(&self, input: &Input, partitions: Option<u32>) {
        let policy = partitions.and_then(|count| match by_tenant(count) {
            Policy::Partitioning(policy) => Some(policy),
            _ => None,
        });
        let options =
            IngestOptions { partition: policy.is_some(), policy, ..IngestOptions::default() };
        for files in &input.loads {
            self.database.ingest(TABLE, files, &options).expect("samples load");
        }
    }

    pub fn loaded(input: &Input, partitions: Option<u32>) -> Self {
        let scratch = Self::new();
        scratch.load(input, partitions);
        scratch
    }

    pub fn with_policy(self, policy: &Policy) -> Self {
        self.database.set_policy(TABLE, policy).expect("the policy suits the sample");
        self
    }
}

pub fn by_tenant(count: u32) -> Policy {
    let key = json!({"ColumnName": "TenantId", "Kind": "Hash", "Properties": {"MaxPartitionCount": count}});
    Policy::from_json(PolicyKind::Partitioning, &json!({"PartitionKeys": [key]}))
        .expect("the policy is valid")
}
