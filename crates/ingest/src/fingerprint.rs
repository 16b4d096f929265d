//! Telling whether a file has been loaded, has grown since, or has changed.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rayon::prelude::*;
use windrow_catalog::LoadedFile;
use windrow_extent::ExtentError;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

use crate::{IngestError, Result};

/// A file's digest is that of its pieces' digests, so that one large file can use every core.
/// Digests are stored, so this size never changes.
const PIECE_BYTES: u64 = 8 << 20;

/// A file's size and the time of its last change.
pub(crate) type Stamp = (u64, SystemTime);

pub(crate) fn stamp(path: &Path) -> Result<Stamp> {
    let stamp = fs::metadata(path).and_then(|metadata| Ok((metadata.len(), metadata.modified()?)));
    Ok(stamp.map_err(ExtentError::io("open", path))?)
}

/// A file's content at one moment.
pub(crate) struct Fingerprint {
    pub(crate) file: LoadedFile,
    /// Where its bytes are, which for a download is not its path.
    content: PathBuf,
    stamp: Stamp,
}

impl Fingerprint {
    pub(crate) fn take(path: &Path, content: &Path) -> Result<Self> {
        let stamp @ (size, _) = stamp(content)?;
        let file =
            LoadedFile { path: path.to_owned(), digest: digest(content, size)?, size: Some(size) };
        Ok(Self { file, content: content.to_owned(), stamp })
    }

    /// How many of the file's first bytes are exactly a content in `earlier`, which is longest first.
    pub(crate) fn loaded_bytes(&self, earlier: &[LoadedFile]) -> Result<u64> {
        for known in earlier {
            if let Some(size) = known.size.filter(|size| *size < self.stamp.0)
                && digest(&self.content, size)? == known.digest
            {
                return Ok(size);
            }
        }
        Ok(0)
    }

    pub(crate) fn check_unchanged(&self) -> Result<()> {
        if stamp(&self.content)? == self.stamp {
            return Ok(());
        }
        Err(IngestError::Changed(self.file.path.clone()))
    }
}

/// Of the first `size` bytes.
fn digest(path: &Path, size: u64) -> Result<u128> {
    let starts = (0..size.div_ceil(PIECE_BYTES)).into_par_iter().map(|piece| piece * PIECE_BYTES);
    let digests: io::Result<Vec<[u8; 16]>> =
        starts.map(|start| digest_piece(path, start, PIECE_BYTES.min(size - start))).collect();
    Ok(xxh3_128(digests.map_err(ExtentError::io("read", path))?.as_flattened()))
}

fn digest_piece(path: &Path, start: u64, length: u64) -> io::Result<[u8; 16]> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(start))?;
    let (mut rest, mut digest, mut buffer) =
        (file.take(length), Xxh3Default::new(), vec![0; 128 << 10]);
    loop {
        match rest.read(&mut buffer)? {
            0 => return Ok(digest.digest128().to_le_bytes()),
            read => digest.update(&buffer[..read]),
        }
    }
}
