//! Kusto's request for a query or a command, from a body or from a URL.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, Query as UrlQuery, Request};
use axum::http::Method;
use serde::Deserialize;
use serde_json::{Map, Value as Json};
use tokio::sync::OwnedSemaphorePermit;
use windrow::{Language, Timespan, limits_set_in};

use crate::Service;
use crate::guard::Caller;
use crate::refusal::Refusal;

/// Kusto's defaults.
const TIMEOUT: Duration = Duration::from_secs(240);
const MOST_ROWS: u64 = 500_000;
const MOST_BYTES: u64 = 64 << 20;
/// The starts of the names of options that would change an answer, and so cannot be passed over.
const UNSUPPORTED: [&str; 6] = [
    "query_now",
    "query_datascope",
    "query_datetimescope",
    "query_bin_auto",
    "query_cursor",
    "request_app_restrict",
];

#[derive(Deserialize)]
struct Sent {
    db: Option<String>,
    csl: String,
    #[serde(default)]
    properties: Json,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Properties {
    #[serde(alias = "options")]
    options: Option<Map<String, Json>>,
    #[serde(alias = "parameters")]
    parameters: Option<Map<String, Json>>,
}

pub(crate) struct Asked {
    pub(crate) caller: Caller,
    pub(crate) text: String,
    pub(crate) language: Language,
    pub(crate) parameters: Vec<(String, String)>,
    pub(crate) timeout: Duration,
    /// A result that has more is an error.
    pub(crate) most_rows: u64,
    pub(crate) most_bytes: u64,
    /// A result is cut off here without one.
    pub(crate) wanted_rows: u64,
    /// A failure is not to stand among the rows.
    pub(crate) defers_failure: bool,
    _room: OwnedSemaphorePermit,
}

impl FromRequest<Arc<Service>> for Asked {
    type Rejection = Refusal;

    async fn from_request(request: Request, service: &Arc<Service>) -> Result<Self, Refusal> {
        let (mut head, body) = request.into_parts();
        let mut caller: Caller = head.extensions.remove().expect("the guard sees every request");
        let held = service.gates.read(body).await?;
        let sent = match head.method {
            Method::POST => {
                let bytes = held.bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&held.bytes);
                serde_json::from_slice(bytes).map_err(|cause| cause.to_string())
            }
            _ => UrlQuery::try_from_uri(&head.uri)
                .map(|query| query.0)
                .map_err(|cause| cause.body_text()),
        };
        let Sent { db, csl, properties } = sent.map_err(|cause| {
            Refusal::bad_request(format!(
                r#"a request is JSON like {{"db": "default", "csl": "T | count"}}: {cause}"#
            ))
        })?;
        service.check_name(db.as_deref().unwrap_or_default())?;
        // Python sends them as a string that holds JSON, and Node as an object.
        let properties: Option<Properties> = match properties {
            Json::String(text) if text.is_empty() => Ok(None),
            Json::String(text) => serde_json::from_str(&text),
            json => serde_json::from_value(json),
        }
        .map_err(|cause| {
            Refusal::bad_request(format!("`properties` may have Options and Parameters: {cause}"))
        })?;
        let Properties { options, parameters } = properties.unwrap_or_default();

        caller.is_read_only |= head.method != Method::POST;
        let mut asked = Self {
            caller,
            language: Language::Kql,
            parameters: as_text(parameters).collect(),
            timeout: TIMEOUT,
            most_rows: MOST_ROWS,
            most_bytes: MOST_BYTES,
            wanted_rows: u64::MAX,
            defers_failure: false,
            text: csl,
            _room: held.room,
        };
        for (name, value) in as_text(options).chain(limits_set_in(&asked.text)) {
            asked.set(&name.to_lowercase(), &value).map_err(|valid| {
                Refusal::bad_request(format!("the option `{name}` is {value:.60?}, but {valid}"))
            })?;
        }
        asked.timeout = asked.timeout.min(service.settings.limits.timeout);
        Ok(asked)
    }
}

fn as_text(values: Option<Map<String, Json>>) -> impl Iterator<Item = (String, String)> {
    values.into_iter().flatten().filter_map(|(name, value)| match value {
        Json::Null => None,
        Json::String(text) => Some((name, text)),
        other => Some((name, other.to_string())),
    })
}

impl Asked {
    /// Clients send many options that only tune Kusto, and those are passed over.
    fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        let flag = || value.to_lowercase().parse::<bool>().map_err(|_| "must be true or false");
        let number = || value.parse::<u64>().map_err(|_| "must be a whole number");
        match name {
            "servertimeout" => {
                self.timeout = duration(value).ok_or("must be a timespan, like 00:02:00")?
            }
            "norequesttimeout" if flag()? => self.timeout = Duration::MAX,
            "notruncation" if flag()? => (self.most_rows, self.most_bytes) = (u64::MAX, u64::MAX),
            "truncationmaxrecords" => self.most_rows = number()?,
            "truncationmaxsize" => self.most_bytes = number()?,
            "query_take_max_records" => self.wanted_rows = number()?,
            "deferpartialqueryfailures" => self.defers_failure = flag()?,
            "request_readonly" | "request_readonly_hardline" => self.caller.is_read_only |= flag()?,
            "query_language" => {
                self.language = match &*value.to_lowercase() {
                    "kql" | "csl" => Language::Kql,
                    "sql" => Language::Sql,
                    _ => return Err("must be kql or sql"),
                }
            }
            "query_datascope" if ["all", "default"].contains(&&*value.to_lowercase()) => {}
            _ if UNSUPPORTED.iter().any(|start| name.starts_with(start)) => {
                return Err(
                    "Windrow does not support it as a request's option; say it in the query",
                );
            }
            _ => {}
        }
        Ok(())
    }
}

/// Python writes a day or more as `1 day, 0:00:00`.
fn duration(text: &str) -> Option<Duration> {
    let span: Timespan = text.replace(" days, ", ".").replace(" day, ", ".").parse().ok()?;
    Some(Duration::from_nanos(span.0.try_into().ok()?))
}

impl Service {
    /// Clients send `NetDefaultDB` when their user names none.
    pub(crate) fn check_name(&self, asked: &str) -> Result<(), Refusal> {
        let name = &self.database.options().name;
        let refusal = || {
            Refusal::bad_request(format!(
                "there is no database {asked:.100?}; this server's is `{name}`"
            ))
        };
        ["", "NetDefaultDB", name].contains(&asked).then_some(()).ok_or_else(refusal)
    }
}
