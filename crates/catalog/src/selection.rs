//! Lists of extents, remembered from one commit to the next.
//!
//! An extent's metadata never changes. So after a commit only the ids of a list are read again, from
//! an index, and only the extents that are new to it are decoded.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use windrow_model::{Commit, ExtentMeta, TableId};

use crate::Result;
use crate::stored::{self, Versions};

/// Selects the extents of table `?1` at commit `?2`.
pub(crate) const VISIBLE: &str =
    "table_id = ?1 AND added <= ?2 AND (removed IS NULL OR removed > ?2)";

type Extents = Vec<Arc<ExtentMeta>>;

/// A table's extents under one key definition or none, in one hash partition or all.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Selection {
    pub(crate) table: TableId,
    pub(crate) definition: Option<i64>,
    pub(crate) partition: Option<u32>,
}

impl Selection {
    /// Narrows `condition`, given [`Self::params`].
    fn among(self, condition: &str) -> String {
        let test = if self.partition.is_some() { "hash_partition = ?4" } else { "?4 IS NULL" };
        format!("{condition} AND definition_id IS ?3 AND {test} AND added >= ?5")
    }

    fn params(self, commit: Commit, since: i64) -> impl rusqlite::Params {
        (self.table.0, commit.0, self.definition, self.partition, since)
    }

    /// With the expired extents that can still be restored.
    pub(crate) fn with_recoverable(
        self,
        db: &Connection,
        versions: &Versions,
        commit: Commit,
    ) -> Result<Extents> {
        let either = format!("({VISIBLE} OR table_id = ?1 AND kept_until IS NOT NULL)");
        versions.read_extents(db, &self.among(&either), self.params(commit, 0))
    }

    /// The extents at `commit`, of which some may be among `known`.
    pub(crate) fn read(
        self,
        db: &Connection,
        versions: &Versions,
        commit: Commit,
        known: &[Arc<ExtentMeta>],
    ) -> Result<Extents> {
        let condition = self.among(VISIBLE);
        if known.is_empty() {
            return versions.read_extents(db, &condition, self.params(commit, 0));
        }
        let _one_state = db.unchecked_transaction()?;
        let sql = format!("SELECT rowid, id, added FROM extents WHERE {condition}");
        let mut listed = stored::query(db, &sql, self.params(commit, 0), |row| {
            Ok((row.get::<_, i64>(0)?, stored::extent_id(row, 1)?, row.get::<_, i64>(2)?))
        })?;
        listed.sort_unstable();
        let mut by_id: HashMap<_, _> = known.iter().map(|of| (of.id, of.clone())).collect();
        let unknown = listed.iter().filter(|(_, id, _)| !by_id.contains_key(id));
        if let Some(since) = unknown.map(|(.., added)| *added).min() {
            let new = versions.read_extents(db, &condition, self.params(commit, since))?;
            by_id.extend(new.into_iter().map(|extent| (extent.id, extent)));
        }
        Ok(listed.iter().map(|(_, id, _)| by_id[id].clone()).collect())
    }
}

/// Each selection as of the last commit at which it was read.
#[derive(Default)]
pub(crate) struct Selections(Mutex<HashMap<Selection, (Commit, Extents)>>);

impl Selections {
    /// `read` is called unless the list is of `commit`, with the list of some other commit.
    pub(crate) fn get(
        &self,
        selection: Selection,
        commit: Commit,
        read: impl FnOnce(&[Arc<ExtentMeta>]) -> Result<Extents>,
    ) -> Result<Extents> {
        let known = self.0.lock().get(&selection).cloned();
        let extents = match known {
            Some((at, extents)) if at == commit => return Ok(extents),
            Some((at, extents)) if at > commit => return read(&extents),
            known => read(&known.unwrap_or_default().1)?,
        };
        self.0.lock().insert(selection, (commit, extents.clone()));
        Ok(extents)
    }

    /// Lets go of the lists that nobody has asked for since `commit`.
    pub(crate) fn forget_before(&self, commit: Commit) {
        self.0.lock().retain(|_, (at, _)| *at >= commit);
    }
}
