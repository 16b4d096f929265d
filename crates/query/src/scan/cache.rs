//! Extents that stay open between queries, with their footers parsed and their blocks checked.

use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use windrow_extent::{ExtentError, ExtentFile};
use windrow_model::{ExtentId, ExtentMeta};
use windrow_store::Storage;

/// Each open extent is a memory mapping, of which a process may have about 65,000.
const MOST_FILES: u64 = 8192;

pub(crate) struct FileCache(Cache<ExtentId, Arc<ExtentFile>, FooterSize>);

#[derive(Clone)]
struct FooterSize {
    memory: u64,
}

impl Weighter<ExtentId, Arc<ExtentFile>> for FooterSize {
    fn weight(&self, _: &ExtentId, file: &Arc<ExtentFile>) -> u64 {
        // An open extent also keeps the disk space of its cached pieces from being freed.
        let on_disk = (file.cache_share() * self.memory as f64) as u64;
        (self.memory / MOST_FILES).max(file.memory_size()).max(on_disk)
    }
}

impl FileCache {
    pub(crate) fn new(memory: u64) -> Self {
        Self(Cache::with_weighter(256, memory, FooterSize { memory }))
    }

    pub(crate) fn open(
        &self,
        storage: &Storage,
        extent: &Arc<ExtentMeta>,
    ) -> Result<Arc<ExtentFile>, ExtentError> {
        self.0
            .get_or_insert_with(&extent.id, || ExtentFile::open_hot(storage, extent).map(Arc::new))
    }
}
