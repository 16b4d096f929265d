//! A memory-mapped extent that hands out only bytes whose checksum has been checked.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use memmap2::Mmap;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use windrow_model::ExtentMeta;
use xxhash_rust::xxh3::xxh3_64;

use crate::{ExtentError, Result};

#[derive(Clone)]
pub(crate) struct CheckedFile {
    bytes: Bytes,
    block_size: usize,
    /// Each block's checksum, and whether this process has found it right.
    blocks: Arc<[(u64, AtomicBool)]>,
}

impl CheckedFile {
    /// Maps the file and closes it, so that open extents use no file descriptors.
    pub(crate) fn open(path: &Path, extent: &ExtentMeta) -> Result<Self> {
        let file = File::open(path).map_err(ExtentError::io("open extent", path))?;
        // SAFETY: a committed extent is never written or truncated, only unlinked, which leaves the
        // mapping intact.
        let map = unsafe { Mmap::map(&file) }.map_err(ExtentError::io("map", path))?;
        let block_size = extent.checksums.block_size.max(1) as usize;
        let sums = &extent.checksums.blocks;
        if map.len() as u64 != extent.size || map.len().div_ceil(block_size) != sums.len() {
            let problem = format!("it has {} bytes instead of {}", map.len(), extent.size);
            return Err(ExtentError::damaged(path, problem));
        }
        let blocks = sums.iter().map(|sum| (*sum, AtomicBool::new(false))).collect();
        Ok(Self { bytes: Bytes::from_owner(map), block_size, blocks })
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> io::Result<Bytes> {
        if range.start > range.end || range.end > self.bytes.len() {
            return Err(io::Error::other("an offset is beyond the end of the file"));
        }
        for index in range.start / self.block_size..range.end.div_ceil(self.block_size) {
            let (sum, checked) = &self.blocks[index];
            if !checked.load(Ordering::Relaxed) {
                let start = index * self.block_size;
                let end = self.bytes.len().min(start + self.block_size);
                if xxh3_64(&self.bytes[start..end]) != *sum {
                    return Err(io::Error::other(format!(
                        "bytes {start} to {end} fail their checksum"
                    )));
                }
                checked.store(true, Ordering::Relaxed);
            }
        }
        Ok(self.bytes.slice(range))
    }
}

impl Length for CheckedFile {
    fn len(&self) -> u64 {
        self.bytes.len() as u64
    }
}

impl ChunkReader for CheckedFile {
    type T = CheckedReader;

    fn get_read(&self, start: u64) -> std::result::Result<CheckedReader, ParquetError> {
        Ok(CheckedReader { file: self.clone(), position: start as usize })
    }

    fn get_bytes(&self, start: u64, length: usize) -> std::result::Result<Bytes, ParquetError> {
        Ok(self.slice(start as usize..(start as usize).saturating_add(length))?)
    }
}

pub(crate) struct CheckedReader {
    file: CheckedFile,
    position: usize,
}

impl Read for CheckedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let end = self.file.bytes.len().min(self.position.saturating_add(buffer.len()));
        let bytes = self.file.slice(self.position..end)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.position = end;
        Ok(bytes.len())
    }
}
