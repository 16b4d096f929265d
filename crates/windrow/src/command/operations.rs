//! Commands on the log of operations.

use arrow::array::RecordBatch;
use serde_json::json;
use uuid::Uuid;
use windrow_kql::Name;

use super::Run;
use crate::{Database, Listing, Operation, OperationKind, Result, Timestamp};

/// What an `async` command gives. It has finished by now, so asking after the id says so.
pub(super) fn record(database: &Database, started: Timestamp) -> Result<RecordBatch> {
    let operation = Operation::completed(OperationKind::Command, "", started, database.now());
    Listing::of(&[database.catalog.record(&operation)?])
        .guid("OperationId", |id| Some(*id))
        .finish()
}

impl Run<'_> {
    pub(super) fn show_operations(&self, ids: &[Name]) -> Result<RecordBatch> {
        let mut operations = self.database.catalog.operations(u32::MAX)?;
        operations.retain(|(id, _)| {
            ids.is_empty() || ids.iter().any(|asked| asked.text.parse() == Ok(*id))
        });
        Listing::of(&operations)
            .guid("OperationId", |(id, _)| Some(*id))
            .string("Operation", |(_, operation)| operation.kind.name())
            .fixed("NodeId", "")
            .course()
            .fixed("Status", "")
            .guid("RootActivityId", |(id, _)| Some(*id))
            .flag("ShouldRetry", |_| false)
            .fixed("Database", self.name())
            .fixed("Principal", "")
            .fixed("User", "")
            .time("AdminEpochStartTime", |_| None)
            .fixed("VirtualCluster", "")
            .finish()
    }

    pub(super) fn show_commands(&self) -> Result<RecordBatch> {
        Listing::of(&self.database.catalog.operations(u32::MAX)?)
            .fixed("ClientActivityId", "")
            .string("CommandType", |(_, operation)| operation.kind.name())
            .text("Text", |(_, operation)| Some(text_of(operation)))
            .fixed("Database", self.name())
            .course()
            .guid("RootActivityId", |(id, _)| Some(*id))
            .fixed("User", "")
            .fixed("FailureReason", "")
            .fixed("Application", "")
            .fixed("Principal", "")
            .span("TotalCpu", |(_, operation)| Some(operation.usage?.cpu))
            .dynamic("ResourcesUtilization", |(_, operation)| {
                operation.usage.map(|usage| json!({"MemoryPeak": usage.peak_memory, "TotalCpu": usage.cpu.to_string()}))
            })
            .dynamic("ClientRequestProperties", |_| None)
            .fixed("WorkloadGroup", "")
            .fixed("VirtualCluster", "")
            .finish()
    }
}

impl Listing<'_, (Uuid, Operation)> {
    fn course(self) -> Self {
        self.time("StartedOn", |(_, operation)| Some(operation.started))
            .time("LastUpdatedOn", |(_, operation)| Some(operation.finished))
            .span("Duration", |(_, operation)| Some(operation.finished - operation.started))
            .string("State", |(_, operation)| operation.state.name())
    }
}

/// How the command would begin in Kusto, where people parse the table's name from it.
fn text_of(operation: &Operation) -> String {
    let table = windrow_kql::quoted_name(&operation.table);
    match operation.kind {
        OperationKind::Ingest => format!(".ingest into table {table}"),
        OperationKind::Partition => format!(".partition async table {table} extents"),
        OperationKind::Rebuild | OperationKind::Merge => format!(".merge async {table}"),
        OperationKind::Materialize => format!(".set-or-append {table}"),
        OperationKind::Expire => format!(".drop extents from {table}"),
        OperationKind::Delete => format!(".delete table {table} records"),
        OperationKind::Command => String::new(),
    }
}

pub(super) fn version() -> Result<RecordBatch> {
    Listing::of(&[()])
        .fixed("BuildVersion", env!("CARGO_PKG_VERSION"))
        .time("BuildTime", |_| None)
        .fixed("ServiceType", "Engine")
        .fixed("ProductVersion", concat!("Windrow ", env!("CARGO_PKG_VERSION")))
        .finish()
}
