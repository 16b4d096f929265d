//! Copies of a table in other layouts, in a folder that the caller owns and removes.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use itertools::Itertools;
use windrow::{
    Database, IngestOptions, Options, PartitioningPolicy, Policy, Query, SourceFiles, Timestamp,
    Totals, write_parquet,
};
use windrow_extent::ExtentError;
use windrow_model::{Column, ORIGIN_COLUMN, ShardingPolicy, Table, group_by_age};

use crate::{AdvisorError, Result};

const FILE_ROWS: u64 = 500_000;

/// A table's rows, or a sample of them, in the order in which they arrived: load by load, and within
/// a load by time, since that is all that extents remember.
pub(crate) struct Export {
    pub(crate) table: Arc<Table>,
    /// The share of the table's rows that was asked for.
    pub(crate) share: f64,
    pub(crate) table_rows: u64,
    /// The files of each set of loads that merging may combine.
    groups: Vec<Vec<PathBuf>>,
    folder: PathBuf,
    options: Options,
}

/// A scratch database with one table.
pub(crate) struct Layout {
    pub(crate) database: Database,
    /// The time to load and merge it.
    pub(crate) took: Duration,
}

/// A name as SQL writes it.
pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Export {
    /// Copies about `most_rows` rows at most.
    pub(crate) fn new(
        database: &Database,
        name: &str,
        most_rows: u64,
        folder: &Path,
    ) -> Result<Self> {
        let (snapshot, options) = (database.snapshot()?, database.options().for_scratch());
        let table = snapshot.table(name)?.clone();
        let extents = snapshot.extents(&table)?;
        let table_rows = Totals::of(&extents).rows;
        if table_rows == 0 {
            return Err(AdvisorError::NoRows(name.to_owned()));
        }
        let share = (most_rows as f64 / table_rows as f64).min(1.0);
        let by_age =
            group_by_age(&extents, table.merge.max_range(), |extent| extent.lineage.loaded);
        let scaled = by_age.iter().map(|group| (Totals::of(group).rows as f64 * share) as u64);
        let mut end = 0;
        let ends = scaled.map(|rows| {
            end += rows;
            end
        });
        let ends: Vec<u64> = ends.collect();

        let order =
            [ORIGIN_COLUMN].into_iter().chain(table.time_column.as_deref()).map(quoted).join(", ");
        let columns = table.schema.columns.iter().map(|column| quoted(&column.name)).join(", ");
        let sql = format!(
            "SELECT {columns} FROM {} WHERE random() < {share:?} ORDER BY {order}",
            quoted(name)
        );
        options.progress.start("Copying rows", table_rows.min(most_rows));
        let rows = database.engine()?.query(
            snapshot,
            Query { show_origin: true, ..Query::sql(&sql) },
            (options.clock)(),
        )?;
        let mut batches = rows
            .map_ok(|batch| {
                (0..batch.num_rows())
                    .step_by(1024)
                    .map(move |at| batch.slice(at, 1024.min(batch.num_rows() - at)))
            })
            .flatten_ok()
            .peekable();

        let (input, mut groups, mut written) =
            (folder.join("rows"), vec![Vec::new(); ends.len()], 0);
        fs::create_dir_all(&input).map_err(ExtentError::io("create", &input))?;
        while batches.peek().is_some() {
            let group = ends.partition_point(|end| *end <= written).min(ends.len() - 1);
            let end = (written + FILE_ROWS).min(if group + 1 < ends.len() {
                ends[group]
            } else {
                u64::MAX
            });
            let path = input.join(format!("{written:012}.parquet"));
            let of_file = std::iter::from_fn(|| {
                let batch = batches.next_if(|_| written < end)?.map_err(windrow::Error::from);
                Some(batch.inspect(|batch| {
                    written += batch.num_rows() as u64;
                    options.progress.advance(batch.num_rows() as u64);
                }))
            });
            write_parquet(&path, of_file)?;
            groups[group].push(path);
        }
        groups.retain(|files| !files.is_empty());
        if groups.is_empty() {
            return Err(AdvisorError::NoRows(format!("the sample of {name}")));
        }
        Ok(Self { table, share, table_rows, groups, folder: folder.to_owned(), options })
    }

    /// Loads the rows into a new database, partitioned by `policy` or else in arrival order.
    ///
    /// A partition gets as many extents as the whole table's would have: groups that the merge policy
    /// keeps apart stay apart, and the size cap shrinks with the sample.
    pub(crate) fn build(&self, label: &str, policy: Option<&PartitioningPolicy>) -> Result<Layout> {
        let (name, root) = (&self.table.name, self.folder.join(label));
        let now = Arc::new(AtomicI64::new((self.options.clock)().micros()));
        let clock = now.clone();
        let clock = Arc::new(move || Timestamp::from_micros(clock.load(Ordering::Relaxed)));
        let database = Database::create(
            &root,
            Options { clock, progress: Arc::new(windrow::Silent), ..self.options.clone() },
        )?;

        // A file without rows makes the table, so that its policies can be set before the timed loads.
        let empty = self.folder.join(format!("{label}.parquet"));
        let fields: Vec<_> = self.table.schema.columns.iter().map(Column::field).collect();
        write_parquet(
            &empty,
            [Ok(RecordBatch::new_empty(Arc::new(Schema::new(fields))))].into_iter(),
        )?;
        let options = IngestOptions {
            policy: policy.cloned(),
            time_column: self.table.time_column.clone(),
            ..IngestOptions::default()
        };
        database.ingest(name, &SourceFiles::find(&[empty])?, &options)?;
        let max_rows = ((self.table.sharding.max_rows as f64 * self.share) as u64).max(1);
        database.set_policy(
            name,
            &Policy::Sharding(ShardingPolicy { max_rows, ..self.table.sharding.clone() }),
        )?;
        database.set_policy(name, &Policy::Merge(self.table.merge.clone()))?;

        let started = Instant::now();
        let apart = (Timestamp::UNIX_EPOCH + self.table.merge.max_range()).micros() + 1;
        for files in &self.groups {
            now.fetch_add(apart, Ordering::Relaxed);
            database.ingest(
                name,
                &SourceFiles::find(files)?,
                &IngestOptions { partition: policy.is_some(), ..IngestOptions::default() },
            )?;
            if policy.is_some() {
                database.merge(None)?;
            }
        }
        Ok(Layout {
            took: started.elapsed(),
            database: Database::open(&root, self.options.clone())?,
        })
    }

    /// Frees a layout's disk space.
    pub(crate) fn discard(&self, label: &str, layout: Layout) -> Result<()> {
        drop(layout);
        let root = self.folder.join(label);
        Ok(fs::remove_dir_all(&root).map_err(ExtentError::io("remove", &root))?)
    }
}
