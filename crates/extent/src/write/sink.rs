//! The bytes of an extent on their way to its file, checksummed as they pass.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use windrow_model::Checksums;
use xxhash_rust::xxh3::Xxh3Default;

/// A point query checks a block or two of each column, and the catalog keeps 8 bytes for each.
const BLOCK_SIZE: usize = 64 << 10;
/// Bytes go to the file by themselves once there are this many.
const BUFFER_BYTES: usize = 4 << 20;

/// Opens its file only for the moment of a write, so that thousands can be in progress at once.
#[derive(Clone)]
pub(super) struct Sink(Arc<Mutex<State>>);

struct State {
    path: PathBuf,
    buffer: Vec<u8>,
    written: u64,
    reported: u64,
    block: Xxh3Default,
    checksums: Vec<u64>,
}

impl State {
    fn write_out(&mut self) -> io::Result<File> {
        let bytes = std::mem::take(&mut self.buffer);
        let mut file =
            File::options().append(true).create_new(self.written == 0).open(&self.path)?;
        file.write_all(&bytes)?;
        let mut rest = bytes.as_slice();
        while !rest.is_empty() {
            let room = BLOCK_SIZE - self.written as usize % BLOCK_SIZE;
            let (part, after) = rest.split_at(room.min(rest.len()));
            self.block.update(part);
            self.written += part.len() as u64;
            if part.len() == room {
                self.checksums.push(self.block.digest());
                self.block.reset();
            }
            rest = after;
        }
        start_writeback(&file);
        Ok(file)
    }
}

/// Lets the disk work while the processors do, so that the sync at the end has little to wait for.
#[cfg(target_os = "linux")]
fn start_writeback(file: &File) {
    use std::os::fd::AsRawFd;
    // SAFETY: the descriptor is open, and the call takes no pointers. It is only a hint, and the
    // sync that follows reports any failure to write.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
fn start_writeback(_: &File) {}

impl Sink {
    pub(super) fn new(path: PathBuf) -> Self {
        let (buffer, checksums) = (Vec::new(), Vec::new());
        Self(Arc::new(Mutex::new(State {
            path,
            buffer,
            written: 0,
            reported: 0,
            block: Xxh3Default::new(),
            checksums,
        })))
    }

    /// Moves the buffered bytes to the file, if there are over `kept`. Returns the open file, and how many
    /// bytes it has gained since the last call.
    pub(super) fn spill(&self, kept: usize) -> io::Result<(Option<File>, u64)> {
        let mut state = self.0.lock();
        let file = (state.buffer.len() > kept).then(|| state.write_out()).transpose()?;
        let written = state.written;
        Ok((file, written - std::mem::replace(&mut state.reported, written)))
    }

    /// Writes the rest. Returns the file, which is not synced yet, with its size and checksums.
    pub(super) fn finish(&self) -> io::Result<(File, u64, Checksums)> {
        let mut state = self.0.lock();
        let file = state.write_out()?;
        let mut blocks = std::mem::take(&mut state.checksums);
        if !(state.written as usize).is_multiple_of(BLOCK_SIZE) {
            blocks.push(state.block.digest());
        }
        Ok((file, state.written, Checksums { block_size: BLOCK_SIZE as u32, blocks }))
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut state = self.0.lock();
        state.buffer.extend_from_slice(bytes);
        if state.buffer.len() >= BUFFER_BYTES {
            state.write_out()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
