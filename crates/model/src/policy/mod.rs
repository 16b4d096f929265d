//! Kusto's policy JSON. A policy is checked once, as it is read, and prints back as JSON that
//! reads the same.

mod age;
mod capacity;
mod fields;
mod index;
mod merge;
mod partitioning;
mod row_order;
mod sharding;

use std::fmt;
use std::str::FromStr;

pub use age::{CachingPolicy, RetentionPolicy};
pub use capacity::CapacityPolicy;
pub use index::IndexPolicy;
pub use merge::{Lookback, MergePolicy};
pub use partitioning::{AssignmentMode, HashPolicy, PartitioningPolicy, RangePolicy};
pub use row_order::RowOrderPolicy;
use serde_json::Value as Json;
pub use sharding::ShardingPolicy;

use crate::text::suggest;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PolicyError {
    #[error("the policy is not valid JSON: {0}")]
    Syntax(String),
    #[error("{field} is {value}, but must be {valid}")]
    Invalid { field: String, value: String, valid: String },
    #[error("{field} is missing; it must be {valid}")]
    Missing { field: String, valid: String },
    #[error("{field} is not a field of this policy; {hint}")]
    UnknownField { field: String, hint: String },
    #[error("ColumnName of the {kind} key is {column:?}, but {problem}")]
    Column { kind: &'static str, column: String, problem: String },
    #[error(
        "a view that summarizes cannot have a retention policy, which would drop a part of each sum"
    )]
    RetentionOfSummary,
    #[error("there is no `{name}` policy; {hint}")]
    UnknownKind { name: String, hint: String },
}

/// The kinds of [`Policy`], of which a table has at most one each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PolicyKind {
    Partitioning,
    Merge,
    Sharding,
    RowOrder,
    Retention,
    Caching,
    Index,
}

impl PolicyKind {
    pub(crate) const ALL: [Self; 7] = [
        Self::Partitioning,
        Self::Merge,
        Self::Sharding,
        Self::RowOrder,
        Self::Retention,
        Self::Caching,
        Self::Index,
    ];

    /// As commands and `--kind` spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Partitioning => "partitioning",
            Self::Merge => "merge",
            Self::Sharding => "sharding",
            Self::RowOrder => "roworder",
            Self::Retention => "retention",
            Self::Caching => "caching",
            Self::Index => "index",
        }
    }

    fn fields(self) -> &'static [&'static str] {
        match self {
            Self::Partitioning => partitioning::FIELDS,
            Self::Merge => merge::FIELDS,
            Self::Sharding => sharding::FIELDS,
            Self::RowOrder => row_order::FIELDS,
            Self::Retention => age::RETENTION_FIELDS,
            Self::Caching => age::CACHING_FIELDS,
            Self::Index => index::FIELDS,
        }
    }
}

impl fmt::Display for PolicyKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for PolicyKind {
    type Err = PolicyError;

    fn from_str(name: &str) -> Result<Self, PolicyError> {
        Self::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let hint = suggest(name, "kinds", Self::ALL.map(Self::name));
            PolicyError::UnknownKind { name: name.to_owned(), hint }
        })
    }
}

/// One of a table's policies.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Policy {
    Partitioning(PartitioningPolicy),
    Merge(MergePolicy),
    Sharding(ShardingPolicy),
    RowOrder(RowOrderPolicy),
    Retention(RetentionPolicy),
    Caching(CachingPolicy),
    Index(IndexPolicy),
}

impl Policy {
    /// Reads a policy as people paste it from Kusto: bare JSON, a whole `.alter` command, or the
    /// row that `.show table T policy` returns.
    ///
    /// ```
    /// use windrow_model::{Policy, PolicyKind};
    ///
    /// let text = r#".alter table T policy merge '{"MaxRangeInHours": 48}'"#;
    /// let Policy::Merge(merge) = Policy::parse(PolicyKind::Merge, text)? else { unreachable!() };
    /// assert_eq!(merge.max_range_hours, 48);
    /// # Ok::<(), windrow_model::PolicyError>(())
    /// ```
    pub fn parse(kind: PolicyKind, text: &str) -> Result<Self, PolicyError> {
        let json = fields::pasted_json(text)?;
        match json.get("PolicyName").and(json.get("Policy")) {
            Some(Json::String(inner)) => Self::from_json(kind, &fields::pasted_json(inner)?),
            Some(inner) => Self::from_json(kind, inner),
            None => Self::from_json(kind, &json),
        }
    }

    /// This policy with the fields that `text` gives, as `.alter-merge` makes it. Row order keys are
    /// added to the others; any other list is replaced.
    pub fn merged(&self, text: &str) -> Result<Self, PolicyError> {
        let (mut json, changes) = (self.to_json(), fields::pasted_json(text)?);
        // Two spellings of a sharding field are one.
        let plain = |name: &str| name.to_lowercase().replace("shardengine", "");
        if let (Some(fields), Json::Object(changes)) = (json.as_object_mut(), changes) {
            fields.retain(|name, _| changes.keys().all(|changed| plain(changed) != plain(name)));
            fields.extend(changes);
        }
        let mut merged = Self::from_json(self.kind(), &json)?;
        if let (Self::RowOrder(old), Self::RowOrder(new)) = (self, &mut merged) {
            let kept =
                old.keys.iter().filter(|(name, _)| new.keys.iter().all(|(given, _)| given != name));
            new.keys = kept.chain(&new.keys).cloned().collect();
        }
        Ok(merged)
    }

    /// The same as [`Self::parse`], for JSON that is parsed already.
    pub fn from_json(kind: PolicyKind, json: &Json) -> Result<Self, PolicyError> {
        let root = fields::Fields::new(json, "", kind.fields()).map_err(|error| match error {
            PolicyError::UnknownField { field, hint } => {
                let owner = PolicyKind::ALL.into_iter().find(|k| k.fields().contains(&&*field));
                let hint = owner.map_or(hint, |owner| {
                    format!("it belongs to the {owner} policy, which needs --kind {owner}")
                });
                PolicyError::UnknownField { field, hint }
            }
            other => other,
        })?;
        Ok(match kind {
            PolicyKind::Partitioning => Self::Partitioning(PartitioningPolicy::read(&root)?),
            PolicyKind::Merge => Self::Merge(MergePolicy::read(&root)?),
            PolicyKind::Sharding => Self::Sharding(ShardingPolicy::read(&root)?),
            PolicyKind::RowOrder => Self::RowOrder(RowOrderPolicy::read(&root)?),
            PolicyKind::Retention => Self::Retention(RetentionPolicy::read(&root)?),
            PolicyKind::Caching => Self::Caching(CachingPolicy::read(&root)?),
            PolicyKind::Index => Self::Index(IndexPolicy::read(&root)?),
        })
    }

    /// Which kind it is.
    pub fn kind(&self) -> PolicyKind {
        match self {
            Self::Partitioning(_) => PolicyKind::Partitioning,
            Self::Merge(_) => PolicyKind::Merge,
            Self::Sharding(_) => PolicyKind::Sharding,
            Self::RowOrder(_) => PolicyKind::RowOrder,
            Self::Retention(_) => PolicyKind::Retention,
            Self::Caching(_) => PolicyKind::Caching,
            Self::Index(_) => PolicyKind::Index,
        }
    }

    /// In Kusto's form, which [`Self::from_json`] reads back.
    pub fn to_json(&self) -> Json {
        match self {
            Self::Partitioning(policy) => policy.to_json(),
            Self::Merge(policy) => policy.to_json(),
            Self::Sharding(policy) => policy.to_json(),
            Self::RowOrder(policy) => policy.to_json(),
            Self::Retention(policy) => policy.to_json(),
            Self::Caching(policy) => policy.to_json(),
            Self::Index(policy) => policy.to_json(),
        }
    }
}
