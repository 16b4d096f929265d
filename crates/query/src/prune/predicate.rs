//! The part of a filter that metadata can answer. It holds for every row that the filter keeps, and
//! perhaps for more, so what it rules out is safe to skip.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use windrow_model::{ColumnStats, HashKey, KeyType, Value};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Predicate {
    /// With no parts, true.
    All(Vec<Predicate>),
    /// With no parts, false.
    Any(Vec<Predicate>),
    Column(String, Test),
    /// May hold for any row. Gives the reason, for `explain`.
    Unusable(#[serde(skip)] Reason),
}

/// Under a name, as serde would take a `&str` to borrow from its input.
type Reason = &'static str;

/// A test of a stored value. Only `Null` holds for a null.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Test {
    /// The values ascend.
    OneOf(Vec<Value>),
    NoneOf(Vec<Value>),
    Below {
        limit: Value,
        inclusive: bool,
    },
    Above {
        limit: Value,
        inclusive: bool,
    },
    Null,
    NotNull,
    Nan,
}

impl Test {
    /// Whether the test may hold for one of `rows` rows that have `stats`. Where a value does not
    /// compare with the bounds, it may.
    pub(crate) fn may_match(&self, stats: &ColumnStats, rows: u64) -> bool {
        let (min, max) = match (self, &stats.bounds) {
            (Self::Null, _) => return stats.nulls > 0,
            (Self::Nan, _) => return stats.has_nan,
            _ if stats.nulls == rows => return false,
            // Bounds leave out NaN, and the two languages place it differently.
            (_, Some(bounds)) if !stats.has_nan => bounds,
            _ => return true,
        };
        let passes = |order, wrong_side, inclusive: bool| {
            order != Some(wrong_side) && (inclusive || order != Some(Equal))
        };
        match self {
            Self::OneOf(values) => {
                let first_not_below = values.get(values.partition_point(|value| value < min));
                first_not_below.is_some_and(|value| value.partial_cmp(max) != Some(Greater))
            }
            // Real bounds do not tell the two zeros apart, and a list may.
            Self::NoneOf(values) => {
                min != max || matches!(min, Value::Real(_)) || !values.contains(min)
            }
            Self::Below { limit, inclusive } => passes(min.partial_cmp(limit), Greater, *inclusive),
            Self::Above { limit, inclusive } => passes(max.partial_cmp(limit), Less, *inclusive),
            Self::Null | Self::NotNull | Self::Nan => true,
        }
    }
}

impl Predicate {
    /// Whether some row may match, given whether each test of a column `may` hold.
    pub(crate) fn may_match(&self, may: &impl Fn(&str, &Test) -> bool) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.may_match(may)),
            Self::Any(parts) => parts.iter().any(|part| part.may_match(may)),
            Self::Column(column, test) => may(column, test),
            Self::Unusable(_) => true,
        }
    }

    /// The hash partitions that matching rows can be in, or `None` for any.
    pub(crate) fn partitions(&self, key: &HashKey) -> Option<BTreeSet<u32>> {
        let of = |value: &Value| match (value, key.key_type) {
            (Value::Text(text), KeyType::Text) => Some(key.of_text(text.as_bytes())),
            (Value::Exact(number), KeyType::Integer) => Some(key.of_integer(*number as i64)),
            _ => None,
        };
        match self {
            Self::All(parts) => {
                parts.iter().filter_map(|part| part.partitions(key)).reduce(|a, b| &a & &b)
            }
            Self::Any(parts) => parts.iter().try_fold(BTreeSet::new(), |mut all, part| {
                all.extend(part.partitions(key)?);
                Some(all)
            }),
            Self::Column(column, _) if *column != key.column => None,
            Self::Column(_, Test::OneOf(values)) => values.iter().map(of).collect(),
            Self::Column(_, Test::Null) => Some([key.of_null()].into()),
            Self::Column(..) | Self::Unusable(_) => None,
        }
    }

    /// The one stored value that all matching rows have in `column`, if there is one.
    pub(crate) fn pinned(&self, column: &str) -> Option<&Value> {
        match self {
            Self::All(parts) => parts.iter().find_map(|part| part.pinned(column)),
            Self::Column(name, Test::OneOf(values)) if name == column && values.len() == 1 => {
                values.first()
            }
            _ => None,
        }
    }

    pub(crate) fn pins(&self, column: &str) -> bool {
        self.pinned(column).is_some()
    }

    /// Whether the values of `column` alone can rule rows out.
    pub(crate) fn restricts(&self, column: &str) -> bool {
        !self.may_match(&|name, _| name != column)
    }

    /// A number that no matching row's value of `column` is below.
    pub(crate) fn least(&self, column: &str) -> Option<i128> {
        let exact =
            |value: &Value| if let Value::Exact(number) = value { Some(*number) } else { None };
        match self {
            Self::All(parts) => parts.iter().filter_map(|part| part.least(column)).max(),
            Self::Any(parts) => parts.iter().map(|part| part.least(column)).min().flatten(),
            Self::Column(name, Test::Above { limit, .. }) if name == column => exact(limit),
            Self::Column(name, Test::OneOf(values)) if name == column => exact(values.first()?),
            Self::Column(..) | Self::Unusable(_) => None,
        }
    }

    /// Why no metadata can ever rule a row out, if that is so.
    pub(crate) fn why_unusable(&self) -> Option<&'static str> {
        match self {
            Self::Unusable(reason) => Some(reason),
            Self::All(parts) => {
                parts.iter().map(Self::why_unusable).reduce(|a, b| b.and(a)).flatten()
            }
            Self::Any(parts) => parts.iter().find_map(Self::why_unusable),
            Self::Column(..) => None,
        }
    }
}
