//! Loads Arrow batches, partitions them, and reads a query's result as a stream.
//!
//! `cargo run --example embed`

use std::sync::Arc;

use futures::TryStreamExt;
use windrow::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use windrow::arrow::util::pretty::print_batches;
use windrow::{Database, Options, Policy, PolicyKind, Query};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let database = Database::create(folder.path(), Options::default())?;

    let tenants = StringArray::from_iter_values((0..1000).map(|n| format!("tenant{}", n % 50)));
    let bytes = Int64Array::from_iter_values(0..1000);
    let columns: [(_, ArrayRef); 2] = [("Tenant", Arc::new(tenants)), ("Bytes", Arc::new(bytes))];
    database.append("Events", [RecordBatch::try_from_iter(columns)?])?;

    let policy = r#"{"PartitionKeys": [
        {"ColumnName": "Tenant", "Kind": "Hash", "Properties": {"MaxPartitionCount": 8}}]}"#;
    database.set_policy("Events", &Policy::parse(PolicyKind::Partitioning, policy)?)?;
    database.maintain(None)?;

    let text = "declare query_parameters(who: string); Events | where Tenant == who | summarize sum(Bytes)";
    let query = Query { parameters: &[("who".into(), "tenant7".into())], ..Query::kql(text) };
    print!("{}", database.explain(query, false)?);
    let mut batches = database.query(query)?.into_stream();
    while let Some(batch) = batches.try_next().await? {
        print_batches(&[batch])?;
    }
    Ok(())
}
