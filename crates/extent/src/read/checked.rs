//! An extent that hands out only bytes whose checksum has been checked.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use windrow_model::ExtentMeta;
use windrow_store::{Object, Storage};
use xxhash_rust::xxh3::xxh3_64;

use crate::{ExtentError, Result};

#[derive(Clone)]
pub(crate) struct CheckedFile {
    pub(crate) object: Arc<Object>,
    block_size: usize,
    /// Each block's checksum, and whether this process has found it right.
    blocks: Arc<[(u64, AtomicBool)]>,
}

impl CheckedFile {
    pub(crate) fn open(storage: &Storage, extent: &ExtentMeta, is_hot: bool) -> Result<Self> {
        let object = storage.open(&extent.path, extent.size, is_hot)?;
        let (size, block_size) = (object.size(), extent.checksums.block_size.max(1) as usize);
        let sums = &extent.checksums.blocks;
        if size as u64 != extent.size || size.div_ceil(block_size) != sums.len() {
            let problem = format!("it has {size} bytes instead of {}", extent.size);
            return Err(ExtentError::damaged(&storage.location(&extent.path), problem));
        }
        let blocks = sums.iter().map(|sum| (*sum, AtomicBool::new(false))).collect();
        Ok(Self { object: Arc::new(object), block_size, blocks })
    }

    /// `bytes` are whole blocks, from `start` on.
    fn are_sound(&self, start: usize, bytes: &[u8]) -> bool {
        let mut blocks = bytes.chunks(self.block_size).zip(&self.blocks[start / self.block_size..]);
        blocks.all(|(bytes, (sum, _))| xxh3_64(bytes) == *sum)
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> io::Result<Bytes> {
        if range.start > range.end || range.end > self.object.size() {
            return Err(io::Error::other("an offset is beyond the end of the file"));
        }
        let read = |range| self.object.slice(range, &|start, bytes| self.are_sound(start, bytes));
        let bytes = read(range.clone())?;
        for index in range.start / self.block_size..range.end.div_ceil(self.block_size) {
            let checked = &self.blocks[index].1;
            if !checked.load(Ordering::Relaxed) {
                let start = index * self.block_size;
                let end = self.object.size().min(start + self.block_size);
                if !self.are_sound(start, &read(start..end)?) {
                    return Err(io::Error::other(format!(
                        "bytes {start} to {end} fail their checksum"
                    )));
                }
                checked.store(true, Ordering::Relaxed);
            }
        }
        Ok(bytes)
    }
}

impl Length for CheckedFile {
    fn len(&self) -> u64 {
        self.object.size() as u64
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
        let end = self.file.object.size().min(self.position.saturating_add(buffer.len()));
        let bytes = self.file.slice(self.position..end)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.position = end;
        Ok(bytes.len())
    }
}
