//! The partitioning policy: a hash key, a uniform range key, or one of each.

use std::ops::RangeInclusive;

use serde_json::{Value as Json, json};

use super::PolicyError;
use super::fields::{Fields, invalid};
use crate::text::suggest;
use crate::{
    ColumnType, HashFunction, HashKey, KeyDefinition, KeyType, RangeKey, Schema, Timespan,
    Timestamp,
};

pub(super) const FIELDS: &[&str] = &[
    "PartitionKeys",
    "EffectiveDateTime",
    "MinRowCountPerOperation",
    "MaxRowCountPerOperation",
    "MaxOriginalSizePerOperation",
];

/// Where a cluster places a partition's extents. It has no effect on what they hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AssignmentMode {
    Uniform,
    ByPartition,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HashPolicy {
    pub column: String,
    /// The further columns of a hierarchical key.
    pub levels: Vec<String>,
    pub count: u32,
    pub seed: u64,
    pub mode: AssignmentMode,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RangePolicy {
    pub column: String,
    pub reference: Timestamp,
    pub size: Timespan,
    pub override_creation_time: bool,
    pub window_start: Timestamp,
    pub window_end: Timestamp,
}

/// Kusto's partitioning policy: a hash key, a range key, or both.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PartitioningPolicy {
    /// The hash key.
    pub hash: Option<HashPolicy>,
    /// The uniform range key.
    pub range: Option<RangePolicy>,
    /// Rows loaded before this are left as they are. Without it, all rows are partitioned.
    pub effective: Option<Timestamp>,
    /// Targets for the sources of one operation. Zero means none.
    pub min_rows_per_operation: u64,
    /// Kusto's `MaxRowCountPerOperation`.
    pub max_rows_per_operation: u64,
    /// Kusto's `MaxOriginalSizePerOperation`, in bytes.
    pub max_original_size_per_operation: u64,
}

impl HashPolicy {
    /// The values that MaxPartitionCount may have.
    pub const COUNTS: RangeInclusive<u64> = 2..=2048;

    pub fn new(column: &str, count: u32, mode: AssignmentMode) -> Self {
        Self { column: column.to_owned(), levels: Vec::new(), count, seed: 1, mode }
    }

    fn read(column: &str, levels: &[String], key: &Fields) -> Result<Self, PolicyError> {
        let known = ["Function", "MaxPartitionCount", "Seed", "PartitionAssignmentMode"];
        let properties = key.object("Properties", &known)?;
        properties.choice("Function", &[("XxHash64", ())]).optional()?;
        let modes = [
            ("Uniform", AssignmentMode::Uniform),
            ("ByPartition", AssignmentMode::ByPartition),
            ("Default", AssignmentMode::ByPartition),
        ];
        Ok(Self {
            column: column.to_owned(),
            levels: levels.to_vec(),
            count: properties.integer("MaxPartitionCount", Self::COUNTS).or(128)? as u32,
            seed: properties.integer("Seed", 1..=u64::MAX).or(1)?,
            mode: properties
                .choice("PartitionAssignmentMode", &modes)
                .or(AssignmentMode::Uniform)?,
        })
    }

    fn to_json(&self) -> Json {
        let properties = json!({
            "Function": "XxHash64",
            "MaxPartitionCount": self.count,
            "Seed": self.seed,
            "PartitionAssignmentMode": format!("{:?}", self.mode),
        });
        if self.levels.is_empty() {
            return json!({"ColumnName": self.column, "Kind": "Hash", "Properties": properties});
        }
        let names: Vec<_> = [&self.column].into_iter().chain(&self.levels).collect();
        json!({"ColumnNames": names, "Kind": "MultiHash", "Properties": properties})
    }
}

impl RangePolicy {
    /// 1900-01-01 and 2101-01-01: times outside these years are taken for mistakes.
    const WINDOW: (Timestamp, Timestamp) = (
        Timestamp::from_micros(-2_208_988_800_000_000),
        Timestamp::from_micros(4_133_980_800_000_000),
    );

    pub fn new(column: &str, size: Timespan) -> Self {
        Self {
            column: column.to_owned(),
            reference: Timestamp::UNIX_EPOCH,
            size,
            override_creation_time: false,
            window_start: Self::WINDOW.0,
            window_end: Self::WINDOW.1,
        }
    }

    pub fn key(&self) -> RangeKey {
        RangeKey {
            column: self.column.clone(),
            reference: self.reference.micros(),
            size: (Timestamp::UNIX_EPOCH + self.size).micros(),
            window_start: self.window_start.micros(),
            window_end: self.window_end.micros(),
        }
    }

    fn read(column: &str, key: &Fields) -> Result<Self, PolicyError> {
        let known = ["Reference", "RangeSize", "OverrideCreationTime", "WindowStart", "WindowEnd"];
        let properties = key.object("Properties", &known)?;
        let default = Self::new(column, properties.timespan("RangeSize").or(Timespan::days(1))?);
        let time = |name: &str, default| {
            let time: Timestamp = properties.datetime(name).or(default)?;
            if time.0 % 1_000 == 0 {
                return Ok(time);
            }
            Err(invalid(properties.path_of(name), &json!(time.to_string()), "whole microseconds"))
        };
        let policy = Self {
            reference: time("Reference", default.reference)?,
            override_creation_time: properties.boolean("OverrideCreationTime").or(false)?,
            window_start: time("WindowStart", default.window_start)?,
            window_end: time("WindowEnd", default.window_end)?,
            ..default
        };
        if policy.window_end <= policy.window_start {
            let valid = format!("later than WindowStart, {}", policy.window_start);
            let value = json!(policy.window_end.to_string());
            return Err(invalid(properties.path_of("WindowEnd"), &value, valid));
        }
        Ok(policy)
    }

    fn to_json(&self) -> Json {
        let mut properties = json!({
            "Reference": self.reference.to_string(),
            "RangeSize": self.size.to_string(),
            "OverrideCreationTime": self.override_creation_time,
        });
        // Kusto has no window, so a policy without one prints as JSON that Kusto accepts.
        if (self.window_start, self.window_end) != Self::WINDOW {
            properties["WindowStart"] = json!(self.window_start.to_string());
            properties["WindowEnd"] = json!(self.window_end.to_string());
        }
        json!({"ColumnName": self.column, "Kind": "UniformRange", "Properties": properties})
    }
}

impl PartitioningPolicy {
    /// A policy with these keys, of which there must be at least one, for all rows.
    pub fn new(hash: Option<HashPolicy>, range: Option<RangePolicy>) -> Self {
        Self {
            hash,
            range,
            effective: None,
            min_rows_per_operation: 0,
            max_rows_per_operation: 0,
            max_original_size_per_operation: 0,
        }
    }

    pub(super) fn read(root: &Fields) -> Result<Self, PolicyError> {
        let target = |name| root.integer(name, 0..=u64::MAX).or(0);
        let mut policy = Self {
            hash: None,
            range: None,
            effective: root.datetime("EffectiveDateTime").optional()?,
            min_rows_per_operation: target("MinRowCountPerOperation")?,
            max_rows_per_operation: target("MaxRowCountPerOperation")?,
            max_original_size_per_operation: target("MaxOriginalSizePerOperation")?,
        };
        let (min, max) = (policy.min_rows_per_operation, policy.max_rows_per_operation);
        if max > 0 && min > max {
            let valid = format!("at most MaxRowCountPerOperation, {max}");
            return Err(invalid("MinRowCountPerOperation".into(), &json!(min), valid));
        }

        let valid = "a list of one Hash key, one UniformRange key, or one of each";
        let keys = root.field("PartitionKeys", valid, |k| k.as_array().filter(|k| !k.is_empty()));
        for (index, json) in keys.required()?.iter().enumerate() {
            let path = format!("PartitionKeys[{index}]");
            let key =
                Fields::new(json, &path, &["ColumnName", "ColumnNames", "Kind", "Properties"])?;
            let kinds = [("Hash", Some(false)), ("UniformRange", None), ("MultiHash", Some(true))];
            let has_levels = key.choice("Kind", &kinds).required()?;
            let (names, other) = match has_levels {
                Some(true) => (key.names("ColumnNames", 1..=3).required()?, "ColumnName"),
                _ => (
                    vec![
                        key.field("ColumnName", "the name of a column", Json::as_str)
                            .required()?
                            .to_owned(),
                    ],
                    "ColumnNames",
                ),
            };
            key.field(other, "left out of a key of this kind", |_| None::<()>).optional()?;
            let column = &names[0];
            let (kind, repeated) = if has_levels.is_some() {
                (
                    "Hash",
                    policy.hash.replace(HashPolicy::read(column, &names[1..], &key)?).is_some(),
                )
            } else {
                ("UniformRange", policy.range.replace(RangePolicy::read(column, &key)?).is_some())
            };
            if repeated {
                let valid = format!("a kind not used before: PartitionKeys is {valid}");
                return Err(invalid(key.path_of("Kind"), &json!(kind), valid));
            }
        }
        Ok(policy)
    }

    pub(super) fn to_json(&self) -> Json {
        let hash = self.hash.iter().map(HashPolicy::to_json);
        let keys: Vec<Json> = hash.chain(self.range.iter().map(RangePolicy::to_json)).collect();
        json!({
            "PartitionKeys": keys,
            "EffectiveDateTime": self.effective.map(|time| time.to_string()),
            "MinRowCountPerOperation": self.min_rows_per_operation,
            "MaxRowCountPerOperation": self.max_rows_per_operation,
            "MaxOriginalSizePerOperation": self.max_original_size_per_operation,
        })
    }

    /// The key definition that this policy gives a table with `schema`.
    pub fn definition(&self, schema: &Schema) -> Result<KeyDefinition, PolicyError> {
        let hash = self.hash.as_ref().map(|policy| {
            let HashPolicy { column, levels, count, seed, .. } = policy.clone();
            let first = key_type(schema, "Hash", &column)?;
            levels.iter().try_for_each(|level| key_type(schema, "MultiHash", level).map(drop))?;
            Ok(HashKey {
                column,
                levels,
                key_type: first,
                function: HashFunction::XxHash64,
                count,
                seed,
            })
        });
        let range = self.range.as_ref().map(|policy| {
            key_column(schema, "UniformRange", &policy.column, "datetime", |kind| {
                kind.is_datetime().then(|| policy.key())
            })
        });
        Ok(KeyDefinition { hash: hash.transpose()?, range: range.transpose()? })
    }
}

pub(super) fn key_type(
    schema: &Schema,
    kind: &'static str,
    column: &str,
) -> Result<KeyType, PolicyError> {
    key_column(schema, kind, column, "string, guid, int or long", |kind| match kind {
        ColumnType::String | ColumnType::Guid => Some(KeyType::Text),
        ColumnType::Int | ColumnType::Long => Some(KeyType::Integer),
        _ => None,
    })
}

/// What `accept` makes of the key column's type, or an error that names the columns it would take.
fn key_column<T>(
    schema: &Schema,
    kind: &'static str,
    column: &str,
    types: &str,
    accept: impl Fn(&ColumnType) -> Option<T>,
) -> Result<T, PolicyError> {
    let error = |problem| PolicyError::Column { kind, column: column.to_owned(), problem };
    let found = &schema.column(column).map_err(|unknown| error(unknown.to_string()))?.kind;
    accept(found).ok_or_else(|| {
        let suitable = schema.columns.iter().filter(|column| accept(&column.kind).is_some());
        let hint = suggest("", "suitable columns", suitable.map(|column| column.name.as_str()));
        error(format!("that column is {found} and the key must be {types}; {hint}"))
    })
}
