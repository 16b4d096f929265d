//! One KQL value, and Kusto's conversions between types.

use std::borrow::Cow;

use itertools::Itertools;
use windrow_model::{ColumnType, DateOrder, TimeStyle, Timespan, Timestamp, json};

/// In nanoseconds.
const TICK: i128 = 100;

/// A null is the absence of one.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Value<'a> {
    Bool(bool),
    Long(i64),
    Real(f64),
    Text(Cow<'a, str>),
    Time(Timestamp),
    Span(Timespan),
    /// A dynamic value, as compact JSON.
    Json(Cow<'a, str>),
}

macro_rules! from {
    ($($source:ty => $variant:ident),*) => {
        $(impl<'a> From<$source> for Value<'a> {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        })*
    };
}

from!(bool => Bool, i64 => Long, i32 => Long, u32 => Long, f64 => Real, &'a str => Text, String => Text,
    Cow<'a, str> => Text, Timestamp => Time, Timespan => Span);

impl From<usize> for Value<'_> {
    fn from(count: usize) -> Self {
        Self::Long(count as i64)
    }
}

/// The JSON array of `items`, which are JSON.
pub(crate) fn array_of<'a>(items: impl IntoIterator<Item = impl std::fmt::Display>) -> Value<'a> {
    Value::Json(format!("[{}]", items.into_iter().format(",")).into())
}

/// The JSON object of `entries`, whose values are JSON. The first of a key counts.
pub(crate) fn object_of<'a>(
    entries: impl IntoIterator<Item = (String, impl std::fmt::Display)>,
) -> Value<'a> {
    let entries = entries.into_iter().unique_by(|(key, _)| key.clone());
    let members = entries.format_with(",", |(key, value), write| {
        write(&format_args!("{}:{value}", serde_json::Value::from(key)))
    });
    Value::Json(format!("{{{members}}}").into())
}

impl<'a> Value<'a> {
    /// A dynamic value. JSON's null is KQL's.
    pub(crate) fn dynamic(json: impl Into<Cow<'a, str>>) -> Option<Self> {
        Some(json.into()).filter(|json| json != "null").map(Self::Json)
    }

    /// What a JSON scalar stands for. `None` for an array or an object.
    pub(crate) fn inside(json: &'a str) -> Option<Self> {
        match json {
            "true" | "false" => Some((json == "true").into()),
            _ if json.starts_with('"') => json::string(json).map(Self::Text),
            _ => json.parse().map(Self::Long).or_else(|_| json.parse().map(Self::Real)).ok(),
        }
    }

    /// As `tostring` gives it.
    pub(crate) fn into_text(self) -> Cow<'a, str> {
        match self {
            Self::Bool(flag) => if flag { "True" } else { "False" }.into(),
            Self::Real(real) if !real.is_finite() => real.to_string().into(),
            Self::Long(_) | Self::Real(_) => self.into_json(),
            Self::Text(text) => text,
            Self::Time(time) => time.in_ticks().into(),
            Self::Span(span) => span.to_string().into(),
            Self::Json(Cow::Borrowed(json)) => json::string(json).unwrap_or(json.into()),
            Self::Json(Cow::Owned(json)) => {
                json::string(&json).map(Cow::into_owned).unwrap_or(json).into()
            }
        }
    }

    pub(crate) fn into_json(self) -> Cow<'a, str> {
        match self {
            Self::Bool(flag) => if flag { "true" } else { "false" }.into(),
            Self::Long(number) => number.to_string().into(),
            Self::Real(real) => json::real(real).into(),
            Self::Json(json) => json,
            text => serde_json::Value::from(text.into_text()).to_string().into(),
        }
    }

    /// Kusto's count of 100 ns, for a time from 0001-01-01.
    fn ticks(&self) -> Option<i64> {
        match *self {
            Self::Time(time) => ((time - Timestamp::KUSTO_EPOCH).0 / TICK).try_into().ok(),
            Self::Span(span) => (span.0 / TICK).try_into().ok(),
            _ => None,
        }
    }

    pub(crate) fn long(&self) -> Option<i64> {
        match self {
            Self::Bool(flag) => Some((*flag).into()),
            Self::Long(number) => Some(*number),
            Self::Real(real) => (real.abs() < i64::MAX as f64).then_some(*real as i64),
            Self::Text(text) => match text.trim().strip_prefix("0x") {
                Some(hex) => u64::from_str_radix(hex, 16).ok().map(|bits| bits as i64),
                None => text.trim().parse().ok(),
            },
            Self::Json(json) => Value::inside(json)?.long(),
            time => time.ticks(),
        }
    }

    pub(crate) fn real(&self) -> Option<f64> {
        match self {
            Self::Real(real) => Some(*real),
            Self::Text(text) => text.trim().parse().ok(),
            Self::Json(json) => Value::inside(json)?.real(),
            other => other.long().map(|number| number as f64),
        }
    }

    /// `None` where Kusto's conversion gives null.
    pub(crate) fn convert(self, to: &ColumnType) -> Option<Self> {
        let span = |ticks: f64| {
            ticks.is_finite().then(|| Timespan((ticks.round() as i128).saturating_mul(TICK)))
        };
        let owned = |value: Value| match value {
            Value::Text(text) => Value::Text(text.into_owned().into()),
            Value::Json(json) => Value::Json(json.into_owned().into()),
            Value::Bool(flag) => flag.into(),
            Value::Long(number) => number.into(),
            Value::Real(real) => real.into(),
            Value::Time(time) => time.into(),
            Value::Span(span) => span.into(),
        };
        Some(match (to, self) {
            (ColumnType::String, value) => value.into_text().into(),
            (ColumnType::Dynamic, value) => Self::Json(value.into_json()),
            (ColumnType::Long, value) => value.long()?.into(),
            (ColumnType::Int, value) => (value.long()? as i32).into(),
            (ColumnType::Real, value) => value.real()?.into(),
            (_, Self::Json(json)) => owned(Value::inside(&json)?.convert(to)?),
            (ColumnType::Bool, Self::Text(text)) => match text.trim() {
                word if word.eq_ignore_ascii_case("true") => true.into(),
                word if word.eq_ignore_ascii_case("false") => false.into(),
                number => (number.parse::<i64>().ok()? != 0).into(),
            },
            (ColumnType::Bool, value) => (value.real()? != 0.0).into(),
            (ColumnType::Guid, Self::Text(text)) => {
                text.trim().parse::<uuid::Uuid>().ok()?.to_string().into()
            }
            (ColumnType::Datetime(_), time @ Self::Time(_))
            | (ColumnType::Timespan(_), time @ Self::Span(_)) => time,
            (ColumnType::Datetime(_), Self::Text(text)) => {
                TimeStyle { order: Some(DateOrder::MonthFirst), zone: None }
                    .read(text.trim())
                    .ok()?
                    .into()
            }
            (ColumnType::Datetime(_), value) => {
                (Timestamp::KUSTO_EPOCH + Timespan(i128::from(value.long()?) * TICK)).into()
            }
            (ColumnType::Timespan(_), Self::Text(text)) => text.parse::<Timespan>().ok()?.into(),
            (ColumnType::Timespan(_), Self::Real(ticks)) => span(ticks)?.into(),
            (ColumnType::Timespan(_), value) => Timespan(i128::from(value.long()?) * TICK).into(),
            _ => return None,
        })
    }
}
