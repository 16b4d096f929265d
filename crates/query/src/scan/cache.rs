//! Extents that stay open between queries, with their footers parsed and their blocks checked.

use std::path::Path;
use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use windrow_extent::{ExtentError, ExtentFile};
use windrow_model::{ExtentId, ExtentMeta};

/// Each open extent is a memory mapping, of which a process may have about 65,000.
const MOST_FILES: u64 = 8192;

pub(crate) struct FileCache(Cache<ExtentId, Arc<ExtentFile>, FooterSize>);

#[derive(Clone)]
struct FooterSize {
    least: u64,
}

impl Weighter<ExtentId, Arc<ExtentFile>> for FooterSize {
    fn weight(&self, _: &ExtentId, file: &Arc<ExtentFile>) -> u64 {
        self.least.max(file.memory_size())
    }
}

impl FileCache {
    pub(crate) fn new(memory: u64) -> Self {
        Self(Cache::with_weighter(256, memory, FooterSize { least: memory / MOST_FILES }))
    }

    pub(crate) fn open(
        &self,
        root: &Path,
        extent: &Arc<ExtentMeta>,
    ) -> Result<Arc<ExtentFile>, ExtentError> {
        self.0.get_or_insert_with(&extent.id, || ExtentFile::open(root, extent).map(Arc::new))
    }
}
