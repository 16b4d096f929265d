//! A temporary folder that is removed when the command ends, also by Ctrl-C.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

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
        // The work would make the folder again while it is being removed. Replacing the process ends it.
        let _ = Command::new("sh").args(["-c", r#"rm -rf -- "$0"; exit 130"#]).arg(&litter).exec();
        std::process::exit(130);
    })?;
    Ok(folder)
}
