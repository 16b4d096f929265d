//! Loading the small inputs of many callers in one commit, each with its own outcome.

use std::sync::Arc;

use crate::{Database, Error, Fault, IngestOptions, ReadOptions, SourceFiles};

impl Database {
    /// Loads each of `inputs` into the columns that `table` has, and gives its number of rows, or why none
    /// of them was loaded. They share a commit as far as they can, and none affects how another is read.
    pub fn ingest_each(
        &self,
        table: &str,
        inputs: &[Arc<[u8]>],
        read: &ReadOptions,
    ) -> Vec<Result<u64, Arc<Error>>> {
        let options = IngestOptions {
            read: ReadOptions { keep_schema: true, inputs_are_unrelated: true, ..read.clone() },
            ..IngestOptions::default()
        };
        let files = inputs.iter().map(|input| SourceFiles::of_bytes("the data", input.clone()));
        let load = || {
            self.snapshot()?.table(table)?;
            self.ingest(table, &files.collect(), &options)
        };
        match load() {
            Ok(report) => report.file_rows.into_iter().map(Ok).collect(),
            // After any other fault the commit may have happened, and a retry would double the rows.
            Err(error) if error.fault() == Fault::Request && inputs.len() > 1 => inputs
                .chunks(inputs.len().div_ceil(2))
                .flat_map(|half| self.ingest_each(table, half, read))
                .collect(),
            Err(error) => vec![Err(Arc::new(error)); inputs.len()],
        }
    }
}
