//! The merge policy: which extents may be combined, and how far.

use serde_json::{Value as Json, json};

use super::PolicyError;
use super::fields::Fields;
use crate::Timespan;

/// `LoopPeriod` appears in Kusto's output and has no effect there or here.
pub(super) const FIELDS: &[&str] = &[
    "RowCountUpperBoundForMerge",
    "OriginalSizeMBUpperBoundForMerge",
    "MaxExtentsToMerge",
    "AllowRebuild",
    "AllowMerge",
    "MaxRangeInHours",
    "Lookback",
    "LoopPeriod",
];

/// How old an extent may be and still be merged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lookback {
    /// Kusto's 14 days.
    Default,
    All,
    HotCache,
    Custom(Timespan),
}

impl Lookback {
    pub fn period(self) -> Option<Timespan> {
        match self {
            Self::Default => Some(Timespan::days(14)),
            Self::All | Self::HotCache => None,
            Self::Custom(period) => Some(period),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MergePolicy {
    /// Limits on the result of joining row groups. Zero means none.
    pub max_rows: u64,
    pub max_original_size_mb: u64,
    pub max_extents: u64,
    pub allow_rebuild: bool,
    pub allow_merge: bool,
    pub max_range_hours: u64,
    pub lookback: Lookback,
}

impl Default for MergePolicy {
    /// Kusto's defaults, except that old and backfilled extents are merged too.
    fn default() -> Self {
        Self {
            max_rows: 16_000_000,
            max_original_size_mb: 30_000,
            max_extents: 100,
            allow_rebuild: true,
            allow_merge: true,
            max_range_hours: 24,
            lookback: Lookback::All,
        }
    }
}

impl MergePolicy {
    pub fn max_range(&self) -> Timespan {
        Timespan::hours(self.max_range_hours as i64)
    }

    pub(super) fn read(root: &Fields) -> Result<Self, PolicyError> {
        let default = Self::default();
        let limit = |name, default| root.integer(name, 0..=u64::MAX).or(default);
        let lookback = root.object("Lookback", &["Kind", "CustomPeriod"])?;
        let kinds = [
            ("Default", Some(Lookback::Default)),
            ("All", Some(Lookback::All)),
            ("HotCache", Some(Lookback::HotCache)),
            ("Custom", None),
        ];
        Ok(Self {
            max_rows: limit("RowCountUpperBoundForMerge", default.max_rows)?,
            max_original_size_mb: limit(
                "OriginalSizeMBUpperBoundForMerge",
                default.max_original_size_mb,
            )?,
            max_extents: root.integer("MaxExtentsToMerge", 2..=10_000).or(default.max_extents)?,
            allow_rebuild: root.boolean("AllowRebuild").or(default.allow_rebuild)?,
            allow_merge: root.boolean("AllowMerge").or(default.allow_merge)?,
            max_range_hours: root
                .integer("MaxRangeInHours", 0..=i32::MAX as u64)
                .or(default.max_range_hours)?,
            lookback: match lookback.choice("Kind", &kinds).or(Some(default.lookback))? {
                Some(kind) => kind,
                None => Lookback::Custom(lookback.timespan("CustomPeriod").required()?),
            },
        })
    }

    pub(super) fn to_json(&self) -> Json {
        let lookback = match self.lookback {
            Lookback::Custom(period) => {
                json!({"Kind": "Custom", "CustomPeriod": period.to_string()})
            }
            kind => json!({"Kind": format!("{kind:?}"), "CustomPeriod": null}),
        };
        json!({
            "RowCountUpperBoundForMerge": self.max_rows,
            "OriginalSizeMBUpperBoundForMerge": self.max_original_size_mb,
            "MaxExtentsToMerge": self.max_extents,
            "AllowRebuild": self.allow_rebuild,
            "AllowMerge": self.allow_merge,
            "MaxRangeInHours": self.max_range_hours,
            "Lookback": lookback,
        })
    }
}
