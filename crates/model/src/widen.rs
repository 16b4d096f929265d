//! The rule by which a table's schema grows without changing a stored value.

use std::collections::HashMap;

use crate::{ColumnStats, ColumnType, Schema, SchemaError, TimeUnit, Value};

/// Every integer up to this size is exactly a real.
pub const LARGEST_EXACT_INTEGER: u64 = 1 << 53;
/// Of a 256-bit decimal.
const MOST_DECIMAL_DIGITS: i16 = 76;

impl ColumnType {
    /// A type for the values of both. It may not hold all of them: see [`Self::holds`]. A datetime
    /// keeps this side's unit, because only the values can say whether it has to change.
    pub fn widen(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Long, Self::Real) | (Self::Real, Self::Long) => Some(Self::Real),
            (Self::Datetime(_), Self::Datetime(_)) => Some(self.clone()),
            (Self::Timespan(a), Self::Timespan(b)) => Some(Self::Timespan(*a.max(b))),
            _ => self
                .widen_always(other)
                .or((self.is_dynamic() && other.is_dynamic()).then_some(Self::Dynamic)),
        }
    }

    /// A type that holds the values of both, whatever they are.
    fn widen_always(&self, other: &Self) -> Option<Self> {
        Some(match (self, other) {
            (a, b) if a == b => a.clone(),
            (Self::Null, typed) | (typed, Self::Null) => typed.clone(),
            (Self::Int, wide @ (Self::Long | Self::Real))
            | (wide @ (Self::Long | Self::Real), Self::Int) => wide.clone(),
            (Self::String, Self::Guid) | (Self::Guid, Self::String) => Self::String,
            (Self::List(a), Self::List(b)) => Self::List(a.widen_always(b)?.into()),
            (Self::Map(key, a), Self::Map(other_key, b)) => {
                Self::Map(key.widen_always(other_key)?.into(), a.widen_always(b)?.into())
            }
            (Self::Struct(a), Self::Struct(b)) => {
                let mut fields = Schema { columns: a.clone() };
                fields.extend_by(&Schema { columns: b.clone() }, Self::widen_always).ok()?;
                Self::Struct(fields.columns)
            }
            _ => {
                let ((whole_a, scale_a), (whole_b, scale_b)) = (self.digits()?, other.digits()?);
                let scale = scale_a.max(scale_b);
                let precision = whole_a.max(whole_b) + i16::from(scale);
                let precision = (precision <= MOST_DECIMAL_DIGITS).then_some(precision as u8)?;
                Self::Decimal { precision, scale }
            }
        })
    }

    /// How many digits an exact number has before and after the point.
    fn digits(&self) -> Option<(i16, i8)> {
        match *self {
            Self::Int => Some((10, 0)),
            Self::Long => Some((19, 0)),
            Self::Decimal { precision, scale } => {
                Some((i16::from(precision) - i16::from(scale), scale))
            }
            _ => None,
        }
    }

    /// Whether bounds that were stored under this type can be compared with values of `wider`.
    pub fn has_bounds_for(&self, wider: &Self) -> bool {
        let scale = |kind: &Self| kind.digits().map(|(_, scale)| scale);
        scale(self) == scale(wider)
    }

    /// Whether this type, a widening of `stored`, keeps every value that `stats` covers.
    pub fn holds(&self, stored: &Self, stats: &ColumnStats) -> bool {
        let within = |limit: u64| match stats.bounds {
            Some((Value::Exact(min), Value::Exact(max))) => {
                min.abs().max(max.abs()) <= limit.into()
            }
            _ => true,
        };
        match (stored, self) {
            _ if stored == self => true,
            (Self::Long, Self::Real) => within(LARGEST_EXACT_INTEGER),
            (_, Self::Datetime(TimeUnit::Nanos) | Self::Timespan(TimeUnit::Nanos)) => {
                within(i64::MAX.unsigned_abs())
            }
            (_, Self::Datetime(TimeUnit::Micros)) => !stats.has_nanos,
            _ => true,
        }
    }
}

impl Schema {
    /// Adds the columns that only `incoming` has, and widens the types of the others.
    pub fn extend(&mut self, incoming: &Self) -> Result<(), SchemaError> {
        self.extend_by(incoming, ColumnType::widen)
    }

    fn extend_by(
        &mut self,
        incoming: &Self,
        widen: fn(&ColumnType, &ColumnType) -> Option<ColumnType>,
    ) -> Result<(), SchemaError> {
        let positions: HashMap<String, usize> =
            self.columns.iter().map(|column| column.name.clone()).zip(0..).collect();
        for column in &incoming.columns {
            let Some(&position) = positions.get(&column.name) else {
                self.columns.push(column.clone());
                continue;
            };
            let existing = &mut self.columns[position].kind;
            *existing = widen(existing, &column.kind).ok_or_else(|| SchemaError::TypeConflict {
                column: column.name.clone(),
                existing: existing.clone(),
                incoming: column.kind.clone(),
            })?;
        }
        Ok(())
    }
}
