//! Running the queries on real workers, in each assignment mode.

use windrow::{Database, Policy};

use super::{Baseline, MODES, OnNodes};
use crate::Result;
use crate::findings::skew;
use crate::measure::Target;

/// One for each of [`MODES`], on the workers of `database` and the extents of `layout`. None without workers.
pub(super) fn measure(
    database: &Database,
    layout: Target,
    table: &str,
    queries: &[Baseline],
) -> Result<Vec<OnNodes>> {
    let (Some(loan), Some(workers)) =
        (database.lend_workers(layout.database)?, &database.options().workers)
    else {
        return Ok(Vec::new());
    };
    let in_mode = |mode| {
        let mut policy = layout
            .database
            .snapshot()?
            .table(table)?
            .partitioning()
            .expect("a layout has a policy")
            .clone();
        policy.hash.iter_mut().for_each(|key| key.mode = mode);
        layout.database.set_policy(table, &Policy::Partitioning(policy))?;
        let (mut load, mut shuffled_bytes) = (vec![0; workers.nodes().len()], 0);
        for Baseline { asked, .. } in queries {
            let explanation = loan.engine.explain(
                layout.database.snapshot()?,
                asked.query(),
                layout.now,
                true,
            )?;
            // A query that cannot be sent to workers has no nodes.
            let Some(analysis) = explanation.analysis.filter(|analysis| !analysis.nodes.is_empty())
            else {
                continue;
            };
            shuffled_bytes += asked.weight * analysis.bytes_shuffled;
            load.iter_mut()
                .zip(analysis.nodes)
                .for_each(|(rows, node)| *rows += asked.weight * node.rows_scanned);
        }
        Ok(OnNodes { query_balance: skew(load), shuffled_bytes })
    };
    MODES.into_iter().map(in_mode).collect()
}
