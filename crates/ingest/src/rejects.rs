//! Rows that are set aside, and the file of JSON lines that they go to.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{AsArray, LargeStringArray};
use serde_json::json;
use windrow_extent::ExtentError;

use crate::Result;
use crate::error::{BadRow, Position};
use crate::spill::{Kept, Spill};

/// Lines for the rejects file. They wait in the spill, since every row of a load may be one.
#[derive(Default)]
pub(crate) struct Rejected {
    pub(crate) count: u64,
    lines: Vec<Kept>,
}

impl Rejected {
    /// Takes all of `rows`.
    pub(crate) fn add(&mut self, rows: &mut Vec<BadRow>, spill: &Spill) -> Result<()> {
        if !rows.is_empty() {
            self.count += rows.len() as u64;
            rows.sort_by_key(|row| row.place.position);
            self.lines
                .push(spill.keep(Arc::new(LargeStringArray::from_iter_values(
                    rows.drain(..).map(line),
                )))?);
        }
        Ok(())
    }
}

fn line(BadRow { place, problem, record }: BadRow) -> String {
    let (key, number) = match place.position {
        Position::Row(row) => ("Row", Some(row)),
        Position::Line(line) => ("Line", Some(line)),
        Position::Whole => ("Line", None),
    };
    let file = place.file.display().to_string();
    json!({"File": file, key: number, "Column": place.column, "Problem": problem, "Record": record})
        .to_string()
}

/// Appends to `path` and syncs it, so that the rows are safe before the others are committed.
pub(crate) fn append<'a>(
    path: &Path,
    all: impl Iterator<Item = &'a Rejected>,
    spill: &Spill,
) -> Result<()> {
    let failed = |error| ExtentError::io("write", path)(error);
    let mut out =
        BufWriter::new(File::options().append(true).create(true).open(path).map_err(failed)?);
    for kept in all.flat_map(|rejected| &rejected.lines) {
        for line in spill.get(kept)?.as_string::<i64>().iter().flatten() {
            writeln!(out, "{line}").map_err(failed)?;
        }
    }
    let file = out.into_inner().map_err(|error| failed(error.into_error()))?;
    if file.metadata().map_err(failed)?.is_file() {
        file.sync_all().map_err(failed)?;
        let folder = path.canonicalize().map_err(failed)?.with_file_name("");
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(failed)?;
    }
    Ok(())
}
