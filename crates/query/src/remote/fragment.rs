//! A part of a plan that each node runs on its own extents.
//!
//! To the rest of the plan it is a leaf of unknown partitioning, so DataFusion never takes our hash for
//! its own. Inside it is a plan that no rule has seen, which the node optimizes for its own threads.

use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, EmptyRecordBatchStream, ExecutionPlan, ExecutionPlanProperties,
    Partitioning, PlanProperties,
};
use windrow_model::Totals;

use super::Plan;
use crate::Language;
use crate::provider::QueryScope;
use crate::rules::physical_rules;
use crate::scan::{Scan, ScanExec, leaf_properties};

#[derive(Clone)]
pub struct FragmentExec {
    pub(super) plan: Plan,
    pub(super) language: Language,
    /// It groups or joins on the understanding that all rows of a key are on one node.
    pub(super) relies_on_keys: bool,
    pub(super) is_pinned: bool,
    /// On a worker, the scope of its scans.
    pub(super) scope: Option<Arc<QueryScope>>,
    properties: Arc<PlanProperties>,
    optimized: OnceLock<std::result::Result<Plan, Arc<DataFusionError>>>,
}

impl FragmentExec {
    /// The names of its metrics.
    pub const EXTENTS: &str = "extents_scanned";
    pub const ROWS: &str = "rows_scanned";
    pub const BYTES: &str = "bytes_read";

    pub(super) fn new(plan: Plan, language: Language, partitions: usize) -> Self {
        let properties = leaf_properties(plan.schema(), partitions);
        Self {
            plan,
            language,
            relies_on_keys: false,
            is_pinned: false,
            scope: None,
            properties,
            optimized: OnceLock::new(),
        }
    }

    pub(super) fn partitions(&self) -> usize {
        self.properties.partitioning.partition_count()
    }

    /// Whether some step of the query cannot be sent, so that all of it has to run here.
    pub fn is_pinned(&self) -> bool {
        self.is_pinned
    }

    /// The share of one `node` among `nodes`.
    pub fn on_node(&self, node: usize, nodes: usize) -> Result<Self> {
        self.with_scans(|scan| scan.on_node(node, nodes, self.relies_on_keys))
    }

    pub(super) fn with_scans(&self, change: impl Fn(&Scan) -> Scan) -> Result<Self> {
        let narrow = |step: Plan| {
            Ok(match step.downcast_ref::<ScanExec>() {
                Some(exec) => Transformed::yes(Arc::new(ScanExec::new(
                    change(&exec.scan),
                    self.partitions(),
                )) as _),
                None => Transformed::no(step),
            })
        };
        Ok(Self {
            plan: self.plan.clone().transform_up(narrow).data()?,
            optimized: OnceLock::new(),
            ..self.clone()
        })
    }

    fn scanned(&self) -> Totals {
        fn of(plan: &Plan) -> Totals {
            let own = plan.downcast_ref::<ScanExec>().map(|exec| exec.scan.totals());
            own.into_iter().chain(plan.children().into_iter().map(of)).sum()
        }
        of(&self.plan)
    }

    fn optimize(&self, task: &TaskContext) -> Result<Plan> {
        let (options, mut plan) = (task.session_config().options(), self.plan.clone());
        for rule in physical_rules(self.language, false) {
            plan = rule.optimize(plan, options)?;
        }
        if plan.output_partitioning().partition_count() > self.partitions() {
            plan = Arc::new(RepartitionExec::try_new(
                plan,
                Partitioning::RoundRobinBatch(self.partitions()),
            )?);
        }
        Ok(plan)
    }
}

impl ExecutionPlan for FragmentExec {
    fn name(&self) -> &'static str {
        "FragmentExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Ok(Arc::new(self.with_scans(Scan::clone)?))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    /// An estimate, for the order of joins.
    fn partition_statistics(&self, _: Option<usize>) -> Result<Arc<Statistics>> {
        let rows = Precision::Inexact(self.scanned().rows as usize);
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let (bytes, scanned, metrics) =
            (self.scope.as_ref()?.bytes_read(), self.scanned(), ExecutionPlanMetricsSet::new());
        for (name, count) in
            [(Self::EXTENTS, scanned.extents), (Self::ROWS, scanned.rows), (Self::BYTES, bytes)]
        {
            MetricBuilder::new(&metrics).global_counter(name).add(count as usize);
        }
        Some(metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let optimized = self.optimized.get_or_init(|| self.optimize(&task).map_err(Arc::new));
        let plan = optimized.clone().map_err(DataFusionError::Shared)?;
        match partition < plan.output_partitioning().partition_count() {
            true => plan.execute(partition, task),
            false => Ok(Box::pin(EmptyRecordBatchStream::new(self.schema()))),
        }
    }
}

impl DisplayAs for FragmentExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Debug for FragmentExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FragmentExec: {}", self.plan.name())
    }
}
