//! A running query's result.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use datafusion::execution::SendableRecordBatchStream;
use futures::{Stream, StreamExt};
use windrow_kql::Render;
use windrow_model::Schema;

use crate::provider::QueryScope;
use crate::threads::Threads;
use crate::{Cost, QueryError, Result};

/// A query's result, computed as it is iterated. Its snapshot stays pinned until it is dropped.
pub struct Rows {
    stream: SendableRecordBatchStream,
    schema: SchemaRef,
    render: Option<Render>,
    threads: Arc<Threads>,
    cost: Cost,
    has_failed: bool,
    on_finish: Option<Box<dyn FnOnce(Cost) + Send>>,
    scope: Arc<QueryScope>,
}

impl Rows {
    pub(crate) fn new(
        stream: SendableRecordBatchStream,
        threads: Arc<Threads>,
        cost: Cost,
        scope: Arc<QueryScope>,
        columns: Option<&Schema>,
        render: Option<Render>,
    ) -> Self {
        let mut schema = stream.schema();
        if let Some(Schema { columns }) = columns {
            let fields = columns
                .iter()
                .zip(schema.fields())
                .map(|(column, field)| column.mark((**field).clone().with_nullable(true)));
            schema = Arc::new(ArrowSchema::new(fields.collect::<Vec<_>>()));
        }
        Self { stream, schema, render, threads, cost, has_failed: false, on_finish: None, scope }
    }

    /// A guid or a dynamic value is text in a field that [`windrow_model::Column::of_field`] tells apart.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// What the query's `render` asks for.
    pub fn render(&self) -> Option<&Render> {
        self.render.as_ref()
    }

    /// What pruning left to scan, and the time taken so far.
    pub fn cost(&self) -> &Cost {
        &self.cost
    }

    /// Has `listener` told the query's cost once its last row has been read.
    pub fn on_finish(&mut self, listener: impl FnOnce(Cost) + Send + 'static) {
        self.on_finish = Some(Box::new(listener));
    }

    /// The same batches for async code, on any executor.
    pub fn into_stream(self) -> impl Stream<Item = Result<RecordBatch>> + Send + Unpin {
        let threads = self.threads.clone();
        let mut batches = Box::pin(futures::stream::unfold(self, async |mut rows| {
            Some((rows.advance().await?, rows))
        }));
        futures::stream::poll_fn(move |context| {
            let _spawns_tasks = threads.handle().enter();
            batches.poll_next_unpin(context)
        })
    }

    async fn advance(&mut self) -> Option<Result<RecordBatch>> {
        if self.has_failed {
            return None;
        }
        let started = Instant::now();
        let next = self.scope.cancel.run_until_cancelled(self.stream.next()).await;
        self.cost.time += started.elapsed();
        let batch = match next {
            None => Err(QueryError::Cancelled),
            Some(None) => {
                self.on_finish.take().into_iter().for_each(|listener| listener(self.cost.clone()));
                return None;
            }
            Some(Some(batch)) => batch.and_then(|batch| self.marked(&batch)).map_err(Into::into),
        };
        self.has_failed = batch.is_err();
        Some(batch)
    }

    fn marked(&self, rows: &RecordBatch) -> datafusion::error::Result<RecordBatch> {
        crate::scan::batch(&self.schema, rows.columns().to_vec(), rows.num_rows())
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.threads.clone().wait(self.advance())
    }
}
