//! A write that has not been committed.

use std::fs::File;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use windrow_model::{ExtentId, OriginId, Timespan};

use crate::locks::{self, STAGING_FOLDER};
use crate::{Catalog, Drafts, EXTENTS_FOLDER, Lease, Result, Usage};

/// A lease has four million names, and a staging a thousand leases.
const LEASE_BITS: u32 = 22;

/// The first 96 bits of the id of every extent that one staging makes, by which cleanup finds the
/// files of a killed writer and touches no others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StagingId(u128);

impl StagingId {
    pub(crate) fn of(extent: ExtentId) -> Self {
        Self(extent.0.as_u128() >> 32)
    }

    pub(crate) fn parse(name: &str) -> Option<Self> {
        u128::from_str_radix(name, 16).ok().filter(|_| name.len() == 24).map(Self)
    }

    pub(crate) fn trial_folder(self) -> String {
        format!("trials/{:024x}", self.0)
    }

    pub(crate) fn extent(self, number: u32) -> ExtentId {
        ExtentId(Uuid::from_u128(self.0 << 32 | u128::from(number)))
    }
}

/// [`Drafts`] that cleanup keeps away from. Dropping it without a commit removes them.
pub struct Staging {
    drafts: Drafts,
    leases: AtomicU32,
    has_strays: AtomicBool,
    marker: PathBuf,
    _lock: File,
    fate: Fate,
    at_start: Usage,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Discarded,
    Committed,
    /// A commit was tried and may have reached the disk, so cleanup has to ask the catalog.
    Unknown,
}

impl Catalog {
    /// Starts a write to `table`, which need not exist yet.
    pub fn stage(&self, table: &str) -> Result<Staging> {
        self.0.connections.require_writable()?;
        self.check_owner()?;
        loop {
            // Time first, so that ids sort by age, and the random tail of a version 4 id after it.
            let (timed, random) = (Uuid::now_v7().as_u128(), Uuid::new_v4().as_u128());
            let id = StagingId((timed >> 32) ^ (random & 0x3FFF_FFFF));
            let mut drafts = Drafts::new(
                Lease { id, table: table.to_owned(), first: 0 },
                self.storage().clone(),
            )?;
            drafts.catalog = Some(self.clone());
            let marker = self.root().join(STAGING_FOLDER).join(format!("{:024x}", id.0));
            let _lock = locks::lock_exclusively(&marker)?;
            // Cleanup may have taken the marker between its creation and our lock.
            if marker.exists() {
                let ((leases, has_strays), at_start) = (Default::default(), Usage::of_process());
                return Ok(Staging {
                    drafts,
                    leases,
                    has_strays,
                    marker,
                    _lock,
                    fate: Fate::Discarded,
                    at_start,
                });
            }
        }
    }
}

/// A label for people who browse the folder. Tables may share one, as the catalog holds each path.
pub(crate) fn table_folder(table: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    format!("{EXTENTS_FOLDER}/{}", String::from_iter(table.chars().take(64).map(plain)))
}

impl Staging {
    /// Names for another process to write extents under.
    pub fn lease(&self) -> Lease {
        let number = self.leases.fetch_add(1, Ordering::Relaxed) + 1;
        let first = number.checked_mul(1 << LEASE_BITS).expect("workers and retries are few");
        Lease { first, ..self.drafts.lease.clone() }
    }

    /// A folder for files that are never committed. Cleanup removes it once this is dropped.
    pub fn trial_folder(&self) -> String {
        self.lease().id.trial_folder()
    }

    /// Has cleanup look for files that were written under a lease and will not be committed.
    pub fn expect_strays(&self) {
        self.has_strays.store(true, Ordering::Relaxed);
    }

    /// The origin id for the rows of a load: the staging's millisecond and 20 random bits.
    pub fn origin(&self) -> OriginId {
        let StagingId(id) = self.drafts.lease.id;
        OriginId(((id >> 48) << 20 | id & 0xF_FFFF) as i64)
    }

    /// What the process has used since the write began.
    pub(crate) fn usage(&self) -> Usage {
        let now = Usage::of_process();
        Usage { cpu: Timespan(now.cpu.0 - self.at_start.cpu.0), ..now }
    }

    /// Makes the new files durable, runs `commit`, and settles their fate by whether `kept` says that its
    /// outcome holds them.
    pub(crate) fn commit<T>(
        mut self,
        commit: impl FnOnce() -> Result<T>,
        kept: impl FnOnce(&T) -> bool,
    ) -> Result<T> {
        self.make_durable()?;
        self.fate = Fate::Unknown;
        let outcome = commit()?;
        self.fate = if kept(&outcome) { Fate::Committed } else { Fate::Discarded };
        Ok(outcome)
    }
}

impl Deref for Staging {
    type Target = Drafts;

    fn deref(&self) -> &Drafts {
        &self.drafts
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let settled = match self.fate {
            Fate::Committed => !*self.has_strays.get_mut(),
            Fate::Unknown => false,
            Fate::Discarded => self.drafts.discard().is_ok() && *self.leases.get_mut() == 0,
        };
        // A marker that stays is unlocked from here on, and the next cleanup finishes the job.
        if settled {
            let _ = locks::remove(&self.marker);
        }
    }
}
