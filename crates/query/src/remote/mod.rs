//! What a query needs in order to run on other machines, apart from the network.
//!
//! `fragment` gathers each scan, and the steps above it that need no other node's rows, into a leaf of
//! the plan. [`Workers`] then deal that leaf out and add the exchanges. `codec` turns a stage into bytes,
//! and `script` has the worker lower the same query, because KQL's functions are closures.

mod codec;
mod fragment;
mod gather;
mod script;

use std::sync::Arc;

use async_trait::async_trait;
pub use codec::{Receiver, Sender};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
pub use fragment::FragmentExec;
use futures::StreamExt;
use parking_lot::Mutex;
pub use script::Definitions;

use crate::error::external;
use crate::session::Settings;
use crate::{Language, QueryError, Traffic};

type Plan = Arc<dyn ExecutionPlan>;

/// Other machines, and the way to reach them.
#[async_trait]
pub trait Workers: Send + Sync {
    /// Has the session spread its plans over the workers that are thought to be up.
    fn attach(
        &self,
        session: SessionStateBuilder,
        sender: Arc<Sender>,
        is_retry: bool,
    ) -> Result<SessionStateBuilder>;

    /// After a failure, finds which of the workers of `task` are down, and says so if any is.
    async fn find_lost(&self, task: &TaskContext) -> Option<String>;

    /// What `plan`, which has run, made the workers do.
    async fn traffic(&self, plan: Plan, task: &TaskContext) -> Result<Traffic>;
}

/// One query on the workers, through any retries.
pub(crate) struct Remote {
    pub(crate) workers: Arc<dyn Workers>,
    pub(crate) settings: Settings,
    pub(crate) language: Language,
    pub(crate) logical: LogicalPlan,
    pub(crate) sender: Arc<Sender>,
    pub(crate) attempt: Mutex<Option<(Plan, Arc<TaskContext>)>>,
}

impl Remote {
    pub(crate) async fn plan(&self) -> Result<(Plan, Arc<TaskContext>)> {
        let is_retry = self.attempt.lock().is_some();
        // With one partition DataFusion would gather nothing, and so would not gather the nodes' rows.
        let threads = self.settings.threads.max(2);
        let mut session = self.settings.for_workers(self.language, threads);
        let rules = &mut session.physical_optimizers().get_or_insert_default().rules;
        rules.insert(
            0,
            Arc::new(gather::GatherFragments { language: self.language, partitions: threads }),
        );
        rules.push(Arc::new(gather::PinUnsendable(self.sender.clone())));
        let state = self.workers.attach(session, self.sender.clone(), is_retry)?.build();
        let plan = state.query_planner().create_physical_plan(&self.logical, &state).await?;
        Ok(self.attempt.lock().insert((plan, state.task_ctx())).clone())
    }

    fn last_attempt(&self) -> (Plan, Arc<TaskContext>) {
        self.attempt.lock().clone().expect("a query is planned before it runs")
    }

    /// Starts again without a worker that is lost, unless some of the result is out already.
    pub(crate) fn retrying(
        self: Arc<Self>,
        first: SendableRecordBatchStream,
    ) -> SendableRecordBatchStream {
        let schema = first.schema();
        let batches = futures::stream::try_unfold(
            (self, first, false),
            async |(remote, mut batches, has_begun)| {
                loop {
                    let error = match batches.next().await.transpose() {
                        Ok(None) => return Ok(None),
                        Ok(Some(batch)) if batch.num_rows() == 0 => continue,
                        Ok(Some(batch)) => return Ok(Some((batch, (remote, batches, true)))),
                        Err(error) => error,
                    };
                    match remote.workers.find_lost(&remote.last_attempt().1).await {
                        None => return Err(error),
                        Some(lost) if has_begun => {
                            return Err(external(QueryError::Incomplete(lost)));
                        }
                        Some(_) => {
                            batches = remote
                                .plan()
                                .await
                                .and_then(|(plan, task)| execute_stream(plan, task))?
                        }
                    }
                }
            },
        );
        Box::pin(RecordBatchStreamAdapter::new(schema, batches))
    }

    pub(crate) async fn traffic(&self) -> Result<Traffic> {
        let (plan, task) = self.last_attempt();
        self.workers.traffic(plan, &task).await
    }
}
