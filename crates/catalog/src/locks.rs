//! Empty files whose locks say what living processes are doing.
//!
//! A shared lock on `pins/<generation>` protects every extent visible in that generation. A lock on
//! `staging/<id>` protects the files that a writer has not committed yet. Cleanup takes a file that
//! it can lock for abandoned, and removes it while it holds the lock.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use windrow_model::Commit;

use crate::{CatalogError, Result};

pub(crate) const PINS_FOLDER: &str = "pins";
pub(crate) const STAGING_FOLDER: &str = "staging";
const CREATION_LOCK: &str = "catalog.lock";

fn open_or_create(path: &Path) -> io::Result<File> {
    let open = || File::options().read(true).write(true).create(true).truncate(false).open(path);
    match (open(), path.parent()) {
        // Some ways of copying a database leave out empty folders.
        (Err(error), Some(folder)) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(folder).and_then(|()| open())
        }
        (opened, _) => opened,
    }
}

pub(crate) fn is_writable(root: &Path) -> bool {
    open_or_create(&root.join(CREATION_LOCK)).is_ok()
}

pub(crate) fn lock_creation(root: &Path) -> Result<File> {
    lock_exclusively(&root.join(CREATION_LOCK))
}

/// Whoever waits for it holds a second lock, which keeps those who share it from taking turns for ever.
pub(crate) fn lock_rewriting(root: &Path, is_exclusive: bool) -> Result<File> {
    let (_turn, path) =
        (lock_exclusively(&root.join("rewrite-turn.lock"))?, root.join("rewrite.lock"));
    let lock =
        |file: File| if is_exclusive { file.lock() } else { file.lock_shared() }.map(|()| file);
    open_or_create(&path).and_then(lock).map_err(CatalogError::io("lock", &path))
}

pub(crate) fn lock_exclusively(path: &Path) -> Result<File> {
    let file = open_or_create(path).and_then(|file| file.lock().map(|()| file));
    file.map_err(CatalogError::io("lock", path))
}

/// Pins `generation`. The pin counts only if that is still the newest generation afterwards,
/// because cleanup may have passed an older one already. A user without write access gets no pin if
/// its file is missing, which is why commits make it.
pub(crate) fn pin(root: &Path, generation: Commit, read_only: bool) -> Result<Option<File>> {
    let path = root.join(PINS_FOLDER).join(generation.0.to_string());
    let opened = if read_only { File::open(&path) } else { open_or_create(&path) };
    match opened.and_then(|file| file.lock_shared().map(|()| file)) {
        Ok(file) => Ok(Some(file)),
        Err(error) if read_only && error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(CatalogError::io("lock", &path)(error)),
    }
}

/// The lock on `path` if nobody holds it, and `None` if somebody does or the file has gone.
pub(crate) fn try_claim(path: &Path) -> Result<Option<File>> {
    let file = match File::options().read(true).write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened.map_err(CatalogError::io("open", path))?,
    };
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(CatalogError::io("lock", path)(error)),
    }
}

/// The entries of `folder` whose names `parse` accepts. A missing folder has none.
pub(crate) fn list<T>(
    folder: &Path,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Vec<(T, PathBuf)>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        entries => entries.map_err(CatalogError::io("list", folder))?,
    };
    let mut accepted = Vec::new();
    for entry in entries {
        let entry = entry.map_err(CatalogError::io("list", folder))?;
        if let Some(parsed) = entry.file_name().to_str().and_then(&parse) {
            accepted.push((parsed, entry.path()));
        }
    }
    Ok(accepted)
}

/// Removes a file, unless another process has done so already.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(CatalogError::io("remove", path)),
    }
}
