//! Which catalog may change a store.
//!
//! A copy of a catalog would remove files that the original still lists. So the store names its owner
//! by what copying does not carry over, the catalog file's inode and birth time. It also has the owner's
//! last commit, which shows up a backup that was restored in place.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use windrow_model::ExtentId;
use windrow_store::Store;

use crate::commit::next_commit;
use crate::snapshot::Head;
use crate::{CATALOG_FILE, Catalog, CatalogError, EXTENTS_FOLDER, Result, publish, stored};

const OWNER: &str = "owner/current";

/// Renaming `file` within its file system does not change it.
fn identity(file: &Path) -> Result<String> {
    let facts = file.metadata().map_err(CatalogError::io("open", file))?;
    let born = facts.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Ok(format!("{}-{}", facts.ino(), born.map_or(facts.dev().into(), |since| since.as_nanos())))
}

/// An object for each owner, so that a late write of the one before cannot take the store back.
fn generation_of(owner: &str) -> String {
    format!("owner/{owner}")
}

/// Makes the catalog that `draft` is about to become the owner of a store that has none.
pub(crate) fn claim(store: &Store, draft: &Path) -> Result<()> {
    let is_ours = store.write_once(OWNER, identity(draft)?.into())?;
    is_ours.then_some(()).ok_or_else(|| CatalogError::StoreTaken(store.url("")))
}

impl Catalog {
    fn identity(&self) -> Result<String> {
        identity(&self.root().join(CATALOG_FILE))
    }

    pub(crate) fn check_owner(&self) -> Result<()> {
        let Some(store) = self.storage().store() else { return Ok(()) };
        let (own, refuse) =
            (self.identity()?, |why| CatalogError::NotOwner { url: store.url(""), why });
        if store.read(OWNER)?.is_none_or(|owner| owner != own) {
            return Err(refuse("belongs to another copy of this database's folder"));
        }
        let recorded = store
            .read(&generation_of(&own))?
            .and_then(|text| str::from_utf8(&text).ok()?.parse().ok());
        // Read second, so that another process's commit in between cannot look like a restore.
        let newest = self.0.connections.read(Head::read)?.commit;
        (recorded <= Some(newest.0))
            .then_some(())
            .ok_or_else(|| refuse("has seen later commits than this catalog has"))
    }

    pub(crate) fn record_generation(&self) -> Result<()> {
        let Some(store) = self.storage().store() else { return Ok(()) };
        let newest = self.0.connections.read(Head::read)?.commit;
        Ok(store.write(&generation_of(&self.identity()?), newest.0.to_string().into())?)
    }

    /// Makes this catalog the store's owner, after which no other can write. Gives the extents that it
    /// lists and the store no longer has. Files that only the earlier owner knew are left alone.
    pub fn adopt(&self) -> Result<Vec<ExtentId>> {
        self.0.connections.require_writable()?;
        let store = self.storage().store().ok_or(CatalogError::NoStore)?;
        if self.check_owner().is_err() {
            // The earlier owner may have committed what was being written when the copy was made.
            self.forget_stagings()?;
            self.0.connections.write(|db| {
                publish::restart_logs(db)
                    .and_then(|()| publish::record_versions(db, next_commit(db)?))
            })?;
            self.record_generation()?;
            store.write(OWNER, self.identity()?.into())?;
        }
        self.write_logs(&[])?;
        let (_pin, sql) = (self.snapshot()?, "SELECT id, path FROM extents WHERE removed IS NULL");
        let listed: Vec<(ExtentId, String)> = self.0.connections.read(|db| {
            stored::query(db, sql, [], |row| Ok((stored::extent_id(row, 0)?, row.get(1)?)))
        })?;
        let present: std::collections::HashSet<_> =
            store.list(EXTENTS_FOLDER)?.into_iter().map(|entry| entry.path).collect();
        Ok(listed
            .into_iter()
            .filter(|(_, path)| !present.contains(path))
            .map(|(id, _)| id)
            .collect())
    }
}
