//! Appending column chunks to an extent file, and making finished files durable.

use std::fs::File;
use std::path::{Path, PathBuf};

use parquet::errors::ParquetError;
use parquet::file::reader::ChunkReader;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use rayon::prelude::*;
use rustix::process::{Resource, getrlimit};
use windrow_catalog::{NewExtent, Staging};
use windrow_model::{Checksums, ColumnStats, ExtentMeta, Lineage, Partition};

use super::FileFormat;
use super::sink::Sink;
use crate::encode::Chunk;
use crate::{ExtentError, Result};

/// Threads that only wait for the disk. Syncs that overlap share the file system's journal commits.
const SYNC_THREADS: usize = 16;

pub(crate) struct ExtentWriter {
    name: NewExtent,
    sink: Sink,
    parquet: SerializedFileWriter<Sink>,
}

/// One sorted run of an extent, which is one row group. Columns are appended in schema order.
pub(crate) struct RunWriter<'a> {
    path: &'a Path,
    sink: &'a Sink,
    group: SerializedRowGroupWriter<'a, Sink>,
}

/// A whole file.
pub(crate) struct Finished {
    name: NewExtent,
    size: u64,
    checksums: Checksums,
    runs: Vec<u64>,
}

fn failed(path: &Path) -> impl FnOnce(ParquetError) -> ExtentError {
    move |error| ExtentError::io("write", path)(error.into())
}

impl ExtentWriter {
    pub(crate) fn new(staging: &Staging, format: &FileFormat) -> Result<Self> {
        let name = staging.new_extent();
        let sink = Sink::new(name.path.clone());
        let parquet = SerializedFileWriter::new(
            sink.clone(),
            format.root.clone(),
            format.properties.clone(),
        )?;
        Ok(Self { name, sink, parquet })
    }

    pub(crate) fn start_run(&mut self) -> Result<RunWriter<'_>> {
        Ok(RunWriter {
            path: &self.name.path,
            sink: &self.sink,
            group: self.parquet.next_row_group()?,
        })
    }

    fn finish(self) -> Result<(Finished, File)> {
        let Self { name, sink, parquet } = self;
        let footer = parquet.close().map_err(failed(&name.path))?;
        let runs = footer.row_groups().iter().map(|group| group.num_rows() as u64).collect();
        let (file, size, checksums) =
            sink.finish().map_err(ExtentError::io("write", &name.path))?;
        Ok((Finished { name, size, checksums, runs }, file))
    }
}

impl RunWriter<'_> {
    pub(crate) fn append(&mut self, chunks: Vec<Chunk<impl ChunkReader>>) -> Result<()> {
        let mut chunks = chunks.into_iter();
        chunks
            .try_for_each(|chunk| self.group.append_column(&chunk.bytes, chunk.close))
            .map_err(failed(self.path))
    }

    /// Frees the memory of what has been appended.
    pub(crate) fn spill(&self) -> Result<()> {
        self.sink.spill().map_err(ExtentError::io("write", self.path))
    }

    pub(crate) fn close(self) -> Result<()> {
        self.group.close().map(drop).map_err(failed(self.path))
    }
}

/// Writes the footers and syncs every file. The queue between the two bounds the open files.
pub(crate) fn finish_all(writers: Vec<ExtentWriter>) -> Result<Vec<Finished>> {
    let may_open = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |files| files as usize);
    let threads = SYNC_THREADS.min(may_open / 8).min(writers.len()).max(1);
    let (queue, to_sync) = crossbeam_channel::bounded::<(PathBuf, File)>(threads);
    std::thread::scope(|scope| {
        let sync_all = |to_sync: crossbeam_channel::Receiver<(PathBuf, File)>| {
            // Every file is taken, even after a failure, so that no sender waits for ever.
            let synced = to_sync
                .iter()
                .map(|(path, file)| file.sync_data().map_err(ExtentError::io("sync", &path)));
            synced.fold(Ok(()), Result::and)
        };
        let spawn = |to_sync| scope.spawn(move || sync_all(to_sync));
        let syncers: Vec<_> = std::iter::repeat_n(to_sync, threads).map(spawn).collect();
        let finished = writers.into_par_iter().map(|writer| {
            let (finished, file) = writer.finish()?;
            queue.send((finished.name.path.clone(), file)).expect("syncers outlive the queue");
            Ok(finished)
        });
        let finished: Result<Vec<Finished>> = finished.collect();
        drop(queue);
        syncers
            .into_iter()
            .try_for_each(|syncer| syncer.join().expect("syncing does not panic"))?;
        finished
    })
}

impl Finished {
    pub(crate) fn describe(
        self,
        format: &FileFormat,
        columns: Vec<ColumnStats>,
        lineage: Lineage,
        partition: Option<Partition>,
    ) -> ExtentMeta {
        ExtentMeta {
            id: self.name.id,
            path: self.name.relative_path,
            rows: self.runs.iter().sum(),
            size: self.size,
            lineage,
            schema: format.schema.clone(),
            columns,
            partition,
            sort_columns: format.sort_columns.clone(),
            runs: self.runs,
            checksums: self.checksums,
        }
    }
}
