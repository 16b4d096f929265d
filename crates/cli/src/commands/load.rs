//! `generate` and `ingest`.

use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use windrow::text::{counted, size};
use windrow::{Database, IngestOptions, IngestReport, Policy, PolicyKind, Sample, SourceFiles};

use super::{Context, policy};
use crate::args::{Generate, Ingest};

pub(super) fn generate(context: &Context, args: &Generate) -> Result<()> {
    let &Generate { ref dir, rows, tenants, skew, days, out_of_order, seed } = args;
    let files = Sample { rows, tenants, skew, days, out_of_order, seed }
        .write(dir, &context.options())?
        .len() as u64;
    let sentence = format!(
        "Wrote {} in {} to {}.",
        counted(rows, "row"),
        counted(files, "file"),
        dir.display()
    );
    context.output().print_outcome(
        &sentence,
        json!({"Folder": dir.display().to_string(), "Files": files, "RowCount": rows}),
    )
}

pub(super) fn ingest(context: &Context, args: Ingest) -> Result<()> {
    let Ingest {
        table,
        paths,
        partition,
        policy,
        time_column,
        load_id,
        again,
        round_to_microseconds,
        keys,
    } = args;
    let started = Instant::now();
    let policy = match policy::read(PolicyKind::Partitioning, policy.as_deref(), &keys)? {
        Some(Policy::Partitioning(policy)) => Some(policy),
        _ => None,
    };
    let files = SourceFiles::find(&paths)?;
    let options =
        IngestOptions { policy, partition, time_column, load_id, again, round_to_microseconds };
    let database = Database::create(&context.global.db, context.options())?;
    let IngestReport { files, written, skipped, is_retry } =
        database.ingest(&table, &files, &options)?;

    match &skipped[..] {
        _ if is_retry => {
            context.note("Skipped: a load with this --load-id is already in the table.")
        }
        [] => {}
        [only] => context.note(&format!(
            "Skipped {}: already loaded. --again loads it once more.",
            only.display()
        )),
        _ => context.note(&format!(
            "Skipped {}: already loaded. --again loads them once more.",
            counted(skipped.len() as u64, "file")
        )),
    }
    if options.policy.is_some() && (files == 0 || !partition) {
        let waiting = database.forecast(&table)?.filter(|forecast| forecast.totals.rows > 0);
        waiting
            .iter()
            .for_each(|forecast| context.note(&format!("{forecast}\n{}", policy::NEXT_STEP)));
    }
    let sentence = match files {
        0 => format!("Loaded no rows into {table}."),
        _ => format!(
            "Loaded {} from {} into {table}: {}, {}, in {:.2} s.",
            counted(written.rows, "row"),
            counted(files, "file"),
            counted(written.extents, if partition { "homogeneous extent" } else { "extent" }),
            size(written.bytes),
            started.elapsed().as_secs_f64()
        ),
    };
    let row = json!({
        "TableName": table,
        "FilesLoaded": files,
        "FilesSkipped": skipped.len(),
        "RowCount": written.rows,
        "ExtentCount": written.extents,
        "ExtentSize": written.bytes,
    });
    context.output().print_outcome(&sentence, row)
}
