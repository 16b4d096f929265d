//! What a command from somebody else may do.

use std::path::{Component, Path, PathBuf};

use crate::{Database, Error, Result, SourceFiles};

/// Limits for [`Database::execute_as`]. The default allows everything.
#[derive(Debug, Clone, Default)]
pub struct Access {
    /// Only queries and `.show` commands run.
    pub read_only: bool,
    /// If set, `.ingest into` reads only within these folders, and never within the database's own.
    pub folders: Option<Vec<PathBuf>>,
}

impl Access {
    /// Says nothing of what exists outside the allowed folders.
    pub(crate) fn find(&self, database: &Database, paths: &[&str]) -> Result<SourceFiles> {
        let Some(folders) = &self.folders else { return Ok(SourceFiles::find(paths)?) };
        let resolved =
            Vec::from_iter(folders.iter().filter_map(|folder| folder.canonicalize().ok()));
        let is_named_within = |path: &Path| {
            folders.iter().chain(&resolved).any(|folder| path.starts_with(folder))
                && path.components().all(|part| part != Component::ParentDir)
        };
        // A link or a glob may still lead out, so each file is checked where it really is.
        let is_within = |path: &Path| {
            path.is_file()
                && resolved.iter().any(|folder| path.starts_with(folder))
                && !path.starts_with(database.catalog.root())
        };
        let found =
            paths.iter().map(Path::new).all(is_named_within).then(|| SourceFiles::find(paths));
        found
            .and_then(|found| found.ok())
            .filter(|files| files.paths().into_iter().all(is_within))
            .ok_or(Error::NotAllowed(
                "each path must name files within a folder that the server's --allow-folder gives",
            ))
    }
}
