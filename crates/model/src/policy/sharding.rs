//! The sharding policy: how large an extent may grow.

use serde_json::{Value as Json, json};

use super::PolicyError;
use super::fields::Fields;

/// Kusto has two spellings of each field, and its output may hold both.
pub(super) const FIELDS: &[&str] = &[
    "ShardEngineMaxRowCount",
    "ShardEngineMaxExtentSizeInMb",
    "ShardEngineMaxOriginalSizeInMb",
    "MaxRowCount",
    "MaxExtentSizeInMb",
    "MaxOriginalSizeInMb",
    "UseShardEngine",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ShardingPolicy {
    pub max_rows: u64,
    pub max_extent_size_mb: u64,
    pub max_original_size_mb: u64,
}

impl Default for ShardingPolicy {
    fn default() -> Self {
        Self { max_rows: 1_048_576, max_extent_size_mb: 8_192, max_original_size_mb: 3_072 }
    }
}

impl ShardingPolicy {
    pub(super) fn read(root: &Fields) -> Result<Self, PolicyError> {
        let default = Self::default();
        let limit = |name: &str, default| {
            let field = |name: &str| root.integer(name, 1..=i32::MAX as u64);
            field(&format!("ShardEngine{name}")).or(field(name).or(default)?)
        };
        Ok(Self {
            max_rows: limit("MaxRowCount", default.max_rows)?,
            max_extent_size_mb: limit("MaxExtentSizeInMb", default.max_extent_size_mb)?,
            max_original_size_mb: limit("MaxOriginalSizeInMb", default.max_original_size_mb)?,
        })
    }

    pub(super) fn to_json(&self) -> Json {
        json!({
            "ShardEngineMaxRowCount": self.max_rows,
            "ShardEngineMaxExtentSizeInMb": self.max_extent_size_mb,
            "ShardEngineMaxOriginalSizeInMb": self.max_original_size_mb,
        })
    }
}
