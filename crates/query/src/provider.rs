//! A table of one snapshot, as DataFusion sees it.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::{
    Expr, LogicalPlan, TableProviderFilterPushDown, TableScan, TableType,
};
use datafusion::physical_plan::ExecutionPlan;
use parking_lot::Mutex;
use windrow_catalog::{CatalogError, Snapshot};
use windrow_extent::ExtentFile;
use windrow_model::{
    Column, ColumnType, Commit, ExtentMeta, ORIGIN_COLUMN, StoredFunction, Table, Timestamp,
};
use windrow_store::Storage;

use crate::error::external;
use crate::prune::{Predicate, Pruned, prune};
use crate::scan::{FileCache, Scan, ScanExec};
use crate::serial::Serial;
use crate::{CancellationToken, Definitions, Language, Query};

/// What the table names in a query stand for.
pub enum Tables {
    Stored(Snapshot),
    /// Every name stands for this table, which has no rows.
    StandIn(Arc<Table>),
    /// On a worker, which is told which extents to read.
    Sent(Definitions, Storage),
}

/// What all scans of one query share.
pub(crate) struct QueryScope {
    tables: Tables,
    files: Arc<FileCache>,
    pub(crate) language: Language,
    pub(crate) prune: bool,
    pub(crate) cancel: CancellationToken,
    show_origin: bool,
    pub(crate) memory: u64,
    /// Set only for `explain --analyze`, since counting has a cost.
    bytes_read: OnceLock<AtomicU64>,
    stays_here: AtomicBool,
}

impl QueryScope {
    pub(crate) fn new(tables: Tables, files: Arc<FileCache>, query: Query, memory: u64) -> Self {
        let Query { language, prune, show_origin, .. } = query;
        let cancel = query.cancel.cloned().unwrap_or_default();
        Self {
            tables,
            files,
            language,
            prune,
            cancel,
            show_origin,
            memory,
            bytes_read: OnceLock::new(),
            stays_here: AtomicBool::new(false),
        }
    }

    pub(crate) fn snapshot(&self) -> Option<&Snapshot> {
        if let Tables::Stored(snapshot) = &self.tables { Some(snapshot) } else { None }
    }

    /// The snapshot, for its log of loads, which workers are not sent.
    pub(crate) fn loads(&self) -> Option<&Snapshot> {
        self.stay_here();
        self.snapshot()
    }

    /// Keeps the query from running on workers, which could not lower it.
    pub(crate) fn stay_here(&self) {
        self.stays_here.store(true, Ordering::Relaxed);
    }

    pub(crate) fn stays_here(&self) -> bool {
        self.stays_here.load(Ordering::Relaxed)
    }

    /// A stand-in does not count, so that it hides no other name.
    pub(crate) fn tables(&self) -> &[Arc<Table>] {
        match &self.tables {
            Tables::Stored(snapshot) => snapshot.tables(),
            Tables::Sent(sent, _) => &sent.tables,
            Tables::StandIn(_) => &[],
        }
    }

    pub(crate) fn functions(&self) -> &[StoredFunction] {
        match &self.tables {
            Tables::Stored(snapshot) => snapshot.functions(),
            Tables::Sent(sent, _) => &sent.functions,
            Tables::StandIn(_) => &[],
        }
    }

    pub(crate) fn commit(&self) -> Commit {
        match &self.tables {
            Tables::Stored(snapshot) => snapshot.commit(),
            Tables::Sent(sent, _) => sent.commit,
            Tables::StandIn(_) => Commit(i64::MAX),
        }
    }

    pub(crate) fn has_table(&self, name: &str) -> bool {
        self.tables().iter().any(|table| table.name == name)
    }

    pub(crate) fn find_table(&self, name: &str) -> std::result::Result<Arc<Table>, CatalogError> {
        match &self.tables {
            Tables::Stored(snapshot) => snapshot.table(name).cloned(),
            Tables::StandIn(table) => Ok(table.clone()),
            Tables::Sent(..) => {
                let found = self.tables().iter().find(|table| table.name == name).cloned();
                found.ok_or_else(|| CatalogError::UnknownTable {
                    name: name.to_owned(),
                    hint: String::new(),
                })
            }
        }
    }

    /// The extents of `table` with `hidden` columns too: all, or those that are hot at a time.
    pub(crate) fn extents_of(
        self: &Arc<Self>,
        mut table: Arc<Table>,
        mut hidden: Vec<Column>,
        language: Language,
        hot_at: Option<Timestamp>,
    ) -> ExtentTable {
        hidden.extend(self.show_origin.then(|| Column::new(ORIGIN_COLUMN, ColumnType::Long)));
        if !hidden.is_empty() {
            Arc::make_mut(&mut Arc::make_mut(&mut table).schema).columns.extend(hidden);
        }
        self.table_of(table, language, hot_at)
    }

    /// The same for a `table` that has its hidden columns already.
    pub(crate) fn table_of(
        self: &Arc<Self>,
        table: Arc<Table>,
        language: Language,
        hot_at: Option<Timestamp>,
    ) -> ExtentTable {
        let field = |column: &Column| match (
            Field::new(&column.name, query_type(&column.kind), true),
            language,
        ) {
            (field, Language::Kql) => field.with_nullable(!column.kind.is_text()),
            (field, Language::Sql) => column.mark(field),
        };
        let schema =
            Arc::new(Schema::new(table.schema.columns.iter().map(field).collect::<Vec<_>>()));
        ExtentTable { scope: self.clone(), table, schema, language, hot_at, pruned: Arc::default() }
    }

    /// Only hot extents stay open. That changes no answer, so it may go by the real time.
    pub(crate) fn open(&self, table: &Table, extent: &Arc<ExtentMeta>) -> Result<Arc<ExtentFile>> {
        let storage = match &self.tables {
            Tables::Stored(snapshot) => snapshot.storage(),
            Tables::Sent(_, storage) => storage,
            Tables::StandIn(_) => unreachable!("a stand-in has no extents"),
        };
        let file = match table.caching.is_none() || table.is_hot(extent, Timestamp::now()) {
            true => self.files.open(storage, extent),
            false => ExtentFile::open(storage, extent).map(Arc::new),
        };
        file.map_err(external)
    }

    pub(crate) fn count_bytes_read(&self) {
        self.bytes_read.get_or_init(AtomicU64::default);
    }

    pub(crate) fn counts_bytes(&self) -> bool {
        self.bytes_read.get().is_some()
    }

    pub(crate) fn add_bytes_read(&self, bytes: impl FnOnce() -> u64) {
        if let Some(total) = self.bytes_read.get() {
            total.fetch_add(bytes(), Ordering::Relaxed);
        }
    }

    pub(crate) fn bytes_read(&self) -> u64 {
        self.bytes_read.get().map_or(0, |total| total.load(Ordering::Relaxed))
    }
}

/// Hidden columns whose value is the same throughout an extent. Their names cannot be typed.
pub(crate) const EXTENT_ID: &str = "\u{1}extent_id";
pub(crate) const EXTENT_TAGS: &str = "\u{1}extent_tags";
pub(crate) const LAST_COMMIT: &str = "\u{1}last_commit";
/// A row's place in its extent, from 0.
pub(crate) const PLACE: &str = "\u{1}place";

/// The hidden columns that say which load and extent a row is from.
pub(crate) fn row_fact_columns() -> [Column; 5] {
    let kinds = [
        (ORIGIN_COLUMN, ColumnType::Long),
        (EXTENT_ID, ColumnType::Guid),
        (EXTENT_TAGS, ColumnType::Dynamic),
        (LAST_COMMIT, ColumnType::Long),
        (PLACE, ColumnType::Long),
    ];
    kinds.map(|(name, kind)| Column::new(name, kind))
}

/// The type that queries compute with.
pub(crate) fn query_type(kind: &ColumnType) -> DataType {
    match kind {
        ColumnType::String | ColumnType::Guid => DataType::Utf8View,
        ColumnType::Dynamic => DataType::LargeUtf8,
        _ => kind.arrow(),
    }
}

#[derive(Clone)]
pub(crate) struct ExtentTable {
    pub(crate) scope: Arc<QueryScope>,
    pub(crate) table: Arc<Table>,
    pub(crate) schema: SchemaRef,
    pub(crate) language: Language,
    hot_at: Option<Timestamp>,
    /// The engine prunes before it plans, to choose the threads, and the scan then asks again.
    pruned: Arc<Mutex<Option<LastPruned>>>,
}

type LastPruned = (Vec<Expr>, Arc<Pruned>);

impl ExtentTable {
    pub(crate) fn predicate(&self, filter: &Expr) -> Predicate {
        Predicate::of(filter, &self.table.schema, self.language)
    }

    pub(crate) fn prune(&self, filters: &[Expr]) -> Result<Arc<Pruned>> {
        let mut last = self.pruned.lock();
        if let Some((_, pruned)) = last.as_ref().filter(|(known, _)| known == filters) {
            return Ok(pruned.clone());
        }
        let used = filters.iter().filter(|_| self.scope.prune);
        let predicate = Predicate::All(used.map(|filter| self.predicate(filter)).collect());
        let pruned = Arc::new(
            prune(self.scope.snapshot(), &self.table, predicate, self.hot_at).map_err(external)?,
        );
        *last = Some((filters.to_vec(), pruned.clone()));
        Ok(pruned)
    }
}

/// Every scan of a Windrow table in `plan`, subqueries included.
pub(crate) fn scans_in(plan: &LogicalPlan) -> Result<Vec<(ExtentTable, TableScan)>> {
    let mut scans = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(provider) = source_as_provider(&scan.source)
        {
            scans.extend(
                provider.downcast_ref::<ExtentTable>().map(|table| (table.clone(), scan.clone())),
            );
            scans.extend(
                provider
                    .downcast_ref::<Serial>()
                    .map_or(Ok(Vec::new()), |serial| scans_in(&serial.optimized))?,
            );
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(scans)
}

impl fmt::Debug for ExtentTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.table.name)
    }
}

#[async_trait]
impl TableProvider for ExtentTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Without pruning, filters stay with DataFusion, so that the oracle shares nothing with the
    /// scan's way of evaluating them.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let needs_more_than_the_row = |expr: &Expr| {
            Ok(matches!(
                expr,
                Expr::ScalarSubquery(_)
                    | Expr::InSubquery(_)
                    | Expr::Exists(_)
                    | Expr::OuterReferenceColumn(..)
            ))
        };
        let support = |filter: &&Expr| {
            Ok(
                if self.scope.prune
                    && !filter.is_volatile()
                    && !filter.exists(needs_more_than_the_row)?
                {
                    TableProviderFilterPushDown::Exact
                } else {
                    TableProviderFilterPushDown::Unsupported
                },
            )
        };
        filters.iter().map(support).collect()
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let scan = Scan::new(self, state, projection.map(Vec::as_slice), filters, limit)?;
        Ok(Arc::new(ScanExec::new(scan, state.config().target_partitions())))
    }
}
