//! Conversions between types: those that the user asks for, and those that Kusto makes unasked.

use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::logical_expr::try_cast;
use windrow_model::{ColumnType, TimeUnit, json};

use super::scalar::Scalar;
use super::{Result, wrong};
use crate::functions::{Kernel, RowFunction, Value};
use crate::provider::query_type;

/// `parse_json`: text that is not JSON becomes a string.
fn parse_json(text: &str) -> Option<Value<'_>> {
    match json::is_valid(text).then(|| json::compact(text)).flatten() {
        Some(json) => Value::dynamic(json),
        None => (!text.is_empty()).then(|| text.into()),
    }
}

impl Scalar {
    /// As `tolong()` and its kin convert. A string becomes a dynamic string.
    pub(super) fn to(self, kind: &ColumnType) -> Result<Self> {
        use ColumnType::{Binary, Decimal, Dynamic, Guid, Int, Long, Null, Real, String};
        let (span, target) = (self.span, kind.clone());
        match (&self.kind, kind) {
            (from, to) if from == to => Ok(self),
            (Null, _) => Self::null(target, span),
            (Guid, String) | (Int, Long) | (Int | Long | Decimal { .. }, Real) => {
                Ok(Self::new(self.as_kind(kind), target, span))
            }
            (Int | Long | Real | Decimal { .. } | String, Decimal { .. })
            | (Decimal { .. }, Int | Long) => {
                Ok(Self::new(try_cast(self.expr, query_type(kind)), target, span))
            }
            (from, _) if from.is_nested() || matches!(from, Binary | Decimal { .. }) => {
                let as_json = Kernel::on_arrays("todynamic", (), DataType::LargeUtf8, |args| {
                    Ok(cast(&json::encode(&args[0])?, &DataType::LargeUtf8)?)
                });
                Self::new(as_json.call(vec![self.expr]), Dynamic, span).to(kind)
            }
            (_, Decimal { .. }) => self.to(&String)?.to(kind),
            (_, to) if to.is_nested() || matches!(to, Binary | Null) => {
                Err(wrong(span, format!("cannot convert {} to {to}", self.kind.name())))
            }
            (from, _) => {
                let is_guid = *from == Guid;
                let converted = RowFunction::new("convert", move |row| {
                    row.get(0)
                        .filter(|value| !is_guid || *value != Value::from(""))?
                        .convert(&target)
                });
                Self::computed(converted, vec![self], kind.clone(), span)
            }
        }
    }

    /// As [`Self::to`], but a string is read as JSON, and a time keeps its 100 ns digit.
    pub(super) fn parsed(self, kind: &ColumnType) -> Result<Self> {
        match (&self.kind, kind) {
            (ColumnType::String, ColumnType::Dynamic) => {
                let span = self.span;
                Self::computed(
                    RowFunction::new("parse_json", |row| parse_json(row.text(0)?)),
                    vec![self],
                    ColumnType::Dynamic,
                    span,
                )
            }
            (from, to) if from.name() == to.name() && self.is_time() => Ok(self),
            (_, ColumnType::Datetime(_)) => self.to(&ColumnType::Datetime(TimeUnit::Nanos)),
            (_, ColumnType::Timespan(_)) => self.to(&ColumnType::Timespan(TimeUnit::Nanos)),
            _ => self.to(kind),
        }
    }

    /// As a value of `kind` where one is needed: a number of another width, or anything to or from
    /// dynamic. A constant string may also spell a time or a guid.
    pub(super) fn implicitly(self, kind: &ColumnType) -> Result<Self> {
        let wanted = Self::null(kind.clone(), self.span)?;
        let is_spelt = self.kind == ColumnType::String
            && self.constant().is_some()
            && (wanted.is_time() || *kind == ColumnType::Guid);
        let is_allowed = self.kind.name() == kind.name()
            || self.kind.is_dynamic()
            || self.kind == ColumnType::Null
            || self.is_number()
                && wanted.is_number()
                && (self.is_integer() || !wanted.is_integer())
            || self.kind.is_text() && *kind == ColumnType::String;
        match kind {
            ColumnType::Dynamic => self.to(kind),
            _ if is_allowed || is_spelt => self.parsed(kind),
            _ => Err(wrong(
                self.span,
                format!("expected {} here, found {}", kind.name(), self.kind.name()),
            )),
        }?
        .folded()
    }

    /// In a type that a [`RowFunction`] can read.
    pub(super) fn readable(self) -> Result<Self> {
        match self.kind {
            ColumnType::Decimal { .. } => self.to(&ColumnType::Real),
            ColumnType::Binary => self.to(&ColumnType::String),
            ColumnType::Null
            | ColumnType::List(_)
            | ColumnType::Struct(_)
            | ColumnType::Map(..) => self.to(&ColumnType::Dynamic),
            _ => Ok(self),
        }
    }
}

/// The type that holds all of `values`, of which there is at least one.
pub(super) fn common_kind(values: &[Scalar]) -> Result<ColumnType> {
    use ColumnType::{Datetime, Dynamic, Null, Real, Timespan};
    values.iter().try_fold(Null, |kind, value| {
        Ok(match (&kind, &value.kind) {
            (a, b) if a == b => kind,
            (Null, typed) | (typed, Null) => typed.clone(),
            (Datetime(a), Datetime(b)) => Datetime(*a.max(b)),
            (Timespan(a), Timespan(b)) => Timespan(*a.max(b)),
            (a, b) if a.is_dynamic() || b.is_dynamic() => Dynamic,
            (a, b) => a
                .widen(b)
                .or_else(|| {
                    (value.is_number() && Scalar { kind: a.clone(), ..value.clone() }.is_number())
                        .then_some(Real)
                })
                .ok_or_else(|| {
                    wrong(
                        value.span,
                        format!(
                            "expected {} here, like the other values, found {}",
                            a.name(),
                            b.name()
                        ),
                    )
                })?,
        })
    })
}

/// `values`, all in their common type.
pub(super) fn unified(values: Vec<Scalar>) -> Result<Vec<Scalar>> {
    let kind = common_kind(&values)?;
    values.into_iter().map(|value| value.to(&kind)).collect()
}
