//! A temporary folder that is removed when the command ends, also by Ctrl-C.

use std::path::Path;

use anyhow::{Context, Result};
use tempfile::TempDir;

/// Makes the folder in `parent`, or in the system's. A process may make one.
pub fn folder(parent: Option<&Path>) -> Result<TempDir> {
    let parent = parent.map_or_else(std::env::temp_dir, Path::to_owned);
    let folder = tempfile::Builder::new().prefix("windrow-").tempdir_in(&parent);
    let folder =
        folder.with_context(|| format!("cannot make a scratch folder in {}", parent.display()))?;
    let litter = folder.path().to_owned();
    ctrlc::set_handler(move || {
        // The work goes on meanwhile, and may add a file while the folder is being emptied.
        let _ = (0..100).find(|_| std::fs::remove_dir_all(&litter).is_err() && !litter.exists());
        std::process::exit(130);
    })?;
    Ok(folder)
}
