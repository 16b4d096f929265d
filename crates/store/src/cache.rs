//! Pieces of objects on the local disk, which several processes may share.
//!
//! A piece is a file that appears whole and is never changed. None is synced, so its reader checks it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use bytes::Bytes;
use tempfile::NamedTempFile;

use crate::object::map;

pub(crate) struct Cache {
    folder: PathBuf,
    pub(crate) limit: u64,
    written: AtomicU64,
}

/// An object's own name is unique among all.
fn stem(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Cache {
    pub(crate) fn new(folder: PathBuf, limit: u64) -> Self {
        Self { folder, limit, written: AtomicU64::new(0) }
    }

    fn file(&self, path: &str, piece: usize) -> PathBuf {
        self.folder.join(format!("{}.{piece}", stem(path)))
    }

    pub(crate) fn get(&self, path: &str, piece: usize) -> Option<Bytes> {
        let file = File::open(self.file(path, piece)).ok()?;
        // It is only the order of eviction.
        let _ = file.set_modified(SystemTime::now());
        map(&file).ok()
    }

    /// Gives `bytes` back from a file, so that they take no memory of the process. The file stays only
    /// if they are `worth_keeping`.
    pub(crate) fn put(
        &self,
        path: &str,
        piece: usize,
        bytes: &[u8],
        worth_keeping: bool,
    ) -> io::Result<Bytes> {
        let draft =
            fs::create_dir_all(&self.folder).and_then(|()| NamedTempFile::new_in(&self.folder));
        // A user who may only read the database has no cache.
        let mut draft = draft.or_else(|_| NamedTempFile::new())?;
        draft.write_all(bytes)?;
        let mapped = map(draft.as_file())?;
        if worth_keeping && draft.persist(self.file(path, piece)).is_ok() {
            let (step, size) = ((self.limit / 16).max(1), bytes.len() as u64);
            let before = self.written.fetch_add(size, Ordering::Relaxed);
            if before == 0 || before / step < (before + size) / step {
                self.shrink_to(self.limit.saturating_sub(step));
            }
        }
        Ok(mapped)
    }

    fn entries(&self) -> impl Iterator<Item = fs::DirEntry> {
        fs::read_dir(&self.folder).into_iter().flatten().flatten()
    }

    /// The least recently opened go first.
    fn shrink_to(&self, bytes: u64) {
        let facts = |entry: fs::DirEntry| {
            entry.metadata().and_then(|of| Ok((of.modified()?, of.len(), entry.path()))).ok()
        };
        let (mut pieces, mut kept) = (Vec::from_iter(self.entries().filter_map(facts)), 0);
        pieces.sort_unstable();
        for (_, size, path) in pieces.into_iter().rev() {
            kept += size;
            if kept > bytes {
                let _ = fs::remove_file(path);
            }
        }
    }

    /// Removes the pieces of the objects at `paths`, or if `others`, of all other objects.
    pub(crate) fn forget(&self, paths: &[String], others: bool) -> io::Result<()> {
        let stems: HashSet<_> = paths.iter().map(|path| stem(path)).collect();
        let goes = |name: &str| {
            name.rsplit_once('.')
                .is_some_and(|(of, _)| !of.is_empty() && stems.contains(of) != others)
        };
        let mut pieces =
            self.entries().filter(|entry| entry.file_name().to_str().is_some_and(goes));
        pieces.try_for_each(|entry| crate::storage::remove_file(&entry.path()))
    }
}
