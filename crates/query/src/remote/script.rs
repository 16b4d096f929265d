//! What a worker needs to lower a query exactly as the coordinator did, and so to have its functions.

use std::cell::RefCell;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{
    AggregateUDF, Expr, LogicalPlan, ScalarUDF, WindowFunctionDefinition,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use windrow_model::{Commit, StoredFunction, Table, Timestamp};
use xxhash_rust::xxh3::xxh3_64;

use crate::lower::{Lowerer, Runner};
use crate::provider::QueryScope;
use crate::serial::Serial;
use crate::{Engine, Language, Query, QueryError, Result};

/// Every task is sent them. A query whose subqueries give more runs on the coordinator.
const MOST_RESULT_BYTES: usize = 16 << 20;

/// What a snapshot says beside its extents.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Definitions {
    pub(crate) commit: Commit,
    pub(crate) tables: Vec<Arc<Table>>,
    pub(crate) functions: Vec<StoredFunction>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Script {
    text: String,
    language: Language,
    prune: bool,
    show_origin: bool,
    parameters: Vec<(String, String)>,
    now: Timestamp,
    pub(crate) definitions: Definitions,
    pub(crate) counts_bytes: bool,
    /// The batches of each subquery that has run. The plan is of the next, or else of the query itself.
    results: Vec<Vec<Vec<u8>>>,
    fingerprint: u64,
}

/// Those that a plan calls, in an order that is the same in every process.
#[derive(Debug, Default)]
pub(crate) struct Functions {
    pub(super) scalar: Vec<Arc<ScalarUDF>>,
    pub(super) aggregate: Vec<Arc<AggregateUDF>>,
}

impl Functions {
    fn add(&mut self, plan: &LogicalPlan) -> datafusion::error::Result<()> {
        let mut visit = |step: &LogicalPlan| {
            if let LogicalPlan::TableScan(scan) = step
                && let Some(serial) = source_as_provider(&scan.source)?.downcast_ref::<Serial>()
            {
                self.add(&serial.plan)?;
            }
            step.apply_expressions(|expr| {
                expr.apply(|part| Ok((self.note(part), TreeNodeRecursion::Continue).1))
            })
        };
        plan.apply_with_subqueries(&mut visit).map(drop)
    }

    fn note(&mut self, expr: &Expr) {
        match expr {
            Expr::ScalarFunction(call) => self.scalar.push(call.func.clone()),
            Expr::AggregateFunction(call) => self.aggregate.push(call.func.clone()),
            Expr::WindowFunction(call)
                if let WindowFunctionDefinition::AggregateUDF(function) = &call.fun =>
            {
                self.aggregate.push(function.clone());
            }
            _ => {}
        }
    }

    /// With a fingerprint of `lowered`. SQL has none, as its functions go by name.
    fn of(lowered: Option<&LogicalPlan>) -> Result<(Self, u64)> {
        let mut functions = Self::default();
        lowered.into_iter().try_for_each(|plan| functions.add(plan))?;
        let names = functions
            .scalar
            .iter()
            .map(|of| of.name())
            .chain(functions.aggregate.iter().map(|of| of.name()))
            .join(" ");
        let text = lowered.map_or(String::new(), |plan| plan.display_indent().to_string());
        Ok((functions, xxh3_64((text + &names).as_bytes())))
    }
}

impl Script {
    /// For the plan that KQL was `lowered` to after subqueries gave `results`. `None` if workers could not follow.
    pub(crate) fn of(
        scope: &QueryScope,
        query: Query,
        now: Timestamp,
        results: &[Vec<RecordBatch>],
        lowered: Option<&LogicalPlan>,
    ) -> Result<Option<(Self, Functions)>> {
        let results: Vec<Vec<Vec<u8>>> = results
            .iter()
            .map(|batches| batches.iter().map(as_bytes).try_collect())
            .try_collect()?;
        if scope.stays_here()
            || results.iter().flatten().map(Vec::len).sum::<usize>() > MOST_RESULT_BYTES
        {
            return Ok(None);
        }
        let (Query { language, prune, show_origin, .. }, (functions, fingerprint)) =
            (query, Functions::of(lowered)?);
        let definitions = lowered.map_or_else(Definitions::default, |_| Definitions {
            commit: scope.commit(),
            tables: scope.tables().to_vec(),
            functions: scope.functions().to_vec(),
        });
        let (text, parameters, counts_bytes) =
            (query.text.to_owned(), query.parameters.to_vec(), scope.counts_bytes());
        let script = Self {
            text,
            language,
            prune,
            show_origin,
            parameters,
            now,
            definitions,
            counts_bytes,
            results,
            fingerprint,
        };
        Ok(Some((script, functions)))
    }

    pub(crate) fn query(&self) -> Query<'_> {
        let Self { language, prune, show_origin, .. } = *self;
        Query {
            language,
            prune,
            show_origin,
            parameters: &self.parameters,
            ..Query::kql(&self.text)
        }
    }

    pub(crate) fn replay(&self, engine: &Engine, scope: &Arc<QueryScope>) -> Result<Functions> {
        let mut lowered = None;
        if self.language == Language::Kql {
            let runner = Replay {
                engine,
                results: RefCell::new(self.results.iter()),
                asked: RefCell::default(),
            };
            let outcome = Lowerer::new(scope, &runner, self.query(), self.now)
                .lower(&windrow_kql::parse(&self.text)?, None);
            let whole =
                || outcome.map(|lowered| lowered.plan).map_err(|error| error.in_text(&self.text));
            lowered = Some(runner.asked.take().map_or_else(whole, Ok)?);
        }
        match Functions::of(lowered.as_ref())? {
            (functions, fingerprint) if fingerprint == self.fingerprint => Ok(functions),
            _ => Err(internal_datafusion_err!(
                "a worker reads the query otherwise than the coordinator; are they the same build?"
            )
            .into()),
        }
    }
}

fn as_bytes(batch: &RecordBatch) -> std::result::Result<Vec<u8>, ArrowError> {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(batch).and_then(|()| writer.into_inner())
}

/// Gives the recorded results, and stops the lowering at the subquery after them.
struct Replay<'a> {
    engine: &'a Engine,
    results: RefCell<std::slice::Iter<'a, Vec<Vec<u8>>>>,
    asked: RefCell<Option<LogicalPlan>>,
}

impl Runner for Replay<'_> {
    fn optimize(&self, plan: &LogicalPlan) -> datafusion::error::Result<LogicalPlan> {
        self.engine.optimize(plan)
    }

    fn collect(&self, plan: &LogicalPlan) -> Result<Vec<RecordBatch>> {
        let Some(batches) = self.results.borrow_mut().next() else {
            self.asked.borrow_mut().get_or_insert_with(|| plan.clone());
            return Err(QueryError::Cancelled);
        };
        let read = batches.iter().map(|bytes| StreamReader::try_new(&bytes[..], None)).flatten_ok();
        Ok(read.map(std::result::Result::flatten).try_collect()?)
    }
}
