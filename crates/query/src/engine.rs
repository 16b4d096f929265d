//! Planning and running a query.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::catalog::TableProvider;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use windrow_catalog::Snapshot;
use windrow_kql::{Block, Render};
use windrow_model::{Commit, Schema, Table, Timestamp};

use crate::explain::{self, Analysis, Explanation};
use crate::lower::{LowerError, Lowered, Lowerer, Runner, ViewPart};
use crate::memory::QueryMemory;
use crate::profile::{Cost, Profile, ScanCost, first_grouping};
use crate::provider::{self, QueryScope, Tables};
use crate::remote::Remote;
use crate::scan::FileCache;
use crate::session::{Session, Settings};
use crate::threads::Threads;
use crate::{Language, Query, QueryError, Result, Rows, Sender, Traffic, Workers, sql};

/// Up to this many rows after pruning, handing work to other threads costs more than it saves.
const SERIAL_ROWS: u64 = 300_000;

/// What the queries of one database share: threads, a memory pool and open extents.
pub struct Engine {
    runtime: Arc<Threads>,
    settings: Settings,
    files: Arc<FileCache>,
    workers: Option<Arc<dyn Workers>>,
    /// By language, and by whether plans run on the caller's thread alone.
    sessions: [[OnceLock<Session>; 2]; 2],
}

/// A query's logical plan, with what making it took.
struct Logical {
    plan: LogicalPlan,
    /// Those that ran meanwhile, for `toscalar` and the like.
    subqueries: Vec<LogicalPlan>,
    /// Kusto's types of the result. `None` for SQL.
    columns: Option<Arc<Schema>>,
    render: Option<Render>,
    scope: Arc<QueryScope>,
    /// Set if it can run on workers.
    sender: Option<Sender>,
}

impl Logical {
    fn of(plan: LogicalPlan, scope: Arc<QueryScope>) -> Self {
        Self { plan, subqueries: Vec::new(), columns: None, render: None, scope, sender: None }
    }
}

struct Planned {
    logical: Logical,
    physical: Arc<dyn ExecutionPlan>,
    task: Arc<TaskContext>,
    remote: Option<Arc<Remote>>,
    cost: Cost,
}

/// Runs the subqueries of one query.
struct Subqueries<'a> {
    engine: &'a Engine,
    scope: &'a Arc<QueryScope>,
    ran: RefCell<Vec<LogicalPlan>>,
    /// The bytes of their results, which stay in memory.
    held: Cell<u64>,
    /// Set if workers are to lower the query too, for which they need the `results`.
    sent: Option<(Query<'a>, Timestamp)>,
    results: RefCell<Vec<Vec<RecordBatch>>>,
}

impl Subqueries<'_> {
    fn sender(&self, lowered: &LogicalPlan) -> Result<Option<Sender>> {
        self.sent.map_or(Ok(None), |(query, now)| {
            Sender::of(self.scope, query, now, &self.results.borrow(), Some(lowered))
        })
    }
}

impl Runner for Subqueries<'_> {
    fn optimize(&self, plan: &LogicalPlan) -> datafusion::error::Result<LogicalPlan> {
        self.engine.optimize(plan)
    }

    fn collect(&self, plan: &LogicalPlan) -> Result<Vec<RecordBatch>> {
        let logical = Logical {
            sender: self.sender(plan)?,
            ..Logical::of(self.optimize(plan)?, self.scope.clone())
        };
        let planned = self.engine.physical_plan(logical)?;
        self.ran.borrow_mut().push(planned.logical.plan.clone());
        let batches = self.engine.start(&planned)?.map(|batch| {
            let batch = batch?;
            self.held.set(self.held.get() + batch.columns().iter().map(used_bytes).sum::<u64>());
            let is_within = self.held.get() <= self.engine.settings.memory / 2;
            is_within.then_some(batch).ok_or(QueryError::Memory(
                "materialize() and subqueries may hold half of it".to_owned(),
            ))
        });
        batches
            .collect::<Result<Vec<_>>>()
            .inspect(|batches| self.results.borrow_mut().push(batches.clone()))
    }
}

impl Engine {
    /// Sorts and aggregations of all running queries share `memory` bytes, and spill beyond that.
    pub fn new(threads: usize, memory: u64) -> Result<Self> {
        let pool = Arc::new(QueryMemory::new(memory as usize));
        Ok(Self {
            runtime: Arc::new(Threads::new(threads)?),
            settings: Settings {
                environment: RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc()?,
                threads,
                memory,
            },
            files: Arc::new(FileCache::new(memory / 8)),
            workers: None,
            sessions: Default::default(),
        })
    }

    /// Has queries run on `workers`, as far as they can be sent.
    #[must_use]
    pub fn with_workers(self, workers: Option<Arc<dyn Workers>>) -> Self {
        Self { workers, ..self }
    }

    /// For a worker: the threads that stages are to run on.
    pub fn threads(&self) -> &Threads {
        &self.runtime
    }

    /// For a worker: sets up the session of one stage.
    pub fn for_stage(&self, session: SessionStateBuilder) -> SessionStateBuilder {
        self.settings.on_worker(session)
    }

    /// Starts `query`. `now` is the time that it sees.
    pub fn query(&self, snapshot: Snapshot, query: Query, now: Timestamp) -> Result<Rows> {
        let started = Instant::now();
        let mut planned =
            self.physical_plan(self.logical_plan(Tables::Stored(snapshot), query, now)?)?;
        planned.cost.time = started.elapsed();
        self.start(&planned)
    }

    /// Starts `part`, which was parsed from the text of `query`, with the `results` of a command if
    /// it follows one.
    pub fn query_part(
        &self,
        snapshot: Snapshot,
        query: Query,
        part: &Block,
        results: Option<&RecordBatch>,
        now: Timestamp,
    ) -> Result<Rows> {
        let scope = self.scope(Tables::Stored(snapshot), query);
        self.start(&self.physical_plan(
            self.lower(scope, query, now, |lowerer| lowerer.lower(part, results))?,
        )?)
    }

    /// Starts reading a `part` of the materialized view `table`, which need not be in the snapshot yet.
    pub fn view(&self, snapshot: Snapshot, table: &Arc<Table>, part: ViewPart) -> Result<Rows> {
        let query = Query::kql(table.view.as_ref().map_or("", |view| &view.query));
        let scope = self.scope(Tables::Stored(snapshot), query);
        let view = |_: Lowerer| Lowerer::for_views(&scope).view(table, part);
        self.start(&self.physical_plan(self.lower(
            scope.clone(),
            query,
            Timestamp::UNIX_EPOCH,
            view,
        )?)?)
    }

    /// Starts finding the stored rows that `part` of `query` gives: each one's extent id, and its place there.
    pub fn places(
        &self,
        snapshot: Snapshot,
        query: Query,
        part: &Block,
        now: Timestamp,
    ) -> Result<Rows> {
        let scope = self.scope(Tables::Stored(snapshot), query);
        self.start(
            &self.physical_plan(self.lower(scope, query, now, |lowerer| lowerer.places(part))?)?,
        )
    }

    /// Starts reading the rows that were loaded into `table` after `commit`, load by load.
    pub fn changes(&self, snapshot: Snapshot, table: &Arc<Table>, commit: Commit) -> Result<Rows> {
        let (query, now) = (Query::kql(""), Timestamp::UNIX_EPOCH);
        let scope = self.scope(Tables::Stored(snapshot), query);
        self.start(&self.physical_plan(
            self.lower(scope, query, now, |lowerer| lowerer.changes(table, commit))?,
        )?)
    }

    /// `table` as SQL sees it, for another DataFusion session.
    pub fn table_provider(
        &self,
        snapshot: Snapshot,
        table: &str,
    ) -> Result<Arc<dyn TableProvider>> {
        let scope = self.scope(Tables::Stored(snapshot), Query::sql(""));
        sql::provider(&scope, &scope.find_table(table)?)
    }

    /// Tells what `query` would read and why. Its scalar subqueries run, and with `analyze` all of it.
    pub fn explain(
        &self,
        snapshot: Snapshot,
        query: Query,
        now: Timestamp,
        analyze: bool,
    ) -> Result<Explanation> {
        let (started, scope) = (Instant::now(), self.scope(Tables::Stored(snapshot), query));
        scope.count_bytes_read();
        let planned = self.physical_plan(self.plan_in(scope, query, now)?)?;
        let mut analysis = None;
        if analyze {
            let mut batches = self.start(&planned)?;
            let rows =
                batches.try_fold(0, |rows, batch| Result::Ok(rows + batch?.num_rows() as u64))?;
            let (took, here) = (started.elapsed(), Traffic::within(&planned.physical));
            let traffic = planned
                .remote
                .as_ref()
                .map_or(Ok(here), |remote| self.runtime.wait(remote.traffic()))?;
            analysis = Some(Analysis::new(traffic, rows, planned.logical.scope.bytes_read(), took));
        }
        explain::explain(&planned.logical.subqueries, &planned.logical.plan, analysis)
    }

    /// What `query` asks of the layout of `tables`. Only its scalar subqueries run.
    pub fn profile(&self, tables: Tables, query: Query, now: Timestamp) -> Result<Profile> {
        let Logical { plan, subqueries, .. } = self.logical_plan(tables, query, now)?;
        Profile::of(&subqueries, &plan)
    }

    /// Runs `query` as far as its first grouping, and gives the bytes of the groups, or else zero.
    pub fn grouped_bytes(&self, snapshot: Snapshot, query: Query, now: Timestamp) -> Result<u64> {
        let Logical { plan, scope, .. } =
            self.logical_plan(Tables::Stored(snapshot), query, now)?;
        let Some(grouping) = first_grouping(&plan) else { return Ok(0) };
        let mut batches = self.start(&self.physical_plan(Logical::of(grouping.clone(), scope))?)?;
        batches.try_fold(0, |bytes, batch| {
            Ok(bytes + batch?.columns().iter().map(used_bytes).sum::<u64>())
        })
    }

    fn start(&self, planned: &Planned) -> Result<Rows> {
        let _spawns_tasks = self.runtime.handle().enter();
        let stream = execute_stream(planned.physical.clone(), planned.task.clone())?;
        let stream =
            planned.remote.iter().fold(stream, |stream, remote| remote.clone().retrying(stream));
        let Logical { columns, render, scope, .. } = &planned.logical;
        Ok(Rows::new(
            stream,
            self.runtime.clone(),
            planned.cost.clone(),
            scope.clone(),
            columns.as_deref(),
            render.clone(),
        ))
    }

    pub(crate) fn scope(&self, tables: Tables, query: Query) -> Arc<QueryScope> {
        Arc::new(QueryScope::new(tables, self.files.clone(), query, self.settings.memory))
    }

    fn logical_plan(&self, tables: Tables, query: Query, now: Timestamp) -> Result<Logical> {
        self.plan_in(self.scope(tables, query), query, now)
    }

    fn plan_in(&self, scope: Arc<QueryScope>, query: Query, now: Timestamp) -> Result<Logical> {
        match query.language {
            Language::Kql => {
                let syntax = windrow_kql::parse(query.text)?;
                self.lower_for(true, scope, query, now, |lowerer| lowerer.lower(&syntax, None))
            }
            Language::Sql => {
                let plan =
                    sql::plan(&self.session(Language::Sql, true).state, query.text, &scope, now);
                let plan = self.runtime.wait(plan)?;
                let sender = self
                    .workers
                    .as_ref()
                    .map_or(Ok(None), |_| Sender::of(&scope, query, now, &[], None))?;
                Ok(Logical { sender, ..Logical::of(plan, scope) })
            }
        }
    }

    fn lower(
        &self,
        scope: Arc<QueryScope>,
        query: Query,
        now: Timestamp,
        lower: impl FnOnce(Lowerer) -> std::result::Result<Lowered, LowerError>,
    ) -> Result<Logical> {
        self.lower_for(false, scope, query, now, lower)
    }

    /// Only a whole query `may_be_sent` to workers, since that is all that they can lower.
    fn lower_for(
        &self,
        may_be_sent: bool,
        scope: Arc<QueryScope>,
        query: Query,
        now: Timestamp,
        lower: impl FnOnce(Lowerer) -> std::result::Result<Lowered, LowerError>,
    ) -> Result<Logical> {
        let (sent, (ran, held, results)) =
            ((may_be_sent && self.workers.is_some()).then_some((query, now)), Default::default());
        let runner = Subqueries { engine: self, scope: &scope, ran, held, sent, results };
        let lowered = lower(Lowerer::new(&scope, &runner, query, now));
        let Lowered { plan, columns, render } =
            lowered.map_err(|error| error.in_text(query.text))?;
        let (sender, plan, subqueries) =
            (runner.sender(&plan)?, runner.optimize(&plan)?, runner.ran.take());
        Ok(Logical { plan, subqueries, columns: Some(columns), render, scope, sender })
    }

    fn physical_plan(&self, mut logical: Logical) -> Result<Planned> {
        let costs = |plan: &LogicalPlan| -> Result<Vec<ScanCost>> {
            provider::scans_in(plan)?
                .iter()
                .map(|(table, scan)| Ok(ScanCost::of(table, &*table.prune(&scan.filters)?)))
                .collect()
        };
        let mut cost = Cost { scans: costs(&logical.plan)?, ..Cost::default() };
        let (rows, language) =
            (cost.scans.iter().map(|scan| scan.rows).sum::<u64>(), logical.scope.language);
        for subquery in &logical.subqueries {
            cost.scans.extend(costs(subquery)?);
        }
        let remote = logical.sender.take().zip(self.workers.clone()).filter(|_| rows > 0).map(
            |(sender, workers)| {
                let (settings, logical, sender) =
                    (self.settings.clone(), logical.plan.clone(), Arc::new(sender));
                Arc::new(Remote {
                    workers,
                    settings,
                    language,
                    logical,
                    sender,
                    attempt: Default::default(),
                })
            },
        );
        let (physical, task) = match &remote {
            Some(remote) => self.runtime.wait(remote.plan())?,
            None => {
                let Session { state, task } = self.session(language, rows <= SERIAL_ROWS);
                (
                    self.runtime
                        .wait(state.query_planner().create_physical_plan(&logical.plan, state))?,
                    task.clone(),
                )
            }
        };
        Ok(Planned { logical, physical, task, remote, cost })
    }

    pub(crate) fn optimize(&self, plan: &LogicalPlan) -> datafusion::error::Result<LogicalPlan> {
        self.session(Language::Kql, true).state.optimize(plan)
    }

    fn session(&self, language: Language, is_serial: bool) -> &Session {
        self.sessions[language as usize][usize::from(is_serial)]
            .get_or_init(|| self.settings.session(language, is_serial))
    }
}

/// The bytes of a column's own values, without the buffers that it merely shares.
fn used_bytes(column: &ArrayRef) -> u64 {
    match (column.as_struct_opt(), column.as_string_view_opt()) {
        (Some(fields), _) => fields.columns().iter().map(used_bytes).sum(),
        (_, Some(text)) => (16 * text.len() + text.total_buffer_bytes_used()) as u64,
        _ => column.to_data().get_slice_memory_size().unwrap_or(0) as u64,
    }
}
