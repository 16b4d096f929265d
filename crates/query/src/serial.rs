//! A subquery's rows in the order that it would print them, each with its number.
//!
//! DataFusion drops a sort that nothing above it asks for, and KQL's order has no keys to ask by once
//! they are projected away. So the subquery is planned by itself, and the plan around it sees a table.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType, ident};
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;

/// Counts from 0. No column has this name, as it cannot be typed.
pub(crate) const ROW_NUMBER: &str = "\u{1}row";

#[derive(Debug)]
pub(crate) struct Serial {
    pub(crate) plan: LogicalPlan,
    /// With its filters in its scans, for `explain`.
    pub(crate) optimized: LogicalPlan,
    schema: SchemaRef,
}

impl Serial {
    pub(crate) fn new(plan: LogicalPlan, optimized: LogicalPlan) -> Self {
        let fields = plan
            .schema()
            .fields()
            .iter()
            .map(|field| Field::new(field.name(), field.data_type().clone(), true));
        let fields: Vec<_> =
            fields.chain([Field::new(ROW_NUMBER, DataType::Int64, false)]).collect();
        Self { plan, optimized, schema: Arc::new(Schema::new(fields)) }
    }
}

#[async_trait]
impl TableProvider for Serial {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = projection
            .map_or(Ok(self.schema.clone()), |wanted| self.schema.project(wanted).map(Arc::new))?;
        let names =
            schema.fields().iter().map(|field| field.name()).filter(|name| *name != ROW_NUMBER);
        let plan =
            LogicalPlanBuilder::from(self.plan.clone()).project(names.map(ident))?.build()?;
        let rows =
            Numbered { plan: state.create_physical_plan(&plan).await?, schema: schema.clone() };
        let order = LexOrdering::new(col(ROW_NUMBER, &schema).map(PhysicalSortExpr::new_default));
        Ok(Arc::new(StreamingTableExec::try_new(
            schema,
            vec![Arc::new(rows)],
            None,
            order,
            false,
            None,
        )?))
    }
}

#[derive(Debug)]
struct Numbered {
    plan: Arc<dyn ExecutionPlan>,
    schema: SchemaRef,
}

impl PartitionStream for Numbered {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, task: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (plan, schema, mut next) = (self.plan.clone(), self.schema.clone(), 0);
        let number = move |batch: RecordBatch| {
            let (mut columns, rows) = (batch.columns().to_vec(), batch.num_rows());
            if let Ok(position) = schema.index_of(ROW_NUMBER) {
                columns.insert(
                    position,
                    Arc::new(Int64Array::from_iter_values(next..next + rows as i64)),
                );
            }
            next += rows as i64;
            std::future::ready(crate::scan::batch(&schema, columns, rows))
        };
        let batches = futures::stream::once(async { execute_stream(plan, task) }).try_flatten();
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches.and_then(number)))
    }
}
