//! Loading files into a table, as time-ordered extents or straight into homogeneous ones.
//!
//! A load is one commit: all of its rows appear, or none. The catalog remembers each file's path and
//! content, so running the same load again adds nothing.

mod error;
mod files;
mod inspect;
mod target;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use error::IngestError;
use files::Fingerprint;
pub use files::SourceFiles;
use rayon::prelude::*;
use windrow_catalog::{Catalog, Load, LoadOutcome, LoadedFile};
use windrow_extent::{Cut, Destination, ExtentError, ParquetSource, Resources, Rewrite};
use windrow_model::{
    ColumnType, Forecast, Lineage, PartitioningPolicy, Policy, Table, TimeUnit, Timestamp, Totals,
};

type Result<T> = std::result::Result<T, IngestError>;

/// How to load. The default suits most files.
#[derive(Debug, Clone, Default)]
pub struct IngestOptions {
    /// Becomes the table's partitioning policy, in the same commit.
    pub policy: Option<PartitioningPolicy>,
    /// Write homogeneous extents at once, instead of leaving that to the partitioner.
    pub partition: bool,
    /// The datetime column to order by. The default is the table's, or else its first.
    pub time_column: Option<String>,
    /// Names the load. A retry under the same name adds nothing; a new name loads known files again.
    pub load_id: Option<String>,
    /// Load files even if the table has them already.
    pub again: bool,
    /// Drop digits below a microsecond from the times being loaded.
    pub round_to_microseconds: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct IngestReport {
    /// How many files were loaded.
    pub files: u64,
    pub written: Totals,
    /// Files that the table already had, with the same path and content.
    pub skipped: Vec<PathBuf>,
    /// The load id had been used before, so nothing was loaded.
    pub is_retry: bool,
}

/// Loads `files` into `table`, which is created if it is new. `clock` gives the current time.
pub fn ingest(
    catalog: &Catalog,
    table: &str,
    files: &SourceFiles,
    options: &IngestOptions,
    resources: Resources,
    clock: &(dyn Fn() -> Timestamp + Sync),
) -> Result<IngestReport> {
    if !(1..=1024).contains(&table.chars().count()) || table.contains(char::is_control) {
        return Err(IngestError::TableName);
    }
    let loader = Loader { catalog, table, options, resources, clock };
    resources.progress.start("Checking files", files.paths().len() as u64);
    let fingerprint =
        |path: &PathBuf| Fingerprint::take(path).inspect(|_| resources.progress.advance(1));
    let files: Vec<Fingerprint> =
        files.paths().par_iter().map(fingerprint).collect::<Result<_>>()?;
    // A race is lost only to a load that committed some of this one, so each retry has less to do.
    loop {
        if let Some(report) = loader.attempt(&files)? {
            return Ok(report);
        }
    }
}

/// The table that loading `files` would create, and its number of rows. Nothing is written.
pub fn describe(files: &SourceFiles) -> Result<(Table, u64)> {
    let paths: Vec<&Path> = files.paths().iter().map(PathBuf::as_path).collect();
    target::table_after(None, "", &paths, &IngestOptions::default())
}

/// Opens one of the files that `table` was worked out from, to read it as that table's columns.
pub fn open_as(path: &Path, table: &Table) -> std::result::Result<ParquetSource, ExtentError> {
    inspect::open(path, |name| match table.schema.column(name).map(|column| &column.kind) {
        Ok(ColumnType::Datetime(unit)) => *unit,
        _ => TimeUnit::Micros,
    })
}

struct Loader<'a> {
    catalog: &'a Catalog,
    table: &'a str,
    options: &'a IngestOptions,
    resources: Resources<'a>,
    clock: &'a (dyn Fn() -> Timestamp + Sync),
}

impl Loader<'_> {
    /// `None` if another process committed one of the files, or the load id, first.
    fn attempt(&self, files: &[Fingerprint]) -> Result<Option<IngestReport>> {
        let Self { catalog, options, .. } = *self;
        let started = (self.clock)();
        let existing = catalog.snapshot()?.table(self.table).ok().cloned();
        let again = options.again || options.load_id.is_some();
        let mut report = IngestReport::default();
        if let (Some(table), Some(load_id)) = (&existing, &options.load_id) {
            report.is_retry = catalog.has_load_id(table.id, load_id)?;
        }
        let mut fresh = Vec::new();
        for file in files.iter().filter(|_| !report.is_retry) {
            match &existing {
                Some(table) if !again && catalog.has_file(table.id, &file.file)? => {
                    report.skipped.push(file.file.path.clone());
                }
                _ => fresh.push(file),
            }
        }
        let policy = options.policy.clone().map(Policy::Partitioning);
        if fresh.is_empty() {
            // The policy is still what the user asked for, and the partitioner can apply it.
            let changed = |table: &&Arc<Table>| {
                !report.is_retry && table.partitioning() != options.policy.as_ref()
            };
            if let (Some(table), Some(policy)) = (existing.as_ref().filter(changed), &policy) {
                catalog.set_policy(table, policy)?;
            }
            return Ok(Some(report));
        }

        let paths: Vec<_> = fresh.iter().map(|file| file.file.path.as_path()).collect();
        let (table, rows) = target::table_after(existing.as_deref(), self.table, &paths, options)?;
        let cut = match (options.partition, table.definition()) {
            (true, Some(definition)) => Cut::Partitions(definition.clone()),
            (true, None) => return Err(IngestError::NoPolicy),
            (false, _) => Cut::Arrival,
        };
        let staging = catalog.stage(self.table)?;
        let sources = paths.iter().map(|path| open_as(path, &table).map(Arc::new));
        let is_first_pass = AtomicBool::new(options.partition);
        let progress = self.resources.progress;
        progress.start(&format!("Loading {}", self.table), Rewrite::steps(&table.schema, rows));
        let forecast = |pass_rows: u64, pass_extents: u64| {
            if let Some(definition) =
                table.definition().filter(|_| is_first_pass.swap(false, Ordering::Relaxed))
            {
                let bytes = fresh.iter().map(|file| file.size).sum();
                let totals =
                    Totals { extents: pass_extents * rows.div_ceil(pass_rows), rows, bytes };
                progress.note(&Forecast { definition: (**definition).clone(), totals }.to_string());
            }
        };
        let extents = Destination::write(&staging, |destination| {
            let (lineage, origin) = (Lineage::new(started), Some(staging.origin()));
            Rewrite { table: &table, cut, lineage, origin, destination, resources: self.resources }
                .run(sources, forecast)
        })?;
        fresh.iter().try_for_each(|file| file.check_unchanged())?;

        (report.files, report.written) = (fresh.len() as u64, Totals::of(&extents));
        let loaded: Vec<LoadedFile> = fresh.iter().map(|file| file.file.clone()).collect();
        let load = Load {
            table: self.table,
            schema: &table.schema,
            time_column: table.time_column.as_deref(),
            policy: policy.as_ref(),
            extents,
            files: &loaded,
            load_id: options.load_id.as_deref(),
            again,
            started,
        };
        Ok(match catalog.commit_load(staging, load, (self.clock)())? {
            LoadOutcome::Committed(_) => Some(report),
            LoadOutcome::Raced => None,
        })
    }
}
