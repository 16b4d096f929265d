//! Maintenance as a plan: each task writes extents, and its one row describes them.

use std::cmp::Reverse;
use std::fmt;
use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::collect;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion_distributed::{DistributedLeafExec, NetworkCoalesceExec};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use windrow_catalog::{Drafts, Lease, Staging};
use windrow_extent::{Crew, ExtentError, Job, Outputs, Resources, Silent, run_here};
use windrow_model::{Extents, Table, Totals};
use windrow_query::{QueryError, Workers};

use crate::coordinator::Roster;
use crate::links::external;
use crate::parcel::{Message, Parcel, Plan};
use crate::worker::Station;
use crate::{Cluster, ClusterError};

const MOST_TRIES: usize = 3;

static REPORT: LazyLock<SchemaRef> = LazyLock::new(|| {
    Arc::new(Schema::new(vec![Field::new("outputs", DataType::LargeBinary, false)]))
});

/// The jobs of one task, with their places among all.
#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    table: Table,
    places: Vec<usize>,
    jobs: Vec<Job>,
    lease: Lease,
    /// What the jobs were planned for.
    memory: u64,
}

type Report = Vec<(usize, Extents)>;

impl Crew for Cluster {
    fn size(&self) -> usize {
        self.urls.len()
    }

    fn run(
        &self,
        table: &Table,
        jobs: &[Job],
        staging: &Staging,
        memory: u64,
    ) -> Result<Outputs, ExtentError> {
        let work = async {
            for tries in 1.. {
                let (plan, task) =
                    self.plan_jobs(self.roster(tries > 1)?, table, jobs, staging, memory).await?;
                match collect(plan, task.clone()).await {
                    Ok(rows) => return outputs(&rows, jobs.len()),
                    Err(_) if self.find_lost(&task).await.is_some() && tries < MOST_TRIES => {
                        staging.expect_strays()
                    }
                    Err(error) => return Err(error),
                }
            }
            unreachable!("the last try returns")
        };
        let outputs = self
            .links
            .threads
            .wait(work)
            .map_err(|error| ExtentError::Crew(QueryError::from(error).into()))?;
        // A worker that was given a copy of the folder would have found its sources too.
        let paths = Vec::from_iter(outputs.iter().flatten().map(|extent| extent.path.clone()));
        staging
            .storage()
            .has_all(&paths)?
            .then_some(outputs)
            .ok_or(ExtentError::Crew(ClusterError::ForeignStorage.into()))
    }
}

impl Cluster {
    async fn plan_jobs(
        &self,
        roster: Roster,
        table: &Table,
        jobs: &[Job],
        staging: &Staging,
        memory: u64,
    ) -> Result<(Plan, Arc<TaskContext>)> {
        let order = |_| Order {
            table: table.clone(),
            places: Vec::new(),
            jobs: Vec::new(),
            lease: staging.lease(),
            memory,
        };
        let mut orders = Vec::from_iter((0..roster.tasks()).map(order));
        // From a different worker each time, so that lone jobs are spread too.
        let turns = (staging.origin().0 as usize..).map(|turn| turn % roster.tasks());
        for ((place, job), task) in jobs
            .iter()
            .enumerate()
            .sorted_by_key(|(_, job)| Reverse(Totals::of(&job.sources.0).rows))
            .zip(turns)
        {
            orders[task].places.push(place);
            orders[task].jobs.push(job.clone());
        }
        let parcels: Vec<_> = orders
            .into_iter()
            .map(|order| Parcel::of(&Message::Order(order.into()), REPORT.clone()))
            .try_collect()?;
        let leaf = Arc::new(DistributedLeafExec::try_new(parcels[0].clone(), parcels)?);
        let plan = CoalescePartitionsExec::new(Arc::new(NetworkCoalesceExec::try_new(
            leaf,
            roster.tasks(),
            1,
        )?));
        let session =
            SessionStateBuilder::new().with_query_planner(Arc::new(Ready(Arc::new(plan))));
        let state = self.session(session, roster, false)?.build();
        Ok((
            state.query_planner().create_physical_plan(&LogicalPlan::default(), &state).await?,
            state.task_ctx(),
        ))
    }
}

fn outputs(rows: &[RecordBatch], jobs: usize) -> Result<Outputs> {
    let reports = rows.iter().flat_map(|batch| batch.column(0).as_binary::<i64>().iter().flatten());
    let mut done: Report =
        reports.map(postcard::from_bytes::<Report>).flatten_ok().try_collect().map_err(external)?;
    done.sort_by_key(|(place, _)| *place);
    let is_whole = done.iter().map(|(place, _)| *place).eq(0..jobs);
    let outputs = done
        .into_iter()
        .map(|(_, extents)| extents.0.into_iter().map(Arc::unwrap_or_clone).collect());
    is_whole
        .then(|| outputs.collect())
        .ok_or_else(|| internal_datafusion_err!("a job was not reported on"))
}

/// The library numbers a plan's stages only on the way through its planner.
#[derive(Debug)]
struct Ready(Plan);

#[async_trait]
impl QueryPlanner for Ready {
    async fn create_physical_plan(&self, _: &LogicalPlan, _: &dyn Session) -> Result<Plan> {
        Ok(self.0.clone())
    }
}

/// An order that has reached its worker.
#[derive(Clone)]
struct Task(Arc<Station>, Arc<Order>);

impl Order {
    pub(crate) fn into_plan(self, station: Arc<Station>) -> Result<Plan> {
        let task = Arc::new(Task(station, Arc::new(self)));
        Ok(Arc::new(StreamingTableExec::try_new(
            REPORT.clone(),
            vec![task],
            None,
            [],
            false,
            None,
        )?))
    }

    fn carry_out(&self, station: &Station) -> Result<Report, ExtentError> {
        if self.jobs.is_empty() {
            return Ok(Vec::new());
        }
        let (pool, drafts) = (
            station.pool.lock(),
            Drafts::new(self.lease.clone(), station.receiver.storage.clone())?,
        );
        let resources = Resources::new(self.memory, &Silent);
        let written = pool.install(|| run_here(&self.table, &self.jobs, &drafts, resources));
        let outputs = written
            .and_then(|outputs| Ok(drafts.make_durable().map(|()| outputs)?))
            .inspect_err(|_| drop(drafts.discard()))?;
        let outputs =
            outputs.into_iter().map(|extents| Extents(extents.into_iter().map(Arc::new).collect()));
        Ok(self.places.iter().copied().zip(outputs).collect())
    }
}

impl PartitionStream for Task {
    fn schema(&self) -> &SchemaRef {
        &REPORT
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let Self(station, order) = self.clone();
        let row = async move {
            let report = tokio::task::spawn_blocking(move || order.carry_out(&station))
                .await
                .map_err(external)?;
            let bytes = postcard::to_stdvec(&report.map_err(external)?).map_err(external)?;
            Ok(RecordBatch::try_new(
                REPORT.clone(),
                vec![Arc::new(LargeBinaryArray::from_iter_values([bytes]))],
            )?)
        };
        Box::pin(RecordBatchStreamAdapter::new(REPORT.clone(), futures::stream::once(row)))
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} jobs", self.1.jobs.len())
    }
}
