//! `changes`.

use std::io::Write;
use std::path::Path;

use anyhow::{Context as _, Result};

use super::{Context, read_text};

/// The cursor is saved once all rows are out, so a reader that fails gets them again.
pub(super) fn changes(
    context: &Context,
    table: &str,
    after: Option<String>,
    file: Option<&Path>,
) -> Result<()> {
    let saved = file.filter(|file| after.is_none() && file.exists()).map(read_text).transpose()?;
    // Making the new file first finds out a folder that cannot be written before any row is given.
    let draft = |file: &Path| {
        tempfile::NamedTempFile::new_in(std::path::absolute(file)?.parent().unwrap_or(file))
    };
    let failed = || format!("cannot write {}", file.unwrap_or(Path::new("")).display());
    let draft = file.map(draft).transpose().with_context(failed)?;
    let (rows, cursor) =
        context.open()?.changes(table, after.or(saved).unwrap_or_default().trim())?;
    context.output().print(&rows.schema(), rows.map(|batch| Ok(batch?)))?;
    match draft.zip(file) {
        Some((mut draft, file)) => {
            writeln!(draft, "{cursor}")
                .and_then(|()| draft.as_file().sync_all())
                .with_context(failed)?;
            draft.persist(file).map(drop).with_context(failed)
        }
        None => {
            context.note(&format!("Go on with --after {cursor}"));
            Ok(())
        }
    }
}
