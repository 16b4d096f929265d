//! What a finished plan made the workers do.

use std::time::Duration;

use datafusion::common::exec_datafusion_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::physical_plan::metrics::Metric;
use datafusion_distributed::{
    DISTRIBUTED_DATAFUSION_TASK_ID_LABEL, DistributedMetricsFormat, NetworkCoalesceExec,
    rewrite_distributed_plan_with_metrics,
};
use windrow_query::{FragmentExec, NodeWork, Traffic};

use crate::coordinator::{Roster, name_of};
use crate::parcel::Plan;

const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) async fn measure(plan: Plan, roster: &Roster) -> Result<Traffic> {
    // The library waits for ever for a task that was lost, or that a limit made needless.
    let measured = tokio::time::timeout(
        PATIENCE,
        rewrite_distributed_plan_with_metrics(plan, DistributedMetricsFormat::PerTask),
    );
    let plan = measured
        .await
        .map_err(|_| exec_datafusion_err!("a worker did not report what it did; try again"))??;
    let nodes = roster
        .0
        .iter()
        .map(|url| NodeWork { node: name_of(url).to_owned(), ..NodeWork::default() });
    let mut traffic = Traffic { nodes: nodes.collect(), ..Traffic::default() };
    plan.apply(|step| {
        for metric in step.metrics().iter().flat_map(|metrics| metrics.iter()) {
            let node = &mut traffic.nodes[task_of(metric) % roster.0.len()];
            let total = match metric.value().name() {
                FragmentExec::EXTENTS => &mut node.extents_scanned,
                FragmentExec::ROWS => &mut node.rows_scanned,
                FragmentExec::BYTES => &mut node.bytes_read,
                "bytes_transferred" if step.is::<NetworkCoalesceExec>() => {
                    &mut traffic.bytes_gathered
                }
                "bytes_transferred" => &mut traffic.bytes_shuffled,
                _ => continue,
            };
            *total += metric.value().as_usize() as u64;
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(traffic)
}

fn task_of(metric: &Metric) -> usize {
    let label =
        metric.labels().iter().rfind(|label| label.name() == DISTRIBUTED_DATAFUSION_TASK_ID_LABEL);
    label.and_then(|label| label.value().parse().ok()).unwrap_or(0)
}
