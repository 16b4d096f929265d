//! Read-only SQL, in DataFusion's dialect. Names keep their case, as they do in KQL.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, TimeUnit};
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList,
    MemorySchemaProvider, SchemaProvider,
};
use datafusion::common::datatype::DataTypeExt;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::optimizer::OptimizerContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use windrow_model::Timestamp;

use crate::provider::{ExtentTable, QueryScope};
use crate::{QueryError, Result};

pub(crate) fn with_dialect(builder: SessionStateBuilder) -> SessionStateBuilder {
    builder.with_default_features().with_type_planner(Arc::new(MicrosecondTimestamps))
}

/// `TIMESTAMP` means microseconds, as in DuckDB and PostgreSQL. DataFusion's nanoseconds cannot name
/// a year after 2262; `TIMESTAMP(9)` still gives them.
#[derive(Debug)]
struct MicrosecondTimestamps;

impl TypePlanner for MicrosecondTimestamps {
    fn plan_type_field(
        &self,
        sql_type: &ast::DataType,
    ) -> datafusion::error::Result<Option<FieldRef>> {
        let micros = || {
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())).into_nullable_field_ref()
        };
        Ok(matches!(sql_type, ast::DataType::Timestamp(None, _)).then(micros))
    }
}

/// The optimized plan of one query.
pub(crate) async fn plan(
    shared: &SessionState,
    text: &str,
    scope: &Arc<QueryScope>,
    now: Timestamp,
) -> Result<LogicalPlan> {
    let options = shared.config_options();
    let statement = shared.sql_to_statement(text, &options.sql_parser.dialect)?;
    if !matches!(&statement, Statement::Statement(inner) if matches!(**inner, ast::Statement::Query(_)))
    {
        return Err(QueryError::ReadOnly);
    }

    let tables = MemorySchemaProvider::new();
    for reference in shared.resolve_table_references(&statement)? {
        let name = reference.table();
        if !shared.table_functions().contains_key(name) || scope.snapshot.table(name).is_ok() {
            let table = ExtentTable::new(scope.clone(), scope.snapshot.table(name)?.clone());
            tables.deregister_table(name)?;
            tables.register_table(name.to_owned(), Arc::new(table))?;
        }
    }
    let (catalog, catalogs) = (MemoryCatalogProvider::new(), MemoryCatalogProviderList::new());
    catalog.register_schema(&options.catalog.default_schema, Arc::new(tables))?;
    catalogs.register_catalog(options.catalog.default_catalog.clone(), Arc::new(catalog));
    let mut state = shared.clone();
    state.register_catalog_list(Arc::new(catalogs));

    let plan = state.statement_to_plan(statement).await?;
    // A query can still hide a write, as `SELECT ... INTO` does.
    let read_only =
        datafusion::prelude::SQLOptions::new().with_allow_ddl(false).with_allow_dml(false);
    read_only.with_allow_statements(false).verify_plan(&plan).map_err(|_| QueryError::ReadOnly)?;

    let analyzed = state.analyzer().execute_and_check(plan, options, |_, _| {})?;
    let start = chrono::DateTime::from_timestamp_micros(now.micros()).unwrap_or_default();
    let context = OptimizerContext::new_with_config_options(options.clone())
        .with_query_execution_start_time(start);
    Ok(state.optimizer().optimize(analyzed, &context, |_, _| {})?)
}
