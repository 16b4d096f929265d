//! Checking a whole database.

use std::path::PathBuf;

use rayon::prelude::*;
use windrow_model::Totals;

use crate::{Database, Result};

/// What [`Database::verify`] found.
#[derive(Debug, Clone, Default)]
pub struct Verification {
    /// How many tables were checked.
    pub tables: u64,
    /// The extents that were read.
    pub checked: Totals,
    /// Empty if the database is sound.
    pub problems: Vec<String>,
    /// Files that look like extents but belong to no table. They are harmless, and are left alone.
    pub stray_files: Vec<PathBuf>,
}

impl Database {
    /// Reads every extent, and checks it against the catalog: checksums, row counts, bounds, sort
    /// order, and that each homogeneous extent is so. Also checks that each table has the rows that
    /// were loaded into it and not dropped.
    pub fn verify(&self) -> Result<Verification> {
        self.catalog.check_integrity()?;
        let snapshot = self.snapshot()?;
        let (mut extents, mut problems) = (Vec::new(), Vec::new());
        for table in snapshot.tables() {
            let of_table = snapshot.extents(table)?;
            let (held, loaded) = (Totals::of(&of_table).rows, snapshot.rows_loaded(table)?);
            if held != loaded {
                problems.push(format!(
                    "table `{}` has {held} rows, but {loaded} were loaded",
                    table.name
                ));
            }
            extents.extend(of_table);
        }
        let checked = Totals::of(&extents);
        self.in_pool(|resources| {
            resources.progress.start("Verifying", checked.rows);
            problems.par_extend(extents.par_iter().filter_map(|extent| {
                let problem = windrow_extent::verify(snapshot.storage(), extent).err();
                resources.progress.advance(extent.rows);
                problem.map(|problem| problem.to_string())
            }));
            Ok(())
        })?;
        let tables = snapshot.tables().len() as u64;
        Ok(Verification { tables, checked, problems, stray_files: self.catalog.stray_files()? })
    }
}
