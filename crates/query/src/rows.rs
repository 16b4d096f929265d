//! A running query's result.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use datafusion::execution::SendableRecordBatchStream;
use futures::StreamExt;
use tokio::runtime::Runtime;
use windrow_kql::Render;
use windrow_model::Schema;

use crate::provider::QueryScope;
use crate::{Cost, Result};

/// A query's result, computed as it is iterated. Its snapshot stays pinned until it is dropped.
pub struct Rows {
    stream: SendableRecordBatchStream,
    schema: SchemaRef,
    render: Option<Render>,
    runtime: Arc<Runtime>,
    cost: Cost,
    on_finish: Option<Box<dyn FnOnce(Cost) + Send>>,
    _scope: Arc<QueryScope>,
}

impl Rows {
    pub(crate) fn new(
        stream: SendableRecordBatchStream,
        runtime: Arc<Runtime>,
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
        Self { stream, schema, render, runtime, cost, on_finish: None, _scope: scope }
    }

    /// A guid or a dynamic value is text in a field that [`windrow_model::Column::of_field`] tells apart.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// What the query's `render` asks for.
    pub fn render(&self) -> Option<&Render> {
        self.render.as_ref()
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
        let marked = |batch: RecordBatch| {
            crate::scan::batch(&self.schema, batch.columns().to_vec(), batch.num_rows())
        };
        Some(batch?.and_then(marked).map_err(Into::into))
    }
}
