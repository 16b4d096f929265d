//! Ways in and out for programs that have Arrow batches, or a DataFusion session of their own.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchIterator};
use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::error::DataFusionError;
use datafusion::prelude::SessionContext;

use crate::{Database, Error, IngestOptions, IngestReport, QueryError, Result, SourceFiles};

impl Database {
    /// Loads `batches` into `table` in one commit, creating it if it is new. They must share a schema.
    /// For other options, give [`SourceFiles::of_batches`] to [`Self::ingest`].
    pub fn append(
        &self,
        table: &str,
        batches: impl IntoIterator<Item = RecordBatch, IntoIter: Send + 'static>,
    ) -> Result<IngestReport> {
        let mut batches = batches.into_iter().peekable();
        let Some(schema) = batches.peek().map(RecordBatch::schema) else {
            return Ok(IngestReport::default());
        };
        let reader = RecordBatchIterator::new(batches.map(Ok), schema);
        self.ingest(
            table,
            &SourceFiles::of_batches("the batches", reader),
            &IngestOptions::default(),
        )
    }

    /// `table` as of the newest commit, with pruning. Its files stay for as long as it is held.
    pub fn table_provider(&self, table: &str) -> Result<Arc<dyn TableProvider>> {
        Ok(self.engine()?.table_provider(self.snapshot()?, table)?)
    }

    /// Makes every table, present or future, readable in `session` as `schema."Table"`. A query sees
    /// each table as of the moment at which it was planned.
    pub fn register(self: &Arc<Self>, session: &SessionContext, schema: &str) -> Result<()> {
        let name = session.copied_config().options().catalog.default_catalog.clone();
        let catalog = session.catalog(&name).ok_or(Error::Setting {
            setting: "the session",
            valid: "one with a default catalog",
        })?;
        catalog
            .register_schema(schema, Arc::new(Tables(self.clone())))
            .map_err(QueryError::from)?;
        Ok(())
    }
}

#[derive(Debug)]
struct Tables(Arc<Database>);

#[async_trait]
impl SchemaProvider for Tables {
    fn table_names(&self) -> Vec<String> {
        let snapshot = self.0.snapshot();
        snapshot.iter().flat_map(|all| all.tables()).map(|table| table.name.clone()).collect()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.table_names().iter().any(|table| table == name)
    }

    /// A missing table is our error, which suggests a name.
    async fn table(&self, name: &str) -> datafusion::error::Result<Option<Arc<dyn TableProvider>>> {
        self.0
            .table_provider(name)
            .map(Some)
            .map_err(|error| DataFusionError::External(error.into()))
    }
}
