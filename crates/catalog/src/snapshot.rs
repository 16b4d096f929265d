//! A view of the database at one commit.

use std::collections::BTreeSet;
use std::fs::File;
use std::sync::Arc;

use rusqlite::Connection;
use windrow_model::text::suggest;
use windrow_model::{
    CapacityPolicy, Commit, ExtentMeta, KeyDefinition, OriginId, StoredFunction, Table, TableId,
    Timespan, Timestamp, Totals,
};
use windrow_store::Storage;

use crate::selection::{Selection, VISIBLE};
use crate::stored::{self, Versions, count};
use crate::{Catalog, CatalogError, Result, locks};

/// A list of extents is remembered for this many commits. Most of an older one would be gone.
const REMEMBERED_COMMITS: i64 = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Head {
    pub(crate) commit: Commit,
    pub(crate) generation: Commit,
}

impl Head {
    pub(crate) fn read(connection: &Connection) -> Result<Self> {
        let mut head = connection.prepare_cached("SELECT last_commit, generation FROM head")?;
        Ok(head.query_row([], |row| {
            Ok(Self { commit: Commit(row.get(0)?), generation: Commit(row.get(1)?) })
        })?)
    }
}

/// What has been read about one commit.
pub(crate) struct State {
    head: Head,
    tables: Vec<Arc<Table>>,
    functions: Vec<StoredFunction>,
    versions: Versions,
}

impl State {
    fn read(connection: &Connection) -> Result<Self> {
        let transaction = connection.unchecked_transaction()?;
        Ok(Self {
            head: Head::read(&transaction)?,
            tables: stored::read_tables(&transaction, None)?.into_iter().map(Arc::new).collect(),
            functions: stored::read_functions(&transaction)?,
            versions: Versions::read(&transaction)?,
        })
    }
}

#[derive(Debug, Clone, Copy)]
pub struct LoadRecord {
    pub origin: OriginId,
    /// When it was committed.
    pub time: Timestamp,
}

/// The tables and extents of one commit. No process removes their files while it exists.
pub struct Snapshot {
    catalog: Catalog,
    state: Arc<State>,
    pin: Option<File>,
    /// The table whose recoverable extents count too.
    recovering: Option<TableId>,
}

impl Catalog {
    /// The newest commit. Taking a snapshot writes nothing to the catalog.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let connections = &self.0.connections;
        let mut state = self.0.state.lock().clone();
        loop {
            if let Some(state) = state {
                let pin =
                    locks::pin(self.root(), state.head.generation, connections.is_read_only())?;
                if connections.read(Head::read)? == state.head {
                    return Ok(Snapshot { catalog: self.clone(), state, pin, recovering: None });
                }
            }
            let newest = connections.read(State::read)?;
            self.0.selections.forget_before(Commit(newest.head.commit.0 - REMEMBERED_COMMITS));
            state = Some(Arc::new(newest));
            self.0.state.lock().clone_from(&state);
        }
    }
}

impl Snapshot {
    pub fn commit(&self) -> Commit {
        self.state.head.commit
    }

    /// Another hold on the same commit.
    pub fn try_clone(&self) -> Result<Self> {
        let pin = self
            .pin
            .as_ref()
            .map(File::try_clone)
            .transpose()
            .map_err(CatalogError::io("lock", self.catalog.root()))?;
        Ok(Self {
            catalog: self.catalog.clone(),
            state: self.state.clone(),
            pin,
            recovering: self.recovering,
        })
    }

    /// Makes the expired extents of `table` visible. Only [`Catalog::exclude_rewriting`] protects them.
    pub fn include_recoverable(&mut self, table: &Table) {
        self.recovering = Some(table.id);
    }

    pub fn capacity(&self) -> Result<CapacityPolicy> {
        let json: Option<String> =
            self.read(|db| Ok(db.query_row("SELECT capacity FROM head", [], |row| row.get(0))?))?;
        Ok(CapacityPolicy::default().merged(json.as_deref().unwrap_or("{}"))?)
    }

    /// What extent paths are relative to.
    pub fn storage(&self) -> &Storage {
        self.catalog.storage()
    }

    /// In name order.
    pub fn tables(&self) -> &[Arc<Table>] {
        &self.state.tables
    }

    pub fn table(&self, name: &str) -> Result<&Arc<Table>> {
        self.tables().iter().find(|table| table.name == name).ok_or_else(|| {
            let hint = suggest(name, "tables", self.tables().iter().map(|t| t.name.as_str()));
            CatalogError::UnknownTable { name: name.to_owned(), hint }
        })
    }

    /// In name order.
    pub fn functions(&self) -> &[StoredFunction] {
        &self.state.functions
    }

    /// The loads into `table` after `commit`, in their order.
    pub fn loads_after(&self, table: &Table, commit: Commit) -> Result<Vec<LoadRecord>> {
        let sql = "SELECT origin, time FROM loads
                   WHERE table_id = ? AND commit_number > ? AND commit_number <= ? ORDER BY commit_number";
        let record = |row: &rusqlite::Row| {
            Ok(LoadRecord { origin: OriginId(row.get(0)?), time: stored::time(row, 1)? })
        };
        self.read(|db| stored::query(db, sql, (table.id.0, commit.0, self.commit().0), record))
    }

    /// The table called `name`, or all tables.
    pub fn select_tables(&self, name: Option<&str>) -> Result<&[Arc<Table>]> {
        name.map_or(Ok(self.tables()), |name| self.table(name).map(std::slice::from_ref))
    }

    /// Every extent of `table`: those that are not homogeneous, then the rest by key definition.
    pub fn extents(&self, table: &Table) -> Result<Vec<Arc<ExtentMeta>>> {
        self.extents_in(table, |_| None)
    }

    /// The extents that the partitioner still has to rewrite, found without reading the others.
    pub fn backlog(&self, table: &Table) -> Result<Vec<Arc<ExtentMeta>>> {
        let Some(current) = table.definition() else { return Ok(Vec::new()) };
        let mut extents =
            self.extents_in(table, |definition| (*definition == **current).then(BTreeSet::new))?;
        extents.retain(|extent| table.awaits_partitioner(extent));
        Ok(extents)
    }

    /// The extents of `table` that are not homogeneous, and the homogeneous ones in the hash
    /// partitions that `partitions` picks for their key definition (`None` picks all). An index
    /// finds them, so the cost does not grow with the extents left out.
    pub fn extents_in(
        &self,
        table: &Table,
        mut partitions: impl FnMut(&KeyDefinition) -> Option<BTreeSet<u32>>,
    ) -> Result<Vec<Arc<ExtentMeta>>> {
        let mut definitions: Vec<_> = self.state.versions.definitions.iter().collect();
        definitions.retain(|(_, (owner, _))| *owner == table.id);
        definitions.sort_by_key(|(id, _)| **id);
        let mut extents = self.select(table, None, None)?;
        for (&id, (_, definition)) in definitions {
            match partitions(definition) {
                None => extents.extend(self.select(table, Some(id), None)?),
                Some(picked) => {
                    for partition in picked {
                        extents.extend(self.select(table, Some(id), Some(partition))?);
                    }
                }
            }
        }
        Ok(extents)
    }

    fn select(
        &self,
        table: &Table,
        definition: Option<i64>,
        partition: Option<u32>,
    ) -> Result<Vec<Arc<ExtentMeta>>> {
        let selection = Selection { table: table.id, definition, partition };
        let (versions, commit) = (&self.state.versions, self.commit());
        if self.recovering == Some(table.id) {
            return self.read(|db| selection.with_recoverable(db, versions, commit));
        }
        self.catalog.0.selections.get(selection, commit, |known| {
            self.read(|db| selection.read(db, versions, commit, known))
        })
    }

    pub fn totals(&self, table: &Table) -> Result<Totals> {
        let sql = format!(
            "SELECT count(*), coalesce(sum(row_count), 0), coalesce(sum(size), 0)
             FROM extents WHERE {VISIBLE}"
        );
        let totals = self.read(|db| {
            stored::query(db, &sql, (table.id.0, self.commit().0), |row| {
                Ok(Totals { extents: count(row, 0)?, rows: count(row, 1)?, bytes: count(row, 2)? })
            })
        })?;
        Ok(totals.into_iter().sum())
    }

    /// The rows that loads have brought to `table` up to this commit, less those that were dropped.
    pub fn rows_loaded(&self, table: &Table) -> Result<u64> {
        let sql = "SELECT coalesce(sum(row_count), 0) FROM (
                       SELECT table_id, commit_number, row_count FROM loads
                       UNION ALL SELECT table_id, commit_number, -row_count FROM removals
                   ) WHERE table_id = ? AND commit_number <= ?";
        let params = (table.id.0, self.commit().0);
        Ok(self.read(|db| stored::query(db, sql, params, |row| count(row, 0)))?.into_iter().sum())
    }

    /// The origins of the loads into `table` within `period` of its latest load, that one included.
    pub fn recent_origins(&self, table: &Table, period: Timespan) -> Result<Vec<OriginId>> {
        let sql = "WITH known AS (SELECT * FROM loads WHERE table_id = ? AND commit_number <= ?)
                   SELECT origin FROM known WHERE time >= (SELECT max(time) FROM known) - ?";
        let params = (table.id.0, self.commit().0, (Timestamp::UNIX_EPOCH + period).micros());
        self.read(|db| stored::query(db, sql, params, |row| Ok(OriginId(row.get(0)?))))
    }

    fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.catalog.0.connections.read(work)
    }
}

impl Drop for Snapshot {
    /// The last reader of replaced files removes them, so that they need not wait for a write.
    fn drop(&mut self) {
        self.pin = None;
        if self.read(Head::read).is_ok_and(|head| head.generation != self.state.head.generation) {
            // What fails here is tried again, and reported, by the next write.
            let _ = self.catalog.clean_up();
        }
    }
}
