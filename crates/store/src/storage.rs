//! The same calls for files in a folder and for files in a store.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use walkdir::WalkDir;

use crate::cache::Cache;
use crate::{Entry, Object, Result, Store, StoreError};

/// A database's files. With a store, its folder has only files that are being written, and the cache.
#[derive(Clone)]
pub struct Storage {
    folder: PathBuf,
    remote: Option<(Store, Arc<Cache>)>,
}

impl Storage {
    /// The bytes that the cache of a store may take, unless the user says otherwise.
    pub const CACHE_BYTES: u64 = 10 << 30;

    pub fn new(folder: PathBuf, store: Option<Store>, cache_bytes: u64) -> Self {
        let remote =
            store.map(|store| (store, Arc::new(Cache::new(folder.join("cache"), cache_bytes))));
        Self { folder, remote }
    }

    /// The part of it under `path`.
    pub fn within(&self, path: &str) -> Result<Self> {
        let remote = self.remote.as_ref().map(|(store, cache)| (store.within(path), cache.clone()));
        Ok(Self { folder: self.inside(path)?, remote })
    }

    /// A worker's paths come from another machine.
    fn inside(&self, path: &str) -> Result<PathBuf> {
        let is_plain =
            Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
        is_plain.then(|| self.folder.join(path)).ok_or_else(|| StoreError::Outside(path.to_owned()))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn store(&self) -> Option<&Store> {
        self.remote.as_ref().map(|(store, _)| store)
    }

    /// The absolute path or the URL of `path`.
    pub fn location(&self, path: &str) -> PathBuf {
        self.store().map_or_else(|| self.folder.join(path), |store| store.url(path).into())
    }

    /// Opens a file that was `size` bytes when it was written. A hot one may use the cache.
    pub fn open(&self, path: &str, size: u64, is_hot: bool) -> Result<Object> {
        let local = self.inside(path)?;
        match (File::open(&local), &self.remote) {
            (Err(_), Some((store, cache))) => {
                Ok(Object::remote(store.clone(), cache.clone(), path, size as usize, is_hot))
            }
            (file, _) => {
                file.and_then(|file| Object::local(&file)).map_err(StoreError::io("open", &local))
            }
        }
    }

    pub fn has_all(&self, paths: &[String]) -> Result<bool> {
        let in_folder = || Ok(paths.iter().all(|path| self.folder.join(path).is_file()));
        self.store().map_or_else(in_folder, |store| store.has_all(paths))
    }

    /// The files under `path`, at any depth.
    pub fn list(&self, path: &str) -> Result<Vec<Entry>> {
        self.store().map_or_else(|| self.list_folder(path), |store| store.list(path))
    }

    /// The same for the folder, whether or not there is a store.
    pub fn list_folder(&self, path: &str) -> Result<Vec<Entry>> {
        let (top, mut entries) = (self.folder.join(path), Vec::new());
        for found in WalkDir::new(&top).follow_links(true) {
            match found.and_then(|found| Ok((found.metadata()?, found))).map_err(io::Error::from) {
                Ok((facts, found)) if facts.is_file() => {
                    let path = found.path().strip_prefix(&self.folder).ok().and_then(Path::to_str);
                    let modified = facts.modified().map_err(StoreError::io("list", &top))?;
                    entries.extend(path.map(|path| Entry { path: path.to_owned(), modified }));
                }
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(StoreError::io("list", &top)(error));
                }
                _ => {}
            }
        }
        Ok(entries)
    }

    /// One that is not there counts as removed. What the cache has of them goes too.
    pub fn remove(&self, paths: &[String]) -> Result<()> {
        let Some((store, cache)) = self.remote.as_ref().filter(|_| !paths.is_empty()) else {
            return self.remove_from_folder(paths);
        };
        cache.forget(paths, false).map_err(StoreError::io("empty the cache in", &self.folder))?;
        store.remove(paths)
    }

    pub fn remove_from_folder(&self, paths: &[String]) -> Result<()> {
        let mut files = paths.iter().map(|path| self.folder.join(path));
        files.try_for_each(|file| remove_file(&file).map_err(StoreError::io("remove", &file)))
    }

    /// Empties the cache of what another process has removed from the store.
    pub fn forget_removed(&self) -> Result<()> {
        let Some((store, cache)) = &self.remote else { return Ok(()) };
        let paths = Vec::from_iter(store.list("")?.into_iter().map(|entry| entry.path));
        cache.forget(&paths, true).map_err(StoreError::io("empty the cache in", &self.folder))
    }

    /// Makes a small file durable, whole or not at all, and says whether it holds `bytes`. Unless it
    /// `replaces`, one that is there stays.
    pub fn write(&self, path: &str, bytes: Vec<u8>, replaces: bool) -> Result<bool> {
        let file = self.folder.join(path);
        let write = |folder: &Path| {
            fs::create_dir_all(folder)?;
            // Others may read it, as they may the extents.
            let mode = std::os::unix::fs::PermissionsExt::from_mode(0o666);
            let mut draft = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
            draft.write_all(&bytes).and_then(|()| draft.as_file().sync_all())?;
            match if replaces { draft.persist(&file) } else { draft.persist_noclobber(&file) } {
                Err(lost) if lost.error.kind() == ErrorKind::AlreadyExists => {
                    Ok(fs::read(&file)? == bytes)
                }
                Err(lost) => Err(lost.error),
                Ok(_) => folder
                    .ancestors()
                    .take(2)
                    .try_for_each(|made| File::open(made)?.sync_all())
                    .map(|()| true),
            }
        };
        match self.store() {
            Some(store) if replaces => store.write(path, bytes.into()).map(|()| true),
            Some(store) => store.write_once(path, bytes.into()),
            None => write(&file.with_file_name("")).map_err(StoreError::io("write", &file)),
        }
    }

    /// Copies local files to their paths.
    pub fn copy_in(&self, files: Vec<(PathBuf, String)>) -> Result<()> {
        let copy = |(from, path): (PathBuf, String)| {
            let to = self.folder.join(path);
            fs::create_dir_all(to.with_file_name(""))
                .and_then(|()| fs::copy(from, &to))
                .map(drop)
                .map_err(StoreError::io("write", &to))
        };
        match self.store() {
            Some(store) => store.upload(files),
            None => files.into_iter().try_for_each(copy),
        }
    }
}

pub fn sync_folder(folder: &Path) -> Result<()> {
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(StoreError::io("sync", folder))
}

pub(crate) fn remove_file(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
