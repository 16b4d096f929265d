//! Removing the files that nothing can read or commit any more. Only two kinds are ever removed:
//! extents that the catalog lists as replaced, and files named after a dead writer's marker.

use std::path::PathBuf;

use rusqlite::Connection;
use windrow_model::{Commit, ExtentId};

use crate::locks::{self, PINS_FOLDER, STAGING_FOLDER};
use crate::snapshot::Head;
use crate::staging::StagingId;
use crate::stored::{self, extent_id};
use crate::{Catalog, CatalogError, EXTENTS_FOLDER, Result};

impl Catalog {
    /// Removes replaced extents that no snapshot can see, and what killed writers left behind.
    /// With nothing to remove, or without write access, it writes nothing.
    pub fn clean_up(&self) -> Result<()> {
        if self.0.connections.is_read_only() {
            return Ok(());
        }
        self.remove_replaced()?;
        self.remove_abandoned()
    }

    fn remove_replaced(&self) -> Result<()> {
        let connections = &self.0.connections;
        let oldest = self.oldest_pinned(connections.read(Head::read)?.generation)?;
        let sql = "SELECT id, path FROM extents WHERE removed <= ? AND kept_until IS NULL";
        let read = |row: &rusqlite::Row| Ok((extent_id(row, 0)?, row.get::<_, String>(1)?));
        let extents = connections.read(|db| stored::query(db, sql, [oldest.0], read))?;
        if extents.is_empty() {
            return Ok(());
        }
        // Files go before rows, so that a crash in between leaves work that the next run finds.
        for (_, path) in &extents {
            self.remove_file(&self.root().join(path))?;
        }
        connections.write(|db| {
            let mut delete = db.prepare_cached("DELETE FROM extents WHERE id = ?")?;
            extents
                .iter()
                .try_for_each(|(id, _)| Ok(delete.execute([id.0.as_bytes()]).map(drop)?))
        })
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

    fn remove_abandoned(&self) -> Result<()> {
        for (staging, marker) in locks::list(&self.root().join(STAGING_FOLDER), StagingId::parse)? {
            let Some(_claim) = locks::try_claim(&marker)? else { continue };
            let mut files = self.extent_files()?;
            files.retain(|(id, _)| StagingId::of(*id) == staging);
            // A commit that was reported as failed may still sit in the log, where recovery would
            // find it. Committing over it first makes the catalog's answer final.
            let unlisted = self.0.connections.write(|db| {
                db.execute("UPDATE head SET last_commit = last_commit + 1", [])?;
                unlisted(db, files)
            })?;
            for (_, path) in unlisted {
                self.remove_file(&path)?;
            }
            locks::remove(&marker)?;
        }
        Ok(())
    }

    /// Files that are named like extents but that neither the catalog nor any writer accounts for.
    pub fn stray_files(&self) -> Result<Vec<PathBuf>> {
        // In this order, a file that is being committed or removed meanwhile is never reported.
        let mut files = self.extent_files()?;
        let markers = locks::list(&self.root().join(STAGING_FOLDER), StagingId::parse)?;
        files.retain(|(id, _)| !markers.iter().any(|(staging, _)| *staging == StagingId::of(*id)));
        let unlisted = self.0.connections.read(|db| unlisted(db, files))?;
        Ok(unlisted.into_iter().map(|(_, path)| path).filter(|path| path.exists()).collect())
    }

    /// Runs SQLite's own check of the catalog's structure.
    pub fn check_integrity(&self) -> Result<()> {
        let findings: Vec<String> = self
            .0
            .connections
            .read(|db| stored::query(db, "PRAGMA integrity_check", [], |row| Ok(row.get(0)?)))?;
        if findings == ["ok"] { Ok(()) } else { Err(CatalogError::damaged(findings.join("; "))) }
    }

    fn extent_files(&self) -> Result<Vec<(ExtentId, PathBuf)>> {
        let id = |name: &str| name.strip_suffix(".parquet")?.parse().ok().map(ExtentId);
        let mut files = Vec::new();
        for ((), folder) in locks::list(&self.root().join(EXTENTS_FOLDER), |_| Some(()))? {
            files.extend(locks::list(&folder, id)?);
        }
        Ok(files)
    }
}

fn unlisted(db: &Connection, files: Vec<(ExtentId, PathBuf)>) -> Result<Vec<(ExtentId, PathBuf)>> {
    let mut unlisted = Vec::new();
    for (id, path) in files {
        let sql = "SELECT id FROM extents WHERE id = ?";
        if stored::query(db, sql, [id.0.as_bytes()], |row| extent_id(row, 0))?.is_empty() {
            unlisted.push((id, path));
        }
    }
    Ok(unlisted)
}
