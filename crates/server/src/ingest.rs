//! Streaming ingestion. Whatever arrives during one commit shares the next, and a request is answered
//! only once its commit is on disk.

use std::collections::BTreeMap;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use axum::Extension;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use windrow::text::size;
use windrow::{OperationKind, ReadOptions};

use crate::Service;
use crate::budget::load_charge;
use crate::guard::Caller;
use crate::overload::{Gates, Held, MOST_EXPANSION};
use crate::refusal::Refusal;
use crate::reply::CHARGE;
use crate::wire::Version;

const GZIP: &[u8] = b"\x1F\x8B";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Parameters {
    stream_format: String,
    mapping_name: Option<String>,
    source_kind: Option<String>,
}

pub(crate) struct Load {
    table: String,
    format: String,
    read: ReadOptions,
    bytes: Arc<[u8]>,
    _room: OwnedSemaphorePermit,
    done: oneshot::Sender<Result<u64, Refusal>>,
}

pub(crate) async fn ingest(
    State(service): State<Arc<Service>>,
    Extension(caller): Extension<Caller>,
    Path((database, table)): Path<(String, String)>,
    uri: Uri,
    body: Body,
) -> Result<Response, Refusal> {
    if caller.is_read_only {
        return Err(Refusal::forbidden("this request is read-only, so it cannot load rows"));
    }
    // First, since a client that is still sending may never see an answer.
    let sent = service.gates.read(body).await?;
    service.check_name(&database)?;
    let Query(Parameters { stream_format: format, mapping_name, source_kind }) =
        Query::try_from_uri(&uri)
            .map_err(|_| Refusal::bad_request("name the data's format, as in ?streamFormat=csv"))?;
    if source_kind.is_some() {
        return Err(Refusal::forbidden("this server fetches no URL; send the data itself"));
    } else if mapping_name.is_some_and(|name| !name.is_empty()) {
        return Err(Refusal::bad_request(
            "Windrow has no ingestion mappings; leave the name out, and JSON maps by name and CSV by position",
        ));
    }
    let read = ReadOptions::of_kusto_format(&format).map_err(Refusal::bad_request)?;
    // Python's client says `Content-Encoding: gzip` whether it is so or not.
    let Held { bytes, room } =
        if sent.bytes.starts_with(GZIP) { expand(&service.gates, sent).await? } else { sent };

    let (done, outcome) = oneshot::channel();
    let _ = service.loads.send(Some(Load {
        table,
        format,
        read,
        bytes: bytes.into(),
        _room: room,
        done,
    }));
    let unknown = |_| {
        Refusal::failed(
            "the load ended without an outcome; see whether its rows are there before sending them again",
        )
    };
    let rows = outcome.await.map_err(unknown)??;
    let table = Version::Command.table(0, "", "ConsumedRecordsCount:long", json!([[rows]]));
    let headers = [
        (CONTENT_TYPE.as_str(), "application/json".to_owned()),
        (CHARGE, format!("{:.2}", load_charge(rows))),
    ];
    Ok((headers, json!({"Tables": [table]}).to_string()).into_response())
}

async fn expand(gates: &Gates, sent: Held) -> Result<Held, Refusal> {
    let (turn, most) = (gates.decompressions.enter().await?, gates.body_bytes * MOST_EXPANSION);
    let expanded = tokio::task::spawn_blocking(move || {
        let (_turn, mut bytes) = (turn, Vec::new());
        MultiGzDecoder::new(&sent.bytes[..])
            .take(most as u64 + 1)
            .read_to_end(&mut bytes)
            .map(|_| bytes)
    });
    let bytes = expanded.await.map_err(Refusal::failed)?;
    let bytes = bytes
        .map_err(|cause| Refusal::bad_request(format!("the data is not whole gzip ({cause})")))?;
    if bytes.len() > most {
        return Err(Refusal::too_large(format!(
            "data may expand to {}; send it in parts, or raise --max-body",
            size(most as u64)
        )));
    }
    Ok(Held { room: gates.room_for(bytes.len())?, bytes })
}

/// Runs until it gets `None`.
pub(crate) fn commit_all(service: &Service, loads: &mpsc::Receiver<Option<Load>>) {
    let mut is_open = true;
    while is_open && let Ok(first) = loads.recv() {
        let mut groups: BTreeMap<_, Vec<Load>> = BTreeMap::new();
        for load in [first].into_iter().chain(loads.try_iter()) {
            match load {
                Some(load) => {
                    groups.entry((load.table.clone(), load.format.clone())).or_default().push(load)
                }
                None => is_open = false,
            }
        }
        for group in groups.into_values() {
            if catch_unwind(AssertUnwindSafe(|| commit(service, group))).is_err() {
                tracing::error!("a load failed on a bug in Windrow");
            }
        }
    }
}

fn commit(service: &Service, group: Vec<Load>) {
    let inputs = Vec::from_iter(group.iter().map(|load| load.bytes.clone()));
    let outcomes = service.database.ingest_each(&group[0].table, &inputs, &group[0].read);
    if outcomes.iter().any(Result::is_ok) {
        service.metrics.count_operation(OperationKind::Ingest, outcomes.iter().flatten().sum());
    }
    for (load, outcome) in group.into_iter().zip(outcomes) {
        let _ = load.done.send(outcome.map_err(|error| (&*error).into()));
    }
}
