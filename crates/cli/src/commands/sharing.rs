//! `publish` and `adopt`.

use anyhow::{Result, ensure};
use serde_json::json;
use windrow::Timespan;
use windrow::text::counted;

use super::Context;

pub(super) fn publish(context: &Context, table: &str, grace: Timespan, stop: bool) -> Result<()> {
    let database = context.open()?;
    if stop {
        let had_log = database.stop_publishing(table)?;
        let sentence =
            format!("{table} {} published.", if had_log { "is no longer" } else { "was not" });
        return context
            .output()
            .print_outcome(&sentence, json!({"TableName": table, "WasPublished": had_log}));
    }
    let folder = database.publish(table, grace)?;
    context.note(&format!("{table} is a Delta table, in step with each commit, at:"));
    context.output().print_outcome(&folder, json!({"TableName": table, "Path": folder}))
}

pub(super) fn adopt(context: &Context) -> Result<()> {
    let database = context.open()?;
    let missing = Vec::from_iter(database.adopt()?.iter().map(ToString::to_string));
    let store = database.storage().location("").display().to_string();
    ensure!(
        missing.is_empty(),
        "this database now owns {store}, which no longer has {} of it; bring the files back, or do without their rows by \
         `.drop extents ({})`",
        counted(missing.len() as u64, "extent"),
        missing.join(", ")
    );
    context.output().print_outcome(
        &format!("This database owns {store}, and no other copy can write to it."),
        json!({"Store": store}),
    )
}
