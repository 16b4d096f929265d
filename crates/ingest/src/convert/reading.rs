//! The ways in which a column's text can be read, ordered by what they accept.

use windrow_model::{ColumnType, DateOrder, TimeUnit};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reading {
    Null,
    /// Only words such as `NA` so far. They are nulls among typed values, and otherwise text.
    Missing,
    /// Only those and `NaN` or `Infinity` so far.
    NonFinite,
    /// Fields of delimited text that are JSON strings or scalars. They are text unless an object or an
    /// array is among them.
    Scalars,
    Bool,
    Int,
    Long,
    /// The question is whether a mark that is unusual for the file is a decimal one.
    Real(Question<()>),
    /// Numbers of which some fit no numeric type, kept as their text.
    Digits,
    Datetime(Question<DateOrder>),
    Timespan,
    Decimal {
        precision: u8,
        scale: i8,
    },
    Guid,
    Binary,
    /// Fields of delimited text that are all JSON.
    Json,
    Text,
    Dynamic,
}

/// Something about a column's spelling that one value may raise and another answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Question<A> {
    Unasked,
    Open,
    Answered(A),
}

impl<A: PartialEq + Copy> Question<A> {
    /// `None` if the answers differ.
    fn join(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::Answered(a), Self::Answered(b)) => (a == b).then_some(self),
            (Self::Answered(_), _) | (_, Self::Unasked) => Some(self),
            _ => Some(other),
        }
    }
}

impl Reading {
    pub(crate) fn of(kind: &ColumnType) -> Self {
        match *kind {
            ColumnType::Null => Self::Null,
            ColumnType::Bool => Self::Bool,
            ColumnType::Int => Self::Int,
            ColumnType::Long => Self::Long,
            ColumnType::Real => Self::Real(Question::Unasked),
            ColumnType::Decimal { precision, scale } => Self::Decimal { precision, scale },
            ColumnType::String => Self::Text,
            ColumnType::Guid => Self::Guid,
            ColumnType::Binary => Self::Binary,
            ColumnType::Datetime(_) => Self::Datetime(Question::Unasked),
            ColumnType::Timespan(_) => Self::Timespan,
            _ => Self::Dynamic,
        }
    }

    /// Times are in microseconds here; their values may ask for more.
    pub(crate) fn kind(self) -> ColumnType {
        match self {
            Self::Null => ColumnType::Null,
            Self::Bool => ColumnType::Bool,
            Self::Int => ColumnType::Int,
            Self::Long => ColumnType::Long,
            Self::Real(_) => ColumnType::Real,
            Self::Datetime(_) => ColumnType::Datetime(TimeUnit::Micros),
            Self::Timespan => ColumnType::Timespan(TimeUnit::Micros),
            Self::Decimal { precision, scale } => ColumnType::Decimal { precision, scale },
            Self::Guid => ColumnType::Guid,
            Self::Binary => ColumnType::Binary,
            Self::Missing | Self::NonFinite | Self::Scalars | Self::Digits | Self::Text => {
                ColumnType::String
            }
            Self::Json | Self::Dynamic => ColumnType::Dynamic,
        }
    }

    /// Whether it stands only until a value decides, and is text if none does.
    pub(crate) fn is_provisional(self) -> bool {
        matches!(self, Self::Missing | Self::NonFinite | Self::Scalars)
    }

    /// Whether some value decided how others are read.
    pub(crate) fn is_answered(self) -> bool {
        matches!(self, Self::Real(Question::Answered(())) | Self::Datetime(Question::Answered(_)))
    }

    fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Long | Self::Real(_) | Self::Digits)
    }

    /// Whether users would miss the type if the column became text.
    pub(crate) fn is_typed(self) -> bool {
        matches!(self, Self::Bool | Self::Long | Self::Real(_) | Self::Datetime(_) | Self::Timespan)
    }

    /// The narrowest reading that accepts what either does. JSON tells 1 from "1", so `from_json` a
    /// mixture is dynamic and not text.
    pub(super) fn join(self, other: Self, from_json: bool) -> Self {
        let is_bare = |reading: Self| reading.is_number() || reading == Self::Bool;
        let is_dynamic = [self, other].contains(&Self::Dynamic)
            || from_json && (is_bare(self) || is_bare(other));
        let mixed = if is_dynamic { Self::Dynamic } else { Self::Text };
        let one_way = |low: Self, high: Self| match (low, high) {
            _ if low == high => Some(high),
            (Self::Null, _) => Some(high),
            (Self::Missing, _) => Some(high).filter(|high| *high != Self::Null),
            (Self::NonFinite, Self::Int | Self::Long) => Some(Self::Real(Question::Unasked)),
            (Self::NonFinite | Self::Int | Self::Long, Self::Real(_) | Self::Digits)
            | (Self::Int, Self::Long)
            | (Self::Real(_), Self::Digits) => Some(high),
            (Self::Bool | Self::Long | Self::Real(_), Self::Scalars | Self::Json)
            | (Self::Scalars, Self::Json) => Some(high),
            (Self::Real(a), Self::Real(b)) => a.join(b).map(Self::Real),
            (Self::Datetime(a), Self::Datetime(b)) => a.join(b).map(Self::Datetime),
            _ => None,
        };
        one_way(self, other).or(one_way(other, self)).unwrap_or(mixed)
    }

    /// Whether values that were read this way are what `wider` would have given.
    pub(super) fn carries_over_to(self, wider: Self) -> bool {
        match (self, wider) {
            (Self::Null, _)
            | (Self::Int, Self::Long)
            | (Self::Real(_), Self::Real(_))
            | (Self::Datetime(Question::Unasked), Self::Datetime(_)) => true,
            (Self::Missing, _) => !matches!(wider, Self::Text | Self::Dynamic),
            _ => self == wider,
        }
    }
}
