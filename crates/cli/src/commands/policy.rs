//! `policy set`, `policy show` and `policy clear`.

use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value as Json, json};
use windrow::{Policy, PolicyKind};

use super::{Context, read_text};
use crate::args::{Keys, PolicyCommand, Target};
use crate::output::say;

pub(super) const NEXT_STEP: &str = "`windrow maintain` applies the policy to the stored rows.";

pub(super) fn run(context: &Context, command: PolicyCommand) -> Result<()> {
    let database = context.open()?;
    match command {
        PolicyCommand::Set { target: Target { table, kind }, file, keys } => {
            let policy = read(kind, file.as_deref(), &keys)?
                .context("give a policy file, --key or --range-key")?;
            database.set_policy(&table, &policy)?;
            let mut sentence = format!("Set the {kind} policy of {table}.");
            let mut row = json!({"TableName": table, "Kind": kind.name()});
            if kind == PolicyKind::Partitioning
                && let Some(forecast) = database.forecast(&table)?
            {
                sentence += &format!("\n{forecast}");
                if forecast.totals.rows > 0 {
                    sentence += &format!("\n{NEXT_STEP}");
                }
                row["ExpectedExtents"] = json!(forecast.totals.extents);
                row["ExpectedExtentSize"] =
                    json!(forecast.totals.bytes / forecast.totals.extents.max(1));
                row["Advice"] = json!(forecast.advice());
            }
            context.output().print_outcome(&sentence, row)
        }
        PolicyCommand::Show(Target { table, kind }) => say(&format!(
            "{:#}",
            database.policy(&table, kind)?.map_or(Json::Null, |policy| policy.to_json())
        )),
        PolicyCommand::Clear(Target { table, kind }) => {
            database.clear_policy(&table, kind)?;
            let sentence =
                format!("Cleared the {kind} policy of {table}. Its extents stay as they are.");
            context
                .output()
                .print_outcome(&sentence, json!({"TableName": table, "Kind": kind.name()}))
        }
    }
}

/// The policy in `file`, or else the one that `keys` spell, if they spell any. Options become JSON,
/// so that both are checked in one place.
pub(super) fn read(kind: PolicyKind, file: Option<&Path>, keys: &Keys) -> Result<Option<Policy>> {
    if let Some(file) = file {
        return Policy::parse(kind, &read_text(file)?)
            .map(Some)
            .with_context(|| file.display().to_string());
    }
    let hash = keys.key.iter().map(|column| {
        let properties =
            json!({"MaxPartitionCount": keys.partitions, "PartitionAssignmentMode": keys.mode});
        let names: Vec<_> = [column].into_iter().chain(&keys.subkey).collect();
        match names.len() {
            1 => json!({"ColumnName": column, "Kind": "Hash", "Properties": properties}),
            _ => json!({"ColumnNames": names, "Kind": "MultiHash", "Properties": properties}),
        }
    });
    let range = keys.range_key.iter().map(|column| {
        json!({"ColumnName": column, "Kind": "UniformRange", "Properties": {"RangeSize": keys.range_size}})
    });
    let keys: Vec<Json> = hash.chain(range).collect();
    if keys.is_empty() {
        return Ok(None);
    }
    ensure!(
        kind == PolicyKind::Partitioning,
        "--key and --range-key make a partitioning policy; a {kind} policy needs a file"
    );
    Ok(Some(Policy::from_json(kind, &json!({"PartitionKeys": keys}))?))
}
