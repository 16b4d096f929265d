//! Dropping extents by their age, and bringing them back.

use windrow_catalog::Snapshot;
use windrow_model::{PartitioningPolicy, Table, Totals};

use crate::{Database, Error, Operation, Result};

/// What [`Database::restore`] did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Restored {
    /// The extents that are back.
    pub restored: Totals,
    /// These are still past the retention period, or a column's type no longer holds their values.
    pub left: Totals,
}

impl Database {
    /// Drops the extents of `table`, or of all tables, that are past their retention period.
    pub fn expire(&self, table: Option<&str>) -> Result<Vec<Operation>> {
        let (_beside_others, snapshot) = (self.catalog.share_rewriting()?, self.snapshot()?);
        snapshot
            .select_tables(table)?
            .iter()
            .filter_map(|table| self.expire_table(&snapshot, table).transpose())
            .collect()
    }

    /// Views get the table's rows first, or they would never have them.
    pub(crate) fn expire_table(
        &self,
        snapshot: &Snapshot,
        table: &Table,
    ) -> Result<Option<Operation>> {
        if table.retention.is_some() {
            self.update_views_of(&table.name, true)?;
        }
        Ok(self.catalog.expire(table, snapshot.commit(), self.now())?)
    }

    /// Brings back the recoverable extents of `table` that its retention policy would now keep.
    pub fn restore(&self, table: &str) -> Result<Restored> {
        let table = self.snapshot()?.table(table)?.clone();
        let [restored, left] = self.catalog.restore(&table, self.now())?;
        Ok(Restored { restored, left })
    }

    /// Refuses a policy that would age stored rows past their retention without saying which rows it means.
    pub(crate) fn check_ageing(&self, table: &str, policy: &PartitioningPolicy) -> Result<()> {
        let range = policy
            .range
            .as_ref()
            .filter(|range| range.override_creation_time && policy.effective.is_none());
        let Some(range) = range else { return Ok(()) };
        let snapshot = self.snapshot()?;
        let table = snapshot.table(table).ok().filter(|table| table.partitioning() != Some(policy));
        let (Some(table), Some(retention)) = (table, table.and_then(|table| table.retention))
        else {
            return Ok(());
        };
        let is_ageing_already = table
            .partitioning()
            .and_then(|old| old.range.as_ref().filter(|_| old.effective.is_none()));
        if is_ageing_already
            .is_some_and(|old| old.override_creation_time && old.column == range.column)
        {
            return Ok(());
        }
        let extents = snapshot.extents(table)?;
        let mut times =
            extents.iter().filter_map(|extent| extent.stats(&range.column)?.time_range());
        match times.any(|times| retention.has_expired(times.min, self.now())) {
            true => {
                Err(Error::WouldExpire { column: range.column.clone(), period: retention.period })
            }
            false => Ok(()),
        }
    }
}
