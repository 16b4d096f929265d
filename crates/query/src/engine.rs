//! Planning and running a query.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{
    SendableRecordBatchStream, SessionState, SessionStateBuilder, TaskContext,
};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::SessionConfig;
use futures::StreamExt;
use tokio::runtime::Runtime;
use windrow_catalog::Snapshot;
use windrow_model::Timestamp;

use crate::explain::{self, Analysis, Explanation};
use crate::memory::QueryMemory;
use crate::profile::{Cost, Profile, ScanCost, first_grouping};
use crate::provider::{self, QueryScope, Tables};
use crate::rules::with_rules;
use crate::scan::FileCache;
use crate::{Language, Query, QueryError, Result, lower, sql};

/// Up to this many rows after pruning, handing work to other threads costs more than it saves.
const SERIAL_ROWS: u64 = 300_000;

/// What the queries of one database share: threads, a memory pool and open extents.
pub struct Engine {
    runtime: Arc<Runtime>,
    environment: Arc<RuntimeEnv>,
    files: Arc<FileCache>,
    threads: usize,
    memory: u64,
    /// By language, and by whether plans run on the caller's thread alone.
    sessions: [[OnceLock<Session>; 2]; 2],
}

struct Session {
    state: SessionState,
    task: Arc<TaskContext>,
}

struct Planned {
    logical: LogicalPlan,
    physical: Arc<dyn ExecutionPlan>,
    task: Arc<TaskContext>,
    scope: Arc<QueryScope>,
    cost: Cost,
}

/// A query's result, computed as it is iterated. Its snapshot stays pinned until it is dropped.
pub struct Rows {
    stream: SendableRecordBatchStream,
    runtime: Arc<Runtime>,
    cost: Cost,
    on_finish: Option<Box<dyn FnOnce(Cost) + Send>>,
    _scope: Arc<QueryScope>,
}

impl Rows {
    pub fn schema(&self) -> SchemaRef {
        self.stream.schema()
    }

    /// Has `listener` told the query's cost once its last row has been read.
    pub fn on_finish(&mut self, listener: impl FnOnce(Cost) + Send + 'static) {
        self.on_finish = Some(Box::new(listener));
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let started = Instant::now();
        let batch = self.runtime.block_on(self.stream.next());
        self.cost.time += started.elapsed();
        if let Some(listener) = self.on_finish.take_if(|_| batch.is_none()) {
            listener(std::mem::take(&mut self.cost));
        }
        Some(batch?.map_err(QueryError::from))
    }
}

impl Engine {
    /// Sorts and aggregations of all running queries share `memory` bytes, and spill beyond that.
    pub fn new(threads: usize, memory: u64) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("windrow-query")
            .build()
            .map_err(QueryError::Threads)?;
        let pool = Arc::new(QueryMemory::new(memory as usize));
        Ok(Self {
            runtime: Arc::new(runtime),
            environment: RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc()?,
            files: Arc::new(FileCache::new(memory / 8)),
            threads,
            memory,
            sessions: Default::default(),
        })
    }

    /// Starts `query`. `now` is the time that it sees.
    pub fn query(&self, snapshot: Snapshot, query: Query, now: Timestamp) -> Result<Rows> {
        self.start(&self.plan(snapshot, query, now)?)
    }

    /// Tells what `query` would read and why. With `analyze` it also runs the query.
    pub fn explain(
        &self,
        snapshot: Snapshot,
        query: Query,
        now: Timestamp,
        analyze: bool,
    ) -> Result<Explanation> {
        let started = Instant::now();
        let planned = self.plan(snapshot, query, now)?;
        let mut analysis = None;
        if analyze {
            planned.scope.count_bytes_read();
            let mut batches = self.start(&planned)?;
            let rows =
                batches.try_fold(0, |rows, batch| Result::Ok(rows + batch?.num_rows() as u64))?;
            analysis = Some(Analysis::new(
                &planned.physical,
                rows,
                planned.scope.bytes_read(),
                started.elapsed(),
            ));
        }
        explain::explain(&planned.logical, analysis)
    }

    /// What `query` asks of the layout of `tables`. Nothing is read.
    pub fn profile(&self, tables: Tables, query: Query, now: Timestamp) -> Result<Profile> {
        Profile::of(&self.logical_plan(tables, query, now)?.0)
    }

    /// Runs `query` as far as its first grouping, and gives the bytes of the groups, or else zero.
    pub fn grouped_bytes(&self, snapshot: Snapshot, query: Query, now: Timestamp) -> Result<u64> {
        let (logical, scope) = self.logical_plan(Tables::Stored(snapshot), query, now)?;
        let Some(grouping) = first_grouping(&logical) else { return Ok(0) };
        let mut batches = self.start(&self.physical_plan(grouping.clone(), scope)?)?;
        batches.try_fold(0, |bytes, batch| {
            Ok(bytes + batch?.columns().iter().map(used_bytes).sum::<u64>())
        })
    }

    fn start(&self, planned: &Planned) -> Result<Rows> {
        let _spawns_tasks = self.runtime.enter();
        let stream = execute_stream(planned.physical.clone(), planned.task.clone())?;
        let (runtime, cost) = (self.runtime.clone(), planned.cost.clone());
        Ok(Rows { stream, runtime, cost, on_finish: None, _scope: planned.scope.clone() })
    }

    fn plan(&self, snapshot: Snapshot, query: Query, now: Timestamp) -> Result<Planned> {
        let started = Instant::now();
        let (logical, scope) = self.logical_plan(Tables::Stored(snapshot), query, now)?;
        let mut planned = self.physical_plan(logical, scope)?;
        planned.cost.time = started.elapsed();
        Ok(planned)
    }

    fn logical_plan(
        &self,
        tables: Tables,
        query: Query,
        now: Timestamp,
    ) -> Result<(LogicalPlan, Arc<QueryScope>)> {
        let scope = Arc::new(QueryScope::new(tables, self.files.clone(), query, self.memory));
        let state = &self.session(query.language, true).state;
        let logical = match query.language {
            Language::Kql => {
                let pipeline = windrow_kql::parse(query.text)?;
                let plan = lower::lower(&pipeline, &scope, now)
                    .map_err(|error| error.in_text(query.text))?;
                state.optimize(&plan)?
            }
            Language::Sql => self.runtime.block_on(sql::plan(state, query.text, &scope, now))?,
        };
        Ok((logical, scope))
    }

    fn physical_plan(&self, logical: LogicalPlan, scope: Arc<QueryScope>) -> Result<Planned> {
        let mut cost = Cost::default();
        for (table, scan) in provider::scans_in(&logical)? {
            cost.scans.push(ScanCost::of(&table, &*table.prune(&scan.filters)?));
        }
        let is_serial = cost.scans.iter().map(|scan| scan.rows).sum::<u64>() <= SERIAL_ROWS;
        let Session { state, task } = self.session(scope.language, is_serial);
        let physical =
            self.runtime.block_on(state.query_planner().create_physical_plan(&logical, state))?;
        Ok(Planned { logical, physical, task: task.clone(), scope, cost })
    }

    fn session(&self, language: Language, is_serial: bool) -> &Session {
        self.sessions[language as usize][usize::from(is_serial)].get_or_init(|| {
            let threads = if is_serial { 1 } else { self.threads };
            let mut config = SessionConfig::new()
                .with_target_partitions(threads)
                // The scan already deals its work evenly among the threads.
                .with_round_robin_repartition(false);
            let options = config.options_mut();
            options.sql_parser.enable_ident_normalization = false;
            let reserve = &mut options.execution.sort_spill_reservation_bytes;
            *reserve = (*reserve).min(self.memory as usize / 16 / threads);
            // An operator must hold a whole batch to spill or merge, so small limits need short ones.
            let batch_rows = (self.memory as usize / threads / (16 << 10)).max(256);
            let batch_rows = batch_rows.min(config.batch_size());
            let config = config.with_batch_size(batch_rows);

            let builder = SessionStateBuilder::new()
                .with_config(config)
                .with_runtime_env(self.environment.clone());
            let builder = with_rules(builder, language);
            let state = match language {
                Language::Kql => builder.build(),
                Language::Sql => sql::with_dialect(builder).build(),
            };
            Session { task: state.task_ctx(), state }
        })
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
