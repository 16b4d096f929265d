//! The log of recent loads and maintenance.

use rusqlite::{Connection, params};
use uuid::Uuid;
use windrow_model::{Timespan, Timestamp};

use crate::stored::{self, count, time};
use crate::{Catalog, CatalogError, Result};

/// Enough for several rounds of merging over 2,048 partitions.
const KEPT_OPERATIONS: i64 = 20_000;

/// What an [`Operation`] did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OperationKind {
    Ingest,
    Partition,
    /// Sorting the rows of several extents into one.
    Rebuild,
    /// Joining row groups without decoding them.
    Merge,
    /// Bringing a materialized view up to date.
    Materialize,
    /// Dropping extents that are past their retention.
    Expire,
    Delete,
    /// A command that was asked to run as `async`, and so has to leave a record.
    Command,
}

impl OperationKind {
    const ALL: [Self; 8] = [
        Self::Ingest,
        Self::Partition,
        Self::Rebuild,
        Self::Merge,
        Self::Materialize,
        Self::Command,
        Self::Expire,
        Self::Delete,
    ];

    /// Kusto's name for the command type.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ingest => "DataIngestPull",
            Self::Partition => "ExtentsPartition",
            Self::Rebuild => "ExtentsRebuild",
            Self::Merge => "ExtentsMerge",
            Self::Materialize => "MaterializedViewRefresh",
            Self::Expire => "ExtentsDrop",
            Self::Delete => "TableRecordsDelete",
            Self::Command => "AdminCommand",
        }
    }
}

/// How an [`Operation`] ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OperationState {
    Completed,
    /// Its inputs were replaced or dropped while it ran.
    Abandoned,
}

impl OperationState {
    const ALL: [Self; 2] = [Self::Completed, Self::Abandoned];

    /// As Kusto's `.show operations` has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Completed => "Completed",
            Self::Abandoned => "Abandoned",
        }
    }
}

/// A load or a piece of maintenance, as the log has it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Operation {
    /// The table's name at the time.
    pub table: String,
    /// What it did.
    pub kind: OperationKind,
    /// How it ended.
    pub state: OperationState,
    /// When it began.
    pub started: Timestamp,
    /// When it ended.
    pub finished: Timestamp,
    /// The rows that it loaded, rewrote or removed.
    pub rows: u64,
    /// The extents that it replaced or removed.
    pub extents_in: u64,
    /// The extents that it wrote.
    pub extents_out: u64,
    /// Its share of the processor time and memory, if that was recorded.
    pub usage: Option<Usage>,
}

/// Both are the whole process's, so they include whatever else it did meanwhile.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Usage {
    pub cpu: Timespan,
    /// The most bytes that have been resident so far.
    pub peak_memory: u64,
}

impl Usage {
    pub(crate) fn of_process() -> Self {
        // SAFETY: all zeros are a valid `rusage`, which the call only fills in.
        let used = unsafe {
            let mut used: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &mut used);
            used
        };
        let micros =
            |time: libc::timeval| i128::from(time.tv_sec) * 1_000_000 + i128::from(time.tv_usec);
        let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
        Self {
            cpu: Timespan((micros(used.ru_utime) + micros(used.ru_stime)) * 1_000),
            peak_memory: used.ru_maxrss as u64 * unit,
        }
    }

    pub(crate) fn share(self, part: u64, whole: u64) -> Self {
        Self { cpu: Timespan(self.cpu.0 * i128::from(part) / i128::from(whole.max(1))), ..self }
    }
}

impl Operation {
    /// With no rows and no extents.
    pub fn completed(
        kind: OperationKind,
        table: &str,
        started: Timestamp,
        finished: Timestamp,
    ) -> Self {
        let state = OperationState::Completed;
        Self {
            table: table.to_owned(),
            kind,
            state,
            started,
            finished,
            rows: 0,
            extents_in: 0,
            extents_out: 0,
            usage: None,
        }
    }

    pub(crate) fn record(&self, db: &Connection) -> Result<Uuid> {
        let sql = "INSERT INTO operations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let id = db.prepare_cached(sql)?.insert(params![
            self.table,
            self.kind.name(),
            self.state.name(),
            self.started.micros(),
            self.finished.micros(),
            self.rows as i64,
            self.extents_in as i64,
            self.extents_out as i64,
            self.usage.map(|usage| (usage.cpu.0 / 1_000) as i64),
            self.usage.map(|usage| usage.peak_memory as i64),
        ])?;
        db.prepare_cached("DELETE FROM operations WHERE id <= ?")?
            .execute([id - KEPT_OPERATIONS])?;
        Ok(self.id(id))
    }

    fn id(&self, row: i64) -> Uuid {
        Uuid::from_u64_pair(self.started.micros() as u64, row as u64)
    }
}

impl Catalog {
    /// Logs something that made no extents, and gives its id.
    pub fn record(&self, operation: &Operation) -> Result<Uuid> {
        self.write(|db| operation.record(db))
    }

    /// The last `limit` operations, newest first, each with its id.
    pub fn operations(&self, limit: u32) -> Result<Vec<(Uuid, Operation)>> {
        let sql = "SELECT table_name, kind, state, started, finished, row_count, extents_in,
                          extents_out, cpu, peak_memory, id FROM operations ORDER BY id DESC LIMIT ?";
        self.0.connections.read(|db| {
            stored::query(db, sql, [limit], |row| {
                let (kind, state): (String, String) = (row.get(1)?, row.get(2)?);
                let unknown = || CatalogError::damaged(format!("operation {kind} is {state}"));
                let known_kind = OperationKind::ALL.into_iter().find(|k| k.name() == kind);
                let known_state = OperationState::ALL.into_iter().find(|s| s.name() == state);
                let used = row.get::<_, Option<i64>>(8)?.zip(row.get::<_, Option<i64>>(9)?);
                let operation = Operation {
                    usage: used.map(|(cpu, peak)| Usage {
                        cpu: Timespan(i128::from(cpu) * 1_000),
                        peak_memory: peak as u64,
                    }),
                    table: row.get(0)?,
                    kind: known_kind.ok_or_else(unknown)?,
                    state: known_state.ok_or_else(unknown)?,
                    started: time(row, 3)?,
                    finished: time(row, 4)?,
                    rows: count(row, 5)?,
                    extents_in: count(row, 6)?,
                    extents_out: count(row, 7)?,
                };
                Ok((operation.id(row.get(10)?), operation))
            })
        })
    }
}
