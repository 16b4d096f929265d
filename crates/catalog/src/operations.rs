//! The log of recent loads and maintenance.

use rusqlite::{Connection, params};
use windrow_model::Timestamp;

use crate::stored::{self, count, time};
use crate::{Catalog, CatalogError, Result};

/// Enough for several rounds of merging over 2,048 partitions.
const KEPT_OPERATIONS: i64 = 20_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OperationKind {
    Ingest,
    Partition,
    /// Sorting the rows of several extents into one.
    Rebuild,
    /// Joining row groups without decoding them.
    Merge,
}

impl OperationKind {
    const ALL: [Self; 4] = [Self::Ingest, Self::Partition, Self::Rebuild, Self::Merge];

    /// Kusto's name for the command type.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ingest => "DataIngestPull",
            Self::Partition => "ExtentsPartition",
            Self::Rebuild => "ExtentsRebuild",
            Self::Merge => "ExtentsMerge",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OperationState {
    Completed,
    /// Its inputs were replaced or dropped while it ran.
    Abandoned,
}

impl OperationState {
    const ALL: [Self; 2] = [Self::Completed, Self::Abandoned];

    pub fn name(self) -> &'static str {
        match self {
            Self::Completed => "Completed",
            Self::Abandoned => "Abandoned",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Operation {
    pub table: String,
    pub kind: OperationKind,
    pub state: OperationState,
    pub started: Timestamp,
    pub finished: Timestamp,
    pub rows: u64,
    pub extents_in: u64,
    pub extents_out: u64,
}

impl Operation {
    pub(crate) fn record(&self, db: &Connection) -> Result<()> {
        let sql = "INSERT INTO operations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)";
        let id = db.prepare_cached(sql)?.insert(params![
            self.table,
            self.kind.name(),
            self.state.name(),
            self.started.micros(),
            self.finished.micros(),
            self.rows as i64,
            self.extents_in as i64,
            self.extents_out as i64,
        ])?;
        db.prepare_cached("DELETE FROM operations WHERE id <= ?")?
            .execute([id - KEPT_OPERATIONS])?;
        Ok(())
    }
}

impl Catalog {
    /// The last `limit` operations, newest first.
    pub fn operations(&self, limit: u32) -> Result<Vec<Operation>> {
        let sql = "SELECT table_name, kind, state, started, finished, row_count, extents_in,
                          extents_out FROM operations ORDER BY id DESC LIMIT ?";
        self.0.connections.read(|db| {
            stored::query(db, sql, [limit], |row| {
                let (kind, state): (String, String) = (row.get(1)?, row.get(2)?);
                let unknown = || CatalogError::damaged(format!("operation {kind} is {state}"));
                let known_kind = OperationKind::ALL.into_iter().find(|k| k.name() == kind);
                let known_state = OperationState::ALL.into_iter().find(|s| s.name() == state);
                Ok(Operation {
                    table: row.get(0)?,
                    kind: known_kind.ok_or_else(unknown)?,
                    state: known_state.ok_or_else(unknown)?,
                    started: time(row, 3)?,
                    finished: time(row, 4)?,
                    rows: count(row, 5)?,
                    extents_in: count(row, 6)?,
                    extents_out: count(row, 7)?,
                })
            })
        })
    }
}
