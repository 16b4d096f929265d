//! The files of a write that has not been committed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use uuid::Uuid;
use windrow_model::{ExtentId, OriginId, Timespan};

use crate::locks::{self, STAGING_FOLDER};
use crate::{Catalog, CatalogError, EXTENTS_FOLDER, Result, Usage};

/// The first 96 bits of the id of every extent that one staging makes, by which cleanup finds the
/// files of a killed writer and touches no others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct StagingId(u128);

impl StagingId {
    pub(crate) fn of(extent: ExtentId) -> Self {
        Self(extent.0.as_u128() >> 32)
    }

    pub(crate) fn parse(name: &str) -> Option<Self> {
        u128::from_str_radix(name, 16).ok().filter(|_| name.len() == 24).map(Self)
    }

    fn extent(self, number: u32) -> ExtentId {
        ExtentId(Uuid::from_u128(self.0 << 32 | u128::from(number)))
    }
}

/// Hands out names for new extent files and keeps cleanup away from them. Dropping it without a
/// commit removes them.
pub struct Staging {
    id: StagingId,
    catalog: Catalog,
    /// Relative to the database folder.
    folder: String,
    issued: AtomicU32,
    marker: PathBuf,
    _lock: File,
    fate: Fate,
    at_start: Usage,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fate {
    Discarded,
    Committed,
    /// A commit was tried and may have reached the disk, so cleanup has to ask the catalog.
    Unknown,
}

/// The name of an extent that is about to be written.
#[derive(Debug, Clone)]
pub struct NewExtent {
    pub id: ExtentId,
    /// For the catalog.
    pub relative_path: String,
    pub path: PathBuf,
}

impl Catalog {
    /// Starts a write to `table`, which need not exist yet.
    pub fn stage(&self, table: &str) -> Result<Staging> {
        self.0.connections.require_writable()?;
        let root = self.root().to_owned();
        let folder = format!("{EXTENTS_FOLDER}/{}", folder_name(table));
        fs::create_dir_all(root.join(&folder)).map_err(CatalogError::io("create", &root))?;
        loop {
            // Time first, so that ids sort by age, and the random tail of a version 4 id after it.
            let (timed, random) = (Uuid::now_v7().as_u128(), Uuid::new_v4().as_u128());
            let id = StagingId((timed >> 32) ^ (random & 0x3FFF_FFFF));
            let marker = root.join(STAGING_FOLDER).join(format!("{:024x}", id.0));
            let _lock = locks::lock_exclusively(&marker)?;
            // Cleanup may have taken the marker between its creation and our lock.
            if marker.exists() {
                let issued = AtomicU32::new(0);
                return Ok(Staging {
                    id,
                    catalog: self.clone(),
                    folder,
                    issued,
                    marker,
                    _lock,
                    fate: Fate::Discarded,
                    at_start: Usage::of_process(),
                });
            }
        }
    }
}

/// A label for people who browse the folder. Tables may share one, as the catalog holds each path.
fn folder_name(table: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    table.chars().take(64).map(plain).collect()
}

pub(crate) fn sync_folder(folder: &Path) -> Result<()> {
    File::open(folder)
        .and_then(|folder| folder.sync_all())
        .map_err(CatalogError::io("sync", folder))
}

impl Staging {
    pub fn new_extent(&self) -> NewExtent {
        self.extent(self.issued.fetch_add(1, Ordering::Relaxed))
    }

    /// The origin id for the rows of a load: the staging's millisecond and 20 random bits.
    pub fn origin(&self) -> OriginId {
        let (millisecond, random) = (self.id.0 >> 48, self.id.0 & 0xF_FFFF);
        OriginId((millisecond << 20 | random) as i64)
    }

    /// To be called at each step of writing a file. It fails only under [`Catalog::inject_faults`].
    pub fn step(&self, action: &'static str) -> Result<()> {
        self.catalog.0.connections.step(action)
    }

    /// What the process has used since the write began.
    pub(crate) fn usage(&self) -> Usage {
        let now = Usage::of_process();
        Usage { cpu: Timespan(now.cpu.0 - self.at_start.cpu.0), ..now }
    }

    fn extent(&self, number: u32) -> NewExtent {
        let id = self.id.extent(number);
        let relative_path = format!("{}/{id}.parquet", self.folder);
        NewExtent { id, path: self.catalog.root().join(&relative_path), relative_path }
    }

    /// Makes the names of the new files durable, runs `commit`, and settles their fate by whether
    /// `kept` says that its outcome holds them.
    pub(crate) fn commit<T>(
        mut self,
        commit: impl FnOnce() -> Result<T>,
        kept: impl FnOnce(&T) -> bool,
    ) -> Result<T> {
        self.step("sync")?;
        sync_folder(&self.catalog.root().join(&self.folder))?;
        sync_folder(&self.catalog.root().join(EXTENTS_FOLDER))?;
        self.fate = Fate::Unknown;
        let outcome = commit()?;
        self.fate = if kept(&outcome) { Fate::Committed } else { Fate::Discarded };
        Ok(outcome)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let settled = match self.fate {
            Fate::Committed => true,
            Fate::Unknown => false,
            Fate::Discarded => (0..*self.issued.get_mut())
                .all(|number| self.catalog.remove_file(&self.extent(number).path).is_ok()),
        };
        // A marker that stays is unlocked from here on, and the next cleanup finishes the job.
        if settled {
            let _ = locks::remove(&self.marker);
        }
    }
}
