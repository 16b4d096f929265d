//! A file that never changes, as bytes.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use memmap2::Mmap;
use parking_lot::Mutex;

use crate::Store;
use crate::cache::Cache;

/// S3 sends about this much in the time that a request takes to start, and most extents are smaller.
const PIECE_BYTES: usize = 2 << 20;
const MOST_PIECES_A_REQUEST: usize = 8;

/// Holds no file descriptor.
pub struct Object(Kind);

enum Kind {
    Mapped(Bytes),
    Remote(Remote),
}

struct Remote {
    store: Store,
    cache: Arc<Cache>,
    path: String,
    size: usize,
    is_hot: bool,
    pieces: Vec<OnceLock<Bytes>>,
    /// Threads that want the same piece wait for one request.
    fetching: Mutex<()>,
}

/// Tells whether the bytes from an offset on are right.
type Check<'a> = &'a dyn Fn(usize, &[u8]) -> bool;

pub(crate) fn map(file: &File) -> io::Result<Bytes> {
    // SAFETY: a finished extent or piece is never written or truncated, only unlinked, which leaves
    // the mapping intact.
    Ok(Bytes::from_owner(unsafe { Mmap::map(file) }?))
}

impl Object {
    pub(crate) fn local(file: &File) -> io::Result<Self> {
        Ok(Self(Kind::Mapped(map(file)?)))
    }

    /// Only a hot one reads from the cache or adds to it.
    pub(crate) fn remote(
        store: Store,
        cache: Arc<Cache>,
        path: &str,
        size: usize,
        is_hot: bool,
    ) -> Self {
        let pieces = vec![OnceLock::new(); size.div_ceil(PIECE_BYTES)];
        Self(Kind::Remote(Remote {
            store,
            cache,
            path: path.to_owned(),
            size,
            is_hot,
            pieces,
            fetching: Mutex::new(()),
        }))
    }

    pub fn size(&self) -> usize {
        match &self.0 {
            Kind::Mapped(bytes) => bytes.len(),
            Kind::Remote(remote) => remote.size,
        }
    }

    /// The share of the cache's disk space that it can keep from being freed.
    pub fn cache_share(&self) -> f64 {
        match &self.0 {
            Kind::Mapped(_) => 0.0,
            Kind::Remote(remote) => (remote.size as f64 / remote.cache.limit as f64).min(1.0),
        }
    }

    /// `range` must be within it. Pieces of a remote one are kept only if they pass `check`.
    pub fn slice(&self, range: Range<usize>, check: Check) -> io::Result<Bytes> {
        match &self.0 {
            Kind::Mapped(bytes) => Ok(bytes.slice(range)),
            Kind::Remote(_) if range.is_empty() => Ok(Bytes::new()),
            Kind::Remote(remote) => remote.slice(range, check),
        }
    }
}

impl Remote {
    fn slice(&self, range: Range<usize>, check: Check) -> io::Result<Bytes> {
        let numbers = range.start / PIECE_BYTES..range.end.div_ceil(PIECE_BYTES);
        if self.pieces[numbers.clone()].iter().any(|piece| piece.get().is_none()) {
            self.fetch(numbers.clone(), check)?;
        }
        let mut parts = Vec::from_iter(numbers.map(|number| {
            let (piece, start) =
                (self.pieces[number].get().expect("it was fetched"), number * PIECE_BYTES);
            piece.slice(range.start.saturating_sub(start)..piece.len().min(range.end - start))
        }));
        Ok(if parts.len() == 1 { parts.remove(0) } else { parts.concat().into() })
    }

    /// Neighbouring pieces share a request.
    fn fetch(&self, numbers: Range<usize>, check: Check) -> io::Result<()> {
        let _alone = self.fetching.lock();
        let span = |number: usize| number * PIECE_BYTES..self.size.min((number + 1) * PIECE_BYTES);
        let is_sound = |number, bytes: &[u8]| {
            bytes.len() == span(number).len() && check(span(number).start, bytes)
        };
        let is_missing = |&number: &usize| {
            let cached =
                || self.cache.get(&self.path, number).filter(|bytes| is_sound(number, bytes));
            self.pieces[number].get().is_none()
                && self
                    .is_hot
                    .then(cached)
                    .flatten()
                    .map(|bytes| self.pieces[number].set(bytes))
                    .is_none()
        };
        let missing = Vec::from_iter(numbers.filter(is_missing));
        for run in
            missing.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(MOST_PIECES_A_REQUEST))
        {
            let (start, end) = (span(run[0]).start, span(run[run.len() - 1]).end);
            let bytes = self
                .store
                .read_range(&self.path, start as u64..end as u64)
                .map_err(io::Error::other)?;
            let mut pieces = bytes.chunks(PIECE_BYTES);
            for &number in run {
                let damaged =
                    || io::Error::other(format!("bytes {start} to {end} fail their checksum"));
                let piece =
                    pieces.next().filter(|piece| is_sound(number, piece)).ok_or_else(damaged)?;
                // With the disk full, memory has to do.
                let kept = self
                    .cache
                    .put(&self.path, number, piece, self.is_hot)
                    .unwrap_or_else(|_| bytes.slice_ref(piece));
                let _ = self.pieces[number].set(kept);
            }
        }
        Ok(())
    }
}
