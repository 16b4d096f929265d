//! Where new extents go, and the threads that make them durable while the others compute.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crossbeam_channel::{Receiver, Sender};
use rustix::process::{Resource, getrlimit};
use windrow_catalog::Drafts;
use windrow_store::Storage;

use crate::{ExtentError, Result};

/// These only wait for the disk. Syncs that overlap share the file system's journal commits.
const SYNC_THREADS: u64 = 16;
/// An unfinished file is synced after this many bytes, which also empties the disk's own cache, so
/// that little is left to wait for at the end.
const BYTES_BETWEEN_SYNCS: u64 = 8 << 20;

pub struct Destination<'a> {
    pub(super) drafts: &'a Drafts,
    /// Its bound is what limits the open files.
    queue: Sender<(PathBuf, File)>,
    written: AtomicU64,
}

impl<'a> Destination<'a> {
    /// Runs `work`, and returns once every extent that it wrote to `drafts` is synced.
    pub fn write<T>(drafts: &'a Drafts, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let threads = (getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 8)
            .clamp(1, SYNC_THREADS) as usize;
        let (queue, files) = crossbeam_channel::bounded(threads);
        std::thread::scope(|scope| {
            let spawn = |files| scope.spawn(move || sync_each(&files));
            let syncers: Vec<_> = std::iter::repeat_n(files, threads).map(spawn).collect();
            let done = work(&Self { drafts, queue, written: AtomicU64::new(0) });
            syncers
                .into_iter()
                .try_for_each(|syncer| syncer.join().expect("syncing does not panic"))?;
            done
        })
    }

    /// Where the sources of a rewrite are too.
    pub(crate) fn storage(&self) -> &Storage {
        self.drafts.storage()
    }

    pub(super) fn sync(&self, path: &Path, file: File) {
        self.queue.send((path.to_owned(), file)).expect("the syncers outlive the queue");
    }

    /// Counts `bytes` that were just written to an unfinished file.
    pub(super) fn wrote(&self, path: &Path, file: File, bytes: u64) {
        let before = self.written.fetch_add(bytes, Ordering::Relaxed);
        if before / BYTES_BETWEEN_SYNCS < (before + bytes) / BYTES_BETWEEN_SYNCS {
            self.sync(path, file);
        }
    }
}

/// Takes every file, even after a failure, so that no sender waits for ever.
fn sync_each(files: &Receiver<(PathBuf, File)>) -> Result<()> {
    let mut outcome = Ok(());
    for (path, file) in files {
        outcome = outcome.and_then(|()| file.sync_data().map_err(ExtentError::io("sync", &path)));
    }
    outcome
}
