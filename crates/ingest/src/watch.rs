//! Noticing the files of a folder as they are finished.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use windrow_model::{Timespan, Timestamp};

use crate::files::{SourceFile, walk};
use crate::fingerprint::{Stamp, stamp};
use crate::{IngestError, Result, SourceFiles};

/// A writer that closes its file between bursts is taken to be done after this long.
const QUIET: Timespan = Timespan(2_000_000_000);
/// What downloaders and editors call a file until it is whole.
const UNFINISHED: [&str; 8] =
    [".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", "._COPYING_", "~"];

/// Remembers only what this process has seen. What has been loaded is in the catalog.
pub struct Watcher {
    folder: PathBuf,
    files: HashMap<PathBuf, Watched>,
}

struct Watched {
    stamp: Stamp,
    /// When it was first seen with `stamp`. `None` once it has been handed out.
    since: Option<Timestamp>,
}

impl Watcher {
    pub fn new(folder: &Path) -> Result<Self> {
        if !folder.is_dir() {
            return Err(IngestError::NotFound {
                path: folder.to_owned(),
                hint: "--watch needs a folder".to_owned(),
            });
        }
        Ok(Self { folder: folder.to_owned(), files: HashMap::new() })
    }

    /// The files that have been finished, or have changed and been finished again, since the last call.
    pub fn finished(&mut self, now: Timestamp) -> SourceFiles {
        let (mut earlier, mut finished) = (std::mem::take(&mut self.files), Vec::new());
        // A file may go while it is listed.
        for file in walk(&self.folder).flatten().filter(|file| !has_unfinished_name(file)) {
            let Ok(stamp) = stamp(file.path()) else { continue };
            let known = earlier.remove(file.path()).filter(|known| known.stamp == stamp);
            let mut watched = known.unwrap_or(Watched { stamp, since: Some(now) });
            let path = file.path().to_owned();
            let is_done = |since: &mut Timestamp| {
                now - *since >= QUIET && stamp.0 > 0 && !is_open_for_writing(&path)
            };
            // Two links may lead to one file.
            if let Entry::Vacant(entry) = self.files.entry(path.clone()) {
                finished.extend(watched.since.take_if(is_done).map(|_| file));
                entry.insert(watched);
            }
        }
        SourceFiles(finished)
    }

    /// Has `files` handed out again after a pause, although they have not changed.
    pub fn retry(&mut self, files: &SourceFiles, at: Timestamp) {
        for path in files.paths() {
            self.files.get_mut(path).into_iter().for_each(|watched| watched.since = Some(at));
        }
    }
}

fn has_unfinished_name(file: &SourceFile) -> bool {
    UNFINISHED.iter().any(|end| file.name.as_os_str().as_encoded_bytes().ends_with(end.as_bytes()))
}

/// Linux refuses a read lease on such a file. It gives leases only to the file's owner and to root,
/// so for other files only the quiet time counts.
#[cfg(target_os = "linux")]
fn is_open_for_writing(path: &Path) -> bool {
    use std::os::fd::AsRawFd;
    /// From fcntl(2). `libc` lacks it on glibc.
    const F_SETSIG: i32 = 10;
    let Ok(file) = std::fs::File::open(path) else { return false };
    // SAFETY: the descriptor is open, and neither call takes a pointer. A writer that opens the file
    // during the lease raises a signal, which is first changed to one that is ignored by default.
    // Closing the file ends the lease.
    let is_refused = unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) != 0
    };
    is_refused && std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock
}

#[cfg(not(target_os = "linux"))]
fn is_open_for_writing(_: &Path) -> bool {
    false
}
