//! The policies that go by an extent's creation times: retention and caching.

use serde_json::{Value as Json, json};

use super::PolicyError;
use super::fields::Fields;
use crate::{TimeRange, Timespan, Timestamp};

pub(super) const RETENTION_FIELDS: &[&str] = &["SoftDeletePeriod", "Recoverability"];
pub(super) const CACHING_FIELDS: &[&str] = &["DataHotSpan", "IndexHotSpan", "HotWindows"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RetentionPolicy {
    pub period: Timespan,
    pub is_recoverable: bool,
}

impl RetentionPolicy {
    /// How long an expired extent can be restored, as in Kusto.
    pub const RECOVERY: Timespan = Timespan::days(14);

    /// Whether something created at `time` is past the period.
    pub fn has_expired(&self, time: Timestamp, now: Timestamp) -> bool {
        now - time > self.period
    }

    pub(super) fn read(root: &Fields) -> Result<Self, PolicyError> {
        Ok(Self {
            period: root.timespan("SoftDeletePeriod").or(Timespan::days(365_000))?,
            is_recoverable: root
                .choice("Recoverability", &[("Enabled", true), ("Disabled", false)])
                .or(true)?,
        })
    }

    pub(super) fn to_json(self) -> Json {
        let recoverability = if self.is_recoverable { "Enabled" } else { "Disabled" };
        json!({"SoftDeletePeriod": self.period.to_string(), "Recoverability": recoverability})
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CachingPolicy {
    pub hot: Timespan,
    /// Older times that are hot too.
    pub windows: Vec<TimeRange>,
}

impl CachingPolicy {
    pub fn is_hot(&self, created: TimeRange, now: Timestamp) -> bool {
        let overlaps = |window: &TimeRange| window.min <= created.max && created.min <= window.max;
        now - created.max < self.hot || self.windows.iter().any(overlaps)
    }

    /// Extents have no index apart from their data, so `IndexHotSpan` has no effect.
    pub(super) fn read(root: &Fields) -> Result<Self, PolicyError> {
        let span = |json: &Json| {
            json.get("Value")
                .unwrap_or(json)
                .as_str()?
                .parse()
                .ok()
                .filter(|span: &Timespan| span.0 >= 0)
        };
        let window = |(index, json)| {
            let window =
                Fields::new(json, &format!("HotWindows[{index}]"), &["MinValue", "MaxValue"])?;
            Ok(TimeRange {
                min: window.datetime("MinValue").required()?,
                max: window.datetime("MaxValue").required()?,
            })
        };
        let windows = root.field("HotWindows", "an array of windows", Json::as_array).optional()?;
        Ok(Self {
            hot: root
                .field("DataHotSpan", r#"a timespan such as {"Value": "30.00:00:00"}"#, span)
                .required()?,
            windows: windows
                .into_iter()
                .flatten()
                .enumerate()
                .map(window)
                .collect::<Result<_, _>>()?,
        })
    }

    pub(super) fn to_json(&self) -> Json {
        let span = json!({"Value": self.hot.to_string()});
        let window = |window: &TimeRange| json!({"MinValue": window.min.to_string(), "MaxValue": window.max.to_string()});
        json!({"DataHotSpan": span, "IndexHotSpan": span, "HotWindows": self.windows.iter().map(window).collect::<Vec<_>>()})
    }
}
