//! The catalog of a database folder: which extents make up each table at each commit.
//!
//! - A change is one SQLite transaction, made after its files are synced.
//! - An extent's row records the commits that added and removed it, so a [`Snapshot`] needs no open
//!   transaction, only a pin that keeps cleanup away from what it can see.
//! - Pins and staging markers are operating-system locks, which a killed process releases.

mod cleanup;
mod commit;
mod connection;
mod define;
mod error;
mod loaded;
mod locks;
mod operations;
mod remove;
mod selection;
mod snapshot;
mod staging;
mod stored;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use commit::{Load, LoadOutcome, Rewritten, Swap, ViewStep};
pub use connection::CATALOG_FILE;
use connection::Connections;
pub use define::{IfExists, NewView};
pub use error::CatalogError;
pub use loaded::{LoadName, LoadedFile};
pub use operations::{Operation, OperationKind, OperationState, Usage};
use parking_lot::Mutex;
pub use remove::Thinned;
pub use snapshot::{LoadRecord, Snapshot};
pub use staging::{NewExtent, Staging};

type Result<T> = std::result::Result<T, CatalogError>;

const EXTENTS_FOLDER: &str = "extents";

/// A handle on a database folder. Any number of threads and processes may hold one.
#[derive(Clone)]
pub struct Catalog(Arc<Shared>);

struct Shared {
    root: PathBuf,
    connections: Connections,
    /// The newest state read, which snapshots share until the next commit.
    state: Mutex<Option<Arc<snapshot::State>>>,
    selections: selection::Selections,
}

impl Catalog {
    /// Opens the database in `root`, which may be read-only.
    pub fn open(root: &Path) -> Result<Self> {
        if !root.join(CATALOG_FILE).is_file() {
            return Err(CatalogError::NoDatabase(root.to_owned()));
        }
        let root = root.canonicalize().map_err(CatalogError::io("open", root))?;
        let connections = Connections::open(&root)?;
        Ok(Self(Arc::new(Shared {
            root,
            connections,
            state: Mutex::new(None),
            selections: Default::default(),
        })))
    }

    /// Opens the database in `root`, making an empty one first if there is none.
    pub fn create(root: &Path) -> Result<Self> {
        connection::create(root)?;
        Self::open(root)
    }

    /// For tests. From now on `fault` is told each step of storage, and an error from it is that step's.
    #[doc(hidden)]
    pub fn inject_faults(
        &self,
        fault: impl Fn(&str) -> std::io::Result<()> + Send + Sync + 'static,
    ) {
        let _ = self.0.connections.fault.set(Box::new(fault));
    }

    fn remove_file(&self, path: &Path) -> Result<()> {
        self.0.connections.step("remove").and_then(|()| locks::remove(path))
    }

    /// The absolute path of the database folder.
    pub fn root(&self) -> &Path {
        &self.0.root
    }
}
