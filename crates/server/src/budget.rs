//! What a query is charged, and the budget that keeps one hash partition from taking the server.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use windrow::Cost;

use crate::refusal::Refusal;

/// A unit of charge, beyond the first, is this many rows in the scanned extents, or this many loaded.
const SCANNED_ROWS: f64 = 100_000.0;
const LOADED_ROWS: f64 = 1_000.0;
/// A partition may spend this far ahead.
const BURST: Duration = Duration::from_secs(1);
const LONGEST_DEBT: f64 = 3600.0;

pub(crate) fn query_charge(cost: &Cost) -> f64 {
    1.0 + cost.scans.iter().map(|scan| scan.rows).sum::<u64>() as f64 / SCANNED_ROWS
}

pub(crate) fn load_charge(rows: u64) -> f64 {
    1.0 + rows as f64 / LOADED_ROWS
}

pub(crate) struct Budget {
    per_second: Option<f64>,
    /// When each table's partition will have earned what it has spent.
    paid_until: Mutex<HashMap<(String, u32), Instant>>,
}

impl Budget {
    pub(crate) fn new(per_second: Option<f64>) -> Self {
        Self { per_second, paid_until: Mutex::default() }
    }

    /// Shares the charge among the partitions that the query picks, unless one of them is overdrawn.
    /// A query is let in on credit, so that one which costs more than a second's budget still runs.
    pub(crate) fn spend(&self, cost: &Cost, now: Instant) -> Result<(), Refusal> {
        let Some(per_second) = self.per_second else { return Ok(()) };
        let picked = cost
            .scans
            .iter()
            .flat_map(|scan| scan.picked.iter().map(|&partition| (scan.table.clone(), partition)));
        let (picked, mut paid_until) = (Vec::from_iter(picked), self.paid_until.lock());
        let debts = picked.iter().filter_map(|key| {
            Some((paid_until.get(key)?.checked_duration_since(now + BURST)?, key))
        });
        if let Some((wait, (table, partition))) = debts.max() {
            let why = format!(
                "hash partition {partition} of `{table}` has used its budget. Capacity: {per_second} a second"
            );
            return Err(Refusal::throttled("partition", wait, why));
        }
        let seconds = (query_charge(cost) / picked.len() as f64 / per_second).min(LONGEST_DEBT);
        for key in picked {
            let until = paid_until.entry(key).or_insert(now);
            *until = now.max(*until) + Duration::from_secs_f64(seconds);
        }
        Ok(())
    }
}
