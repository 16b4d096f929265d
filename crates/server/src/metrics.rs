//! `/metrics` for Prometheus, and `/healthz`.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use windrow::{Database, OperationKind, ScanCost};

use crate::Service;
use crate::refusal::Refusal;

const FORMAT: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Counting a table's rows costs more than a keyed query does, so a count serves for this long.
const COUNT_LIFE: Duration = Duration::from_secs(5);
/// A column of [`Database::status`], what to divide it by, and its metric's name and help.
const TABLE_GAUGES: [(&str, f64, &str, &str); 6] = [
    ("ExtentCount", 1.0, "extents", "Extents in the table"),
    ("TotalRowCount", 1.0, "rows", "Rows in the table"),
    (
        "PartitionedRowPercentage",
        100.0,
        "partitioned_ratio",
        "Share of the rows that are partitioned under the policy",
    ),
    ("BacklogExtents", 1.0, "backlog_extents", "Extents that wait for the partitioner"),
    ("BacklogRows", 1.0, "backlog_rows", "Rows that wait for the partitioner"),
    ("KeepingUp", 1.0, "keeping_up", "Whether the partitioner keeps up with the loads"),
];

type Labels = Vec<(&'static str, String)>;

pub(crate) struct Metrics {
    requests: Family<Labels, Counter>,
    latency: Family<Labels, Histogram>,
    throttles: Family<Labels, Counter>,
    operations: Family<Labels, Counter>,
    operation_rows: Family<Labels, Counter>,
    pub(crate) setbacks: Counter,
    scanned: Counter,
    pruned: Counter,
    table_rows: Mutex<HashMap<String, (Instant, u64)>>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            latency: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.0005, 2.0, 18))
            }),
            throttles: Family::default(),
            operations: Family::default(),
            operation_rows: Family::default(),
            setbacks: Counter::default(),
            scanned: Counter::default(),
            pruned: Counter::default(),
            table_rows: Mutex::default(),
        }
    }
}

impl Metrics {
    pub(crate) fn count_request(&self, route: String, status: u16, took: Duration) {
        let mut labels = vec![("route", route)];
        self.latency.get_or_create(&labels).observe(took.as_secs_f64());
        labels.push(("status", status.to_string()));
        self.requests.get_or_create(&labels).inc();
    }

    pub(crate) fn count_throttle(&self, limit: &str) {
        self.throttles.get_or_create(&vec![("limit", limit.to_owned())]).inc();
    }

    pub(crate) fn count_operation(&self, kind: OperationKind, rows: u64) {
        let labels = vec![("kind", kind.name().to_owned())];
        self.operations.get_or_create(&labels).inc();
        self.operation_rows.get_or_create(&labels).inc_by(rows);
    }

    pub(crate) fn count_scans(&self, database: &Database, scans: &[ScanCost]) {
        for ScanCost { table, rows, .. } in scans {
            let count = || {
                let snapshot = database.snapshot().ok()?;
                let rows = snapshot.totals(snapshot.table(table).ok()?).ok()?.rows;
                self.table_rows.lock().insert(table.clone(), (Instant::now(), rows));
                Some(rows)
            };
            let known = self.table_rows.lock().get(table).copied();
            let all = known
                .filter(|(at, _)| at.elapsed() < COUNT_LIFE)
                .map(|(_, all)| all)
                .or_else(count);
            self.scanned.inc_by(*rows);
            self.pruned.inc_by(all.unwrap_or(0).saturating_sub(*rows));
        }
    }

    fn text(&self, status: &RecordBatch, running: usize) -> windrow::Result<String> {
        let mut all = Registry::with_prefix("windrow");
        all.register("requests", "Requests answered", self.requests.clone());
        all.register("request_seconds", "Time until the head of the answer", self.latency.clone());
        all.register("throttles", "Requests refused with 429", self.throttles.clone());
        all.register(
            "operations",
            "Streamed commits and maintenance operations",
            self.operations.clone(),
        );
        all.register("operation_rows", "Rows in those operations", self.operation_rows.clone());
        all.register(
            "maintenance_failures",
            "Maintenance that failed and will be tried again",
            self.setbacks.clone(),
        );
        all.register(
            "scanned_rows",
            "Rows in the extents that queries scanned",
            self.scanned.clone(),
        );
        all.register(
            "pruned_rows",
            "Rows in the extents that queries skipped",
            self.pruned.clone(),
        );
        let ratio =
            self.pruned.get() as f64 / (self.pruned.get() + self.scanned.get()).max(1) as f64;
        all.register(
            "pruning_ratio",
            "Share of rows skipped since the start",
            ConstGauge::new(ratio),
        );
        all.register(
            "running_queries",
            "Queries that are running",
            ConstGauge::new(running as i64),
        );
        for (column, divisor, name, help) in TABLE_GAUGES {
            let gauges = Family::<Labels, Gauge<f64, AtomicU64>>::default();
            let values = cast(&status[column], &DataType::Float64)?;
            for (table, value) in status["TableName"]
                .as_string::<i32>()
                .iter()
                .zip(values.as_primitive::<Float64Type>())
            {
                let table = table.unwrap_or_default().to_owned();
                value.map(|value| {
                    gauges.get_or_create(&vec![("table", table)]).set(value / divisor)
                });
            }
            all.register(name, help, gauges);
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &all)
            .expect("writing to memory cannot fail");
        Ok(text)
    }
}

/// Past the gates, so that an overloaded server can still be watched.
async fn looking<T: Send + 'static>(
    service: Arc<Service>,
    look: impl FnOnce(&Service) -> windrow::Result<T> + Send + 'static,
) -> Result<T, Refusal> {
    let seen =
        tokio::task::spawn_blocking(move || look(&service)).await.map_err(Refusal::failed)?;
    seen.map_err(|error| (&error).into())
}

pub(crate) async fn scrape(State(service): State<Arc<Service>>) -> Result<Response, Refusal> {
    let text = |service: &Service| {
        service.metrics.text(&service.database.status()?, service.gates.queries.running())
    };
    Ok(([(CONTENT_TYPE, FORMAT)], looking(service, text).await?).into_response())
}

/// Anybody may ask, so the reason for a failure is not given.
pub(crate) async fn health(State(service): State<Arc<Service>>) -> Result<&'static str, Refusal> {
    let read = looking(service, |service| service.database.snapshot().map(drop)).await;
    read.map(|()| "ok\n").map_err(|_| Refusal::failed("the catalog cannot be read"))
}
