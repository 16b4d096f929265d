//! The table as it will be after a load: its schema, time column and policy.

use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use windrow_model::{ColumnType, Policy, Schema, Table, TimeNeeds, TimeUnit};

use crate::inspect::{Inspected, inspect, time_needs};
use crate::{IngestError, IngestOptions, Result};

/// The table to write `files` for, and how many rows they have.
pub(crate) fn table_after(
    existing: Option<&Table>,
    name: &str,
    files: &[&Path],
    options: &IngestOptions,
) -> Result<(Table, u64)> {
    let mut table = existing.cloned().unwrap_or_default();
    name.clone_into(&mut table.name);
    let mut schema = Schema::clone(&table.schema);
    let mut rows = 0_u64;
    let mut precise: Vec<String> = Vec::new();
    // In batches, so that memory does not grow with the number of files.
    for batch in files.chunks(256) {
        let inspected: Vec<Inspected> =
            batch.par_iter().map(|path| inspect(path)).collect::<Result<_>>()?;
        for (path, file) in batch.iter().zip(inspected) {
            let conflict = |cause| IngestError::Schema { file: path.to_path_buf(), cause };
            schema.extend(&file.schema).map_err(conflict)?;
            rows = rows.saturating_add(file.rows);
            precise.extend(file.nanosecond_columns);
            precise.sort_unstable();
            precise.dedup();
        }
    }
    for column in &mut schema.columns {
        let ColumnType::Datetime(unit) = &mut column.kind else { continue };
        if options.round_to_microseconds {
            *unit = TimeUnit::Micros;
        } else if *unit == TimeUnit::Nanos || precise.contains(&column.name) {
            *unit = unit_for(files, &column.name, *unit)?;
        }
    }

    table.time_column = match &options.time_column {
        Some(name) => {
            let column = schema.column(name).map_err(IngestError::UnknownTimeColumn)?;
            if !column.kind.is_datetime() {
                return Err(IngestError::TimeColumnType {
                    column: name.clone(),
                    kind: column.kind.clone(),
                });
            }
            Some(name.clone())
        }
        None => table.time_column.or_else(|| Some(schema.first_datetime()?.name.clone())),
    };
    table.schema = Arc::new(schema);
    if let Some(policy) = &options.policy {
        table.set_policy(Policy::Partitioning(policy.clone()))?;
    }
    Ok((table, rows))
}

/// The unit that holds `column` of all `files`. The commit checks it against the stored rows.
fn unit_for(files: &[&Path], column: &str, current: TimeUnit) -> Result<TimeUnit> {
    let each: Vec<TimeNeeds> =
        files.par_iter().map(|path| time_needs(path, column)).collect::<Result<_>>()?;
    let (mut all, mut unit) = (TimeNeeds::default(), current);
    for (path, needs) in files.iter().zip(each) {
        all = all.and(needs);
        unit = all
            .unit(column, current)
            .map_err(|cause| IngestError::Schema { file: path.to_path_buf(), cause })?;
    }
    Ok(unit)
}
