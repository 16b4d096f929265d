//! The transactions that take rows away, by retention or on request, and that bring them back.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::{Connection, params};
use windrow_model::{
    Commit, ExtentId, ExtentMeta, RetentionPolicy, Table, TableId, Timestamp, Totals,
};

use crate::commit::{next_commit, remove_extents};
use crate::snapshot::Head;
use crate::stored::{self, Versions};
use crate::{Catalog, CatalogError, Operation, OperationKind, Result, Staging, locks};

/// How long to wait for the queries that still read removed extents.
const READER_WAIT: Duration = Duration::from_secs(60);

/// Written and synced extents that hold the rows of another, but for `deleted` of them.
#[derive(Debug)]
pub struct Thinned {
    pub input: Arc<ExtentMeta>,
    pub outputs: Vec<ExtentMeta>,
    pub deleted: u64,
}

impl Catalog {
    /// Held by maintenance while it rewrites extents.
    pub fn share_rewriting(&self) -> Result<File> {
        self.0
            .connections
            .require_writable()
            .and_then(|()| locks::lock_rewriting(self.root(), false))
    }

    /// Waits for maintenance and keeps it waiting, so that a deletion need not race it for extents.
    pub fn exclude_rewriting(&self) -> Result<File> {
        self.0
            .connections
            .require_writable()
            .and_then(|()| locks::lock_rewriting(self.root(), true))
    }

    /// Ends extents whose rows go nowhere else. All must be live.
    pub(crate) fn discard(
        &self,
        db: &Connection,
        extents: &[ExtentId],
        commit: Commit,
    ) -> Result<()> {
        let sql = "SELECT table_id, row_count FROM extents WHERE id = ? AND removed IS NULL";
        for id in extents {
            let found = stored::query(db, sql, [id.0.as_bytes()], |row| {
                Ok((TableId(row.get(0)?), row.get(1)?))
            })?;
            let &(table, rows) = found.first().ok_or(CatalogError::ExtentGone(*id))?;
            account(db, table, commit, rows)?;
        }
        remove_extents(db, self.root(), extents.iter().copied(), commit)
    }

    /// Drops all of `extents`, or none if maintenance has replaced one, since its rows would stay.
    pub fn drop_extents(&self, extents: &[ExtentId]) -> Result<()> {
        self.write(|db| self.discard(db, extents, next_commit(db)?))
    }

    /// Drops the extents that are past `table`'s retention, by its policy as it is in the transaction.
    /// Those with rows from after `known` stay.
    pub fn expire(
        &self,
        table: &Table,
        known: Commit,
        now: Timestamp,
    ) -> Result<Option<Operation>> {
        let expired = |db: &Connection| -> Result<(Vec<Arc<ExtentMeta>>, bool)> {
            let Some(table) = stored::read_tables(db, Some(&table.name))?.pop() else {
                return Ok(Default::default());
            };
            let Some(policy) = table.retention else { return Ok(Default::default()) };
            let old = "table_id = ? AND removed IS NULL AND max_created < ?";
            let mut extents = Versions::read(db)?.read_extents(
                db,
                old,
                (table.id.0, now.micros() - (policy.period.0 / 1_000) as i64),
            )?;
            extents.retain(|extent| {
                table.has_expired(extent, now) && extent.lineage.last_commit <= known
            });
            Ok((extents, policy.is_recoverable))
        };
        let due =
            "SELECT 1 FROM extents WHERE removed IS NOT NULL AND table_id = ? AND kept_until < ?";
        let (connections, key) = (&self.0.connections, (table.id.0, now.micros()));
        if !connections
            .read(|db| Ok(db.prepare_cached(due)?.exists(key)? || !expired(db)?.0.is_empty()))?
        {
            return Ok(None);
        }
        self.write(|db| {
            db.execute("UPDATE extents SET kept_until = NULL WHERE removed IS NOT NULL AND table_id = ? AND kept_until < ?", key)?;
            let (extents, is_recoverable) = expired(db)?;
            if extents.is_empty() {
                return Ok(None);
            }
            let ids: Vec<_> = extents.iter().map(|extent| extent.id).collect();
            self.discard(db, &ids, next_commit(db)?)?;
            let until = is_recoverable.then(|| (now + RetentionPolicy::RECOVERY).micros());
            ids.iter().try_for_each(|id| keep(db, *id, until))?;
            let Totals { rows, extents: extents_in, .. } = Totals::of(&extents);
            let operation = Operation { rows, extents_in, ..Operation::completed(OperationKind::Expire, &table.name, now, now) };
            operation.record(db).map(|_| Some(operation))
        })
    }

    /// Brings back the expired extents that `table` would keep now. Gives them, and those that stay out.
    pub fn restore(&self, table: &Table, now: Timestamp) -> Result<[Totals; 2]> {
        let _alone = self.exclude_rewriting()?;
        // A snapshot from before they expired finds them by the commits that are about to change.
        self.wait_for_readers()?;
        self.write(|db| {
            let Some(table) = stored::read_tables(db, Some(&table.name))?.pop() else {
                return Ok(Default::default());
            };
            let kept = Versions::read(db)?.read_extents(
                db,
                "table_id = ? AND kept_until IS NOT NULL",
                [table.id.0],
            )?;
            let (wanted, left): (Vec<_>, Vec<_>) = kept.into_iter().partition(|extent| {
                !table.has_expired(extent, now)
                    && table.schema.columns.iter().all(|column| extent.fits(column))
            });
            let commit = next_commit(db)?;
            for extent in &wanted {
                let sql =
                    "UPDATE extents SET added = ?, removed = NULL, kept_until = NULL WHERE id = ?";
                db.execute(sql, (commit.0, extent.id.0.as_bytes()))?;
            }
            account(db, table.id, commit, -(Totals::of(&wanted).rows as i64))?;
            Ok([Totals::of(&wanted), Totals::of(&left)])
        })
    }

    /// Deletes rows, all or none. With `purges`, every view of `table` starts afresh, and not only its copies.
    pub fn delete(
        &self,
        staging: Staging,
        table: &Table,
        thinned: &[Thinned],
        purges: bool,
        [started, now]: [Timestamp; 2],
    ) -> Result<()> {
        let operation = Operation {
            rows: thinned.iter().map(|thinned| thinned.deleted).sum(),
            extents_in: thinned.len() as u64,
            extents_out: thinned.iter().map(|thinned| thinned.outputs.len() as u64).sum(),
            usage: Some(staging.usage()),
            ..Operation::completed(OperationKind::Delete, &table.name, started, now)
        };
        let write = |db: &rusqlite::Transaction| {
            self.thin(db, table.id, thinned, purges, next_commit(db)?)?;
            operation.record(db).map(drop)
        };
        staging.commit(|| self.write(write), |()| true)
    }

    pub(crate) fn thin(
        &self,
        db: &Connection,
        table: TableId,
        thinned: &[Thinned],
        purges: bool,
        commit: Commit,
    ) -> Result<()> {
        let mut live = Vec::new();
        for Thinned { input, outputs, deleted } in thinned {
            let (read, written) = (input.rows - deleted, Totals::of(outputs).rows);
            if read != written {
                return Err(CatalogError::RowsNotConserved { read, written });
            }
            stored::insert_extents(db, table, commit, outputs)?;
            let sql = "SELECT kept_until FROM extents WHERE id = ?";
            let Some(until) = stored::query(db, sql, [input.id.0.as_bytes()], |row| {
                Ok(row.get::<_, Option<i64>>(0)?)
            })?
            .pop()
            .flatten() else {
                account(db, table, commit, -(written as i64))?;
                live.push(input.id);
                continue;
            };
            // What is left of a recoverable extent is recoverable in its place.
            keep(db, input.id, None)?;
            remove_extents(db, self.root(), outputs.iter().map(|output| output.id), commit)?;
            outputs.iter().try_for_each(|output| keep(db, output.id, Some(until)))?;
        }
        if thinned.is_empty() && !purges {
            return Ok(());
        }
        self.discard(db, &live, commit)?;
        let sql = "UPDATE views SET cursor = first_cursor, compacted_rows = 0, reset_at = ?
                   WHERE source_id = ? AND (is_copy OR ?) RETURNING table_id";
        let views = stored::query(db, sql, params![commit.0, table.0, purges], |row| {
            Ok(TableId(row.get(0)?))
        })?;
        views.into_iter().try_for_each(|view| self.empty_table(db, view, commit))
    }

    /// Removes every replaced file, and whatever the catalog's free pages and log still hold. The Delta
    /// logs of `tables` lose their earlier versions, and the files of those get no grace.
    pub fn scrub(&self, tables: &[TableId]) -> Result<()> {
        self.write_logs(tables)?;
        let release = "UPDATE held_files SET until = 0 WHERE table_id = ?";
        self.write(|db| {
            tables.iter().try_for_each(|table| Ok(db.execute(release, [table.0]).map(drop)?))
        })?;
        self.wait_for_readers()?;
        self.clean_up()?;
        self.0.connections.compact()
    }

    /// Returns once no snapshot can see an extent that has been removed by now.
    fn wait_for_readers(&self) -> Result<()> {
        let (generation, started) =
            (self.0.connections.read(Head::read)?.generation, Instant::now());
        while self.oldest_pinned(generation)? < generation {
            if started.elapsed() > READER_WAIT {
                return Err(CatalogError::StillRead);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }
}

/// Notes that `rows` rows left `table` on purpose.
fn account(db: &Connection, table: TableId, commit: Commit, rows: i64) -> Result<()> {
    let sql = "INSERT INTO removals VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET row_count = row_count + excluded.row_count";
    Ok(db.prepare_cached(sql)?.execute((table.0, commit.0, rows)).map(drop)?)
}

fn keep(db: &Connection, extent: ExtentId, until: Option<i64>) -> Result<()> {
    Ok(db
        .prepare_cached("UPDATE extents SET kept_until = ? WHERE id = ?")?
        .execute((until, extent.0.as_bytes()))
        .map(drop)?)
}
