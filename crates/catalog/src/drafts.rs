//! The extent files that one process writes for one commit.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use serde::{Deserialize, Serialize};
use windrow_model::ExtentId;
use windrow_store::{Storage, sync_folder};

use crate::staging::StagingId;
use crate::{Catalog, CatalogError, EXTENTS_FOLDER, Result};

/// The names that some process may give to new extents of a [`crate::Staging`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lease {
    pub(crate) id: StagingId,
    pub(crate) table: String,
    pub(crate) first: u32,
}

/// The name of an extent that is about to be written.
#[derive(Debug, Clone)]
pub struct NewExtent {
    pub id: ExtentId,
    /// For the catalog.
    pub relative_path: String,
    /// On the local disk, even if it is to go to a store.
    pub path: PathBuf,
}

pub struct Drafts {
    pub(crate) lease: Lease,
    folder: String,
    storage: Storage,
    issued: AtomicU32,
    may_be_uploaded: AtomicBool,
    /// For its injected faults. A worker has none.
    pub(crate) catalog: Option<Catalog>,
}

impl Drafts {
    pub fn new(lease: Lease, storage: Storage) -> Result<Self> {
        let folder = crate::staging::table_folder(&lease.table);
        fs::create_dir_all(storage.folder().join(&folder))
            .map_err(CatalogError::io("create", storage.folder()))?;
        let (issued, may_be_uploaded) = Default::default();
        Ok(Self { lease, folder, storage, issued, may_be_uploaded, catalog: None })
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    pub fn new_extent(&self) -> NewExtent {
        self.extent(self.issued.fetch_add(1, Ordering::Relaxed))
    }

    /// To be called at each step of writing a file. It fails only under [`Catalog::inject_faults`].
    pub fn step(&self, action: &'static str) -> Result<()> {
        self.catalog.iter().try_for_each(|catalog| catalog.0.connections.step(action))
    }

    fn extent(&self, number: u32) -> NewExtent {
        let id = self.lease.id.extent(self.lease.first + number);
        let relative_path = format!("{}/{id}.parquet", self.folder);
        NewExtent { id, path: self.storage.folder().join(&relative_path), relative_path }
    }

    fn extents(&self) -> impl Iterator<Item = NewExtent> {
        (0..self.issued.load(Ordering::Relaxed)).map(|number| self.extent(number))
    }

    /// Makes the synced files durable under their names, or moves them to the store.
    pub fn make_durable(&self) -> Result<()> {
        self.step("sync")?;
        let Some(store) = self.storage.store() else {
            sync_folder(&self.storage.folder().join(&self.folder))?;
            return Ok(sync_folder(&self.storage.folder().join(EXTENTS_FOLDER))?);
        };
        self.may_be_uploaded.store(true, Ordering::Relaxed);
        store.upload(self.extents().map(|new| (new.path, new.relative_path)).collect())?;
        Ok(self
            .storage
            .remove_from_folder(&Vec::from_iter(self.extents().map(|new| new.relative_path)))?)
    }

    pub fn discard(&self) -> Result<()> {
        let paths = Vec::from_iter(self.extents().map(|new| new.relative_path));
        for path in paths.chunks(1) {
            self.step("remove")?;
            self.storage.remove_from_folder(path)?;
        }
        Ok(self.storage.remove(if self.may_be_uploaded.load(Ordering::Relaxed) {
            &paths
        } else {
            &[]
        })?)
    }
}
