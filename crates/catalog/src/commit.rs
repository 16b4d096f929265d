//! The transactions that change a database: loads, swaps and policy changes.

use std::path::PathBuf;
use std::sync::Arc;

use rusqlite::{Connection, params};
use windrow_model::{
    ColumnType, Commit, ExtentMeta, Policy, PolicyKind, Schema, Table, TableId, TimeNeeds,
    Timestamp, Totals,
};

use crate::stored::{self, Versions};
use crate::{
    Catalog, CatalogError, Operation, OperationKind, OperationState, Result, Staging, locks,
};

/// A source file, as it is remembered so that it is loaded once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LoadedFile {
    /// Absolute, with links resolved.
    pub path: PathBuf,
    pub digest: u128,
}

/// Written and synced extents that are to join a table, which is created if it is new.
pub struct Load<'a> {
    pub table: &'a str,
    /// The columns that the extents were written with.
    pub schema: &'a Schema,
    /// Becomes the table's time column.
    pub time_column: Option<&'a str>,
    /// Becomes the table's policy of its kind.
    pub policy: Option<&'a Policy>,
    pub extents: Vec<ExtentMeta>,
    pub files: &'a [LoadedFile],
    pub load_id: Option<&'a str>,
    /// Load `files` even if the table has them already.
    pub again: bool,
    pub started: Timestamp,
}

#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub enum LoadOutcome {
    Committed(Commit),
    /// Another process committed the load id, or one of the files, first. Nothing changed.
    Raced,
}

/// Written and synced extents that hold exactly the rows of some others.
#[derive(Debug)]
pub struct Rewritten {
    pub kind: OperationKind,
    pub inputs: Vec<Arc<ExtentMeta>>,
    pub outputs: Vec<ExtentMeta>,
    pub started: Timestamp,
    pub finished: Timestamp,
}

impl Rewritten {
    fn operation(&self, table: &Table, state: OperationState) -> Operation {
        Operation {
            table: table.name.clone(),
            kind: self.kind,
            state,
            started: self.started,
            finished: self.finished,
            rows: Totals::of(&self.inputs).rows,
            extents_in: self.inputs.len() as u64,
            extents_out: self.outputs.len() as u64,
        }
    }
}

/// The outcome of a swap, with what was logged for each rewrite.
#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub enum Swap {
    Committed(Vec<Operation>),
    /// Some input had gone, so nothing changed and the outputs were deleted.
    Lost(Vec<Operation>),
}

impl Swap {
    pub fn into_operations(self) -> Vec<Operation> {
        let (Self::Committed(operations) | Self::Lost(operations)) = self;
        operations
    }
}

impl Catalog {
    /// Whether `table` has been loaded from this path with this content.
    pub fn has_file(&self, table: TableId, file: &LoadedFile) -> Result<bool> {
        self.0.connections.read(|db| has_file(db, table, file))
    }

    pub fn has_load_id(&self, table: TableId, load_id: &str) -> Result<bool> {
        self.0.connections.read(|db| has_load_id(db, table, load_id))
    }

    /// Makes a load visible, all or nothing. The schema is reconciled here, with the table as it
    /// is now, because other loads may have changed it since this one began.
    pub fn commit_load(&self, staging: Staging, load: Load, now: Timestamp) -> Result<LoadOutcome> {
        let origin = staging.origin();
        let write = |db: &rusqlite::Transaction| {
            let Load { mut extents, .. } = load;
            let existing = stored::read_tables(db, Some(load.table))?.pop();
            if let Some(table) = &existing {
                let mut raced =
                    load.load_id.map_or(Ok(false), |id| has_load_id(db, table.id, id))?;
                for file in load.files.iter().filter(|_| !load.again) {
                    raced |= has_file(db, table.id, file)?;
                }
                if raced {
                    return Ok(LoadOutcome::Raced);
                }
            }
            let schema = match &existing {
                Some(table) => reconcile(db, table, load.schema, &extents)?,
                None => load.schema.clone(),
            };
            let commit = next_commit(db)?;
            let table = TableId(db.query_row(
                "INSERT INTO tables (name, schema_id, time_column) VALUES (?1, ?2, ?3)
                 ON CONFLICT (name) DO UPDATE SET schema_id = ?2, time_column = coalesce(?3, time_column)
                 RETURNING id",
                params![load.table, stored::schema_id(db, &schema)?, load.time_column],
                |row| row.get(0),
            )?);
            if let Some(policy) = load.policy {
                write_policy(db, load.table, policy)?;
            }
            for extent in &mut extents {
                (extent.lineage.first_commit, extent.lineage.last_commit) = (commit, commit);
            }
            stored::insert_extents(db, table, commit, &extents)?;

            let rows = Totals::of(&extents).rows;
            db.execute(
                "INSERT INTO loads VALUES (?, ?, ?, ?, ?, ?)",
                params![origin.0, table.0, commit.0, now.micros(), rows as i64, load.load_id],
            )?;
            let mut remember =
                db.prepare("INSERT OR IGNORE INTO loaded_files VALUES (?, ?, ?, ?)")?;
            for file in load.files {
                let path = file.path.as_os_str().as_encoded_bytes();
                remember.execute(params![table.0, path, file.digest.to_le_bytes(), origin.0])?;
            }
            let operation = Operation {
                table: load.table.to_owned(),
                kind: OperationKind::Ingest,
                state: OperationState::Completed,
                started: load.started,
                finished: now,
                rows,
                extents_in: 0,
                extents_out: extents.len() as u64,
            };
            operation.record(db)?;
            Ok(LoadOutcome::Committed(commit))
        };
        staging.commit(|| self.0.connections.write(write), |outcome| *outcome != LoadOutcome::Raced)
    }

    /// Replaces the inputs of every rewrite by its outputs, unless some input has gone.
    pub fn swap(&self, staging: Staging, table: &Table, rewrites: &[Rewritten]) -> Result<Swap> {
        if let Some(wrong) =
            rewrites.iter().find(|r| Totals::of(&r.inputs).rows != Totals::of(&r.outputs).rows)
        {
            let (read, written) = (Totals::of(&wrong.inputs).rows, Totals::of(&wrong.outputs).rows);
            return Err(CatalogError::RowsNotConserved { read, written });
        }
        let inputs = || rewrites.iter().flat_map(|rewrite| &rewrite.inputs).map(|input| input.id.0);
        let write = |db: &rusqlite::Transaction| {
            let mut live = db.prepare("SELECT 1 FROM extents WHERE id = ? AND removed IS NULL")?;
            let mut lost = false;
            for input in inputs() {
                lost |= !live.exists([input.as_bytes()])?;
            }
            let state = if lost { OperationState::Abandoned } else { OperationState::Completed };
            let operations: Vec<_> =
                rewrites.iter().map(|rewrite| rewrite.operation(table, state)).collect();
            operations.iter().try_for_each(|operation| operation.record(db))?;
            if lost {
                return Ok(Swap::Lost(operations));
            }
            let commit = next_commit(db)?;
            let mut remove = db.prepare("UPDATE extents SET removed = ? WHERE id = ?")?;
            for input in inputs() {
                remove.execute((commit.0, input.as_bytes()))?;
            }
            db.execute("UPDATE head SET generation = last_commit", [])?;
            locks::pin(self.root(), commit, false)?;
            for rewrite in rewrites {
                stored::insert_extents(db, table.id, commit, &rewrite.outputs)?;
            }
            Ok(Swap::Committed(operations))
        };
        staging
            .commit(|| self.0.connections.write(write), |swap| matches!(swap, Swap::Committed(_)))
    }

    /// Replaces one of `table`'s policies, after checking it against the schema.
    pub fn set_policy(&self, table: &Table, policy: &Policy) -> Result<()> {
        self.0.connections.write(|db| {
            next_commit(db)?;
            write_policy(db, &table.name, policy)
        })
    }

    /// Returns one of `table`'s policies to its default. Extents stay as they are.
    pub fn clear_policy(&self, table: &Table, kind: PolicyKind) -> Result<()> {
        self.0.connections.write(|db| {
            next_commit(db)?;
            let sql = "DELETE FROM policies WHERE table_id = ? AND kind = ?";
            db.execute(sql, (table.id.0, kind.name()))?;
            Ok(())
        })
    }
}

fn next_commit(db: &Connection) -> Result<Commit> {
    let sql = "UPDATE head SET last_commit = last_commit + 1 RETURNING last_commit";
    Ok(Commit(db.prepare_cached(sql)?.query_row([], |row| row.get(0))?))
}

fn has_file(db: &Connection, table: TableId, file: &LoadedFile) -> Result<bool> {
    let sql = "SELECT 1 FROM loaded_files WHERE table_id = ? AND path = ? AND digest = ?";
    let path = file.path.as_os_str().as_encoded_bytes();
    Ok(db.prepare_cached(sql)?.exists((table.0, path, file.digest.to_le_bytes()))?)
}

fn has_load_id(db: &Connection, table: TableId, load_id: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM loads WHERE table_id = ? AND load_id = ?";
    Ok(db.prepare_cached(sql)?.exists((table.0, load_id))?)
}

fn write_policy(db: &Connection, table: &str, policy: &Policy) -> Result<()> {
    for mut table in stored::read_tables(db, Some(table))? {
        table.set_policy(policy.clone())?;
        let row = (table.id.0, policy.kind().name(), policy.to_json().to_string());
        db.execute("INSERT OR REPLACE INTO policies VALUES (?, ?, ?)", row)?;
    }
    Ok(())
}

/// The schema that holds both `table` and the `new` extents. A datetime column changes its unit
/// only if the new values need that and every stored value still fits.
fn reconcile(
    db: &Connection,
    table: &Table,
    incoming: &Schema,
    new: &[ExtentMeta],
) -> Result<Schema> {
    fn needs<'a>(extents: impl Iterator<Item = &'a ExtentMeta>, column: &str) -> TimeNeeds {
        let stats = extents.filter_map(|extent| extent.stats(column));
        stats.fold(TimeNeeds::default(), |needs, stats| needs.and(stats.time_needs()))
    }

    let mut schema = Schema::clone(&table.schema);
    schema.extend(incoming)?;
    for column in &mut schema.columns {
        let ColumnType::Datetime(unit) = &mut column.kind else { continue };
        let new_needs = needs(new.iter(), &column.name);
        if new_needs.unit(&column.name, *unit)? != *unit {
            let live = "table_id = ? AND removed IS NULL";
            let stored = Versions::read(db)?.read_extents(db, live, [table.id.0])?;
            let stored_needs = needs(stored.iter().map(|extent| &**extent), &column.name);
            *unit = new_needs.and(stored_needs).unit(&column.name, *unit)?;
        }
    }
    Ok(schema)
}
