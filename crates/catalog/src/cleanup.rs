//! Removing the files that nothing can read or commit any more. Only two kinds are ever removed:
//! extents that the catalog lists as replaced, and files named after a dead writer's marker.

use std::collections::HashSet;
use std::path::PathBuf;

use rusqlite::Connection;
use windrow_model::{Commit, ExtentId, Timestamp};
use windrow_store::Entry;

use crate::locks::{self, PINS_FOLDER, STAGING_FOLDER};
use crate::snapshot::Head;
use crate::staging::StagingId;
use crate::stored::{self, extent_id};
use crate::{Catalog, CatalogError, EXTENTS_FOLDER, Result};

/// S3 removes this many in one request.
const REMOVALS_AT_ONCE: usize = 1000;

/// Ids, each with the path of its file.
type Files = Vec<(ExtentId, String)>;

impl Catalog {
    /// Removes replaced extents that no snapshot can see, and what killed writers left behind, and
    /// writes the Delta versions that they did not. With nothing to do, or without write access, it
    /// writes nothing.
    pub fn clean_up(&self) -> Result<()> {
        if self.0.connections.is_read_only() {
            return Ok(());
        }
        let published = self.write_logs(&[]);
        self.remove_replaced()?;
        self.remove_abandoned().and(published)
    }

    fn remove_replaced(&self) -> Result<()> {
        let oldest = self.oldest_pinned(self.0.connections.read(Head::read)?.generation)?;
        let unseen = "SELECT id, iif(id IN (SELECT id FROM held_files), NULL, path) FROM extents
                      WHERE removed <= ? AND kept_until IS NULL";
        self.remove_selected(unseen, oldest.0, "DELETE FROM extents WHERE id = ?")?;
        let released = "SELECT id, path FROM held_files WHERE until <= ? AND id NOT IN (SELECT id FROM extents)
                        AND table_id NOT IN (SELECT table_id FROM unwritten_versions)";
        self.remove_selected(
            released,
            Timestamp::now().micros(),
            "DELETE FROM held_files WHERE id = ?",
        )
    }

    /// `select` gives ids to `delete`, each with the path of a file to remove, or null.
    fn remove_selected(&self, select: &str, limit: i64, delete: &str) -> Result<()> {
        let read = |row: &rusqlite::Row| Ok((extent_id(row, 0)?, row.get::<_, Option<String>>(1)?));
        let selected = self.0.connections.read(|db| stored::query(db, select, [limit], read))?;
        if selected.is_empty() {
            return Ok(());
        }
        // Files go before rows, so that a crash in between leaves work that the next run finds.
        self.check_owner()?;
        self.remove_files(selected.iter().filter_map(|(_, path)| path.clone()).collect())?;
        self.0.connections.write(|db| {
            let mut delete = db.prepare_cached(delete)?;
            selected
                .iter()
                .try_for_each(|(id, _)| Ok(delete.execute([id.0.as_bytes()]).map(drop)?))
        })
    }

    fn remove_files(&self, paths: Vec<String>) -> Result<()> {
        for some in
            paths.chunks(if self.storage().store().is_some() { REMOVALS_AT_ONCE } else { 1 })
        {
            self.0.connections.step("remove")?;
            self.storage().remove(some)?;
        }
        Ok(())
    }

    /// The oldest generation that a snapshot may be reading. Unused older pin files are removed.
    pub(crate) fn oldest_pinned(&self, newest: Commit) -> Result<Commit> {
        let pins =
            locks::list(&self.root().join(PINS_FOLDER), |name| name.parse().ok().map(Commit))?;
        let mut oldest = newest;
        for (generation, path) in pins.into_iter().filter(|(generation, _)| *generation < newest) {
            match locks::try_claim(&path)? {
                Some(_claim) => locks::remove(&path)?,
                None => oldest = oldest.min(generation),
            }
        }
        Ok(oldest)
    }

    fn markers(&self) -> Result<Vec<(StagingId, PathBuf)>> {
        locks::list(&self.root().join(STAGING_FOLDER), StagingId::parse)
    }

    fn remove_abandoned(&self) -> Result<()> {
        for (staging, marker) in self.markers()? {
            let Some(_claim) = locks::try_claim(&marker)? else { continue };
            let (storage, trials) = (self.storage(), staging.trial_folder());
            let own = |entries| {
                Vec::from_iter(
                    extent_files(entries).filter(|(id, _)| StagingId::of(*id) == staging),
                )
            };
            let files = own(storage.list(EXTENTS_FOLDER)?);
            // A commit that was reported as failed may still sit in the log, where recovery would
            // find it. Committing over it first makes the catalog's answer final.
            let unlisted = self.write(|db| {
                db.execute("UPDATE head SET last_commit = last_commit + 1", [])?;
                unlisted(db, files)
            })?;
            self.remove_files(
                unlisted
                    .into_iter()
                    .chain(storage.list(&trials)?.into_iter().map(|entry| entry.path))
                    .collect(),
            )?;
            // Only empty folders are left of it, if it was ever made.
            let _ = std::fs::remove_dir_all(self.root().join(trials));
            if storage.store().is_some() {
                let drafts = own(storage.list_folder(EXTENTS_FOLDER)?).into_iter();
                storage.remove_from_folder(&Vec::from_iter(drafts.map(|(_, path)| path)))?;
            }
            locks::remove(&marker)?;
        }
        Ok(())
    }

    /// Leaves the files of dead writers where they are for good.
    pub(crate) fn forget_stagings(&self) -> Result<()> {
        for (_, marker) in self.markers()? {
            locks::try_claim(&marker)?.iter().try_for_each(|_claim| locks::remove(&marker))?;
        }
        Ok(())
    }

    /// Files that are named like extents but that neither the catalog nor any writer accounts for.
    pub fn stray_files(&self) -> Result<Vec<PathBuf>> {
        // In this order, a file that is being committed or removed meanwhile is never reported.
        let list =
            || Result::Ok(Vec::from_iter(extent_files(self.storage().list(EXTENTS_FOLDER)?)));
        let (mut files, markers) = (list()?, self.markers()?);
        files.retain(|(id, _)| !markers.iter().any(|(staging, _)| *staging == StagingId::of(*id)));
        let unlisted: HashSet<_> =
            self.0.connections.read(|db| unlisted(db, files))?.into_iter().collect();
        let still_there = if unlisted.is_empty() { Vec::new() } else { list()? };
        let strays = still_there.into_iter().filter(|(_, path)| unlisted.contains(path));
        Ok(strays.map(|(_, path)| self.storage().location(&path)).collect())
    }

    /// Runs SQLite's own check of the catalog's structure.
    pub fn check_integrity(&self) -> Result<()> {
        let findings: Vec<String> = self
            .0
            .connections
            .read(|db| stored::query(db, "PRAGMA integrity_check", [], |row| Ok(row.get(0)?)))?;
        if findings == ["ok"] { Ok(()) } else { Err(CatalogError::damaged(findings.join("; "))) }
    }
}

fn extent_files(entries: Vec<Entry>) -> impl Iterator<Item = (ExtentId, String)> {
    let id =
        |path: &str| path.rsplit('/').next()?.strip_suffix(".parquet")?.parse().ok().map(ExtentId);
    entries.into_iter().filter_map(move |entry| Some((id(&entry.path)?, entry.path)))
}

fn unlisted(db: &Connection, files: Files) -> Result<Vec<String>> {
    let sql =
        "SELECT 1 FROM extents WHERE id = ?1 UNION ALL SELECT 1 FROM held_files WHERE id = ?1";
    let (mut listed, mut unlisted) = (db.prepare_cached(sql)?, Vec::new());
    for (id, path) in files {
        if !listed.exists([id.0.as_bytes()])? {
            unlisted.push(path);
        }
    }
    Ok(unlisted)
}
