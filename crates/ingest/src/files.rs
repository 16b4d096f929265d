//! Finding the files that paths, folders and globs name, and telling whether they have changed.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use itertools::Itertools;
use rayon::prelude::*;
use walkdir::WalkDir;
use windrow_catalog::LoadedFile;
use windrow_extent::ExtentError;
use windrow_model::text::closest;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

use crate::{IngestError, Result};

/// A file's digest is that of its pieces' digests, so that one large file can use every core.
/// Digests are stored, so this size never changes.
const PIECE_BYTES: u64 = 8 << 20;

/// The files of a load: absolute, each once, in the order given and by name within a folder.
#[derive(Debug, Clone)]
pub struct SourceFiles(Vec<PathBuf>);

impl SourceFiles {
    /// Expands folders and globs. Every one of `paths` must give a file.
    pub fn find(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let mut files = Vec::new();
        for path in paths.iter().map(AsRef::as_ref) {
            let before = files.len();
            for matched in expand_glob(path)? {
                walk(&matched, &mut files)?;
            }
            if files.len() == before {
                return Err(IngestError::NoFiles(path.to_owned()));
            }
        }
        Ok(Self(files.into_iter().unique().collect()))
    }

    pub fn paths(&self) -> &[PathBuf] {
        &self.0
    }
}

/// Hidden files and writers' markers, such as `_SUCCESS` and `.part-0.crc`.
fn is_ignored(path: &Path) -> bool {
    path.file_name().is_some_and(|name| matches!(name.as_encoded_bytes(), [b'.' | b'_', ..]))
}

fn expand_glob(path: &Path) -> Result<Vec<PathBuf>> {
    if path.try_exists().map_err(ExtentError::io("open", path))? {
        return Ok(vec![path.to_owned()]);
    }
    let mut matched = Vec::new();
    for entry in path.to_str().and_then(|pattern| glob::glob(pattern).ok()).into_iter().flatten() {
        matched.push(entry.map_err(|error| ExtentError::io("list", path)(error.into()))?);
    }
    if matched.is_empty() {
        return Err(IngestError::NotFound { path: path.to_owned(), hint: near_name(path) });
    }
    matched.retain(|path| !is_ignored(path));
    Ok(matched)
}

fn near_name(path: &Path) -> String {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let names: Vec<String> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match closest(&name, names.iter().map(String::as_str)).filter(|_| !name.contains('*')) {
        Some(likely) => format!("did you mean {}?", path.with_file_name(likely).display()),
        None => "give a Parquet file, a folder of them, or a glob that matches some".to_owned(),
    }
}

fn walk(path: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|entry| entry.depth() == 0 || !is_ignored(entry.path())) {
        let entry = entry.map_err(|error| {
            let at = error.path().unwrap_or(path).to_owned();
            ExtentError::io("list", &at)(error.into())
        })?;
        if entry.file_type().is_file() {
            files.push(entry.path().canonicalize().map_err(ExtentError::io("open", entry.path()))?);
        } else if !entry.file_type().is_dir() {
            return Err(IngestError::NotAFile(entry.into_path()));
        }
    }
    Ok(())
}

/// A file's content at one moment.
pub(crate) struct Fingerprint {
    pub(crate) file: LoadedFile,
    pub(crate) size: u64,
    modified: SystemTime,
}

fn stamp(path: &Path) -> Result<(u64, SystemTime)> {
    let stamp = fs::metadata(path).and_then(|metadata| Ok((metadata.len(), metadata.modified()?)));
    Ok(stamp.map_err(ExtentError::io("open", path))?)
}

impl Fingerprint {
    pub(crate) fn take(path: &Path) -> Result<Self> {
        let (size, modified) = stamp(path)?;
        let pieces = (0..size.div_ceil(PIECE_BYTES)).into_par_iter();
        let digests: io::Result<Vec<[u8; 16]>> =
            pieces.map(|piece| digest_piece(path, piece)).collect();
        let digest = xxh3_128(digests.map_err(ExtentError::io("read", path))?.as_flattened());
        Ok(Self { file: LoadedFile { path: path.to_owned(), digest }, size, modified })
    }

    pub(crate) fn check_unchanged(&self) -> Result<()> {
        if stamp(&self.file.path)? == (self.size, self.modified) {
            return Ok(());
        }
        Err(IngestError::Changed(self.file.path.clone()))
    }
}

fn digest_piece(path: &Path, piece: u64) -> io::Result<[u8; 16]> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(piece * PIECE_BYTES))?;
    let (mut rest, mut digest, mut buffer) =
        (file.take(PIECE_BYTES), Xxh3Default::new(), vec![0; 128 << 10]);
    loop {
        match rest.read(&mut buffer)? {
            0 => return Ok(digest.digest128().to_le_bytes()),
            read => digest.update(&buffer[..read]),
        }
    }
}
