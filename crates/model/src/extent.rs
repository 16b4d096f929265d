//! What the catalog knows about an extent.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fmt;
use std::iter::Sum;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Column, Partition, RangeValue, Schema, TimeNeeds, TimeRange, Timestamp};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ExtentId(pub Uuid);

impl fmt::Display for ExtentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names the load that a row came from. It survives every rewrite, and the catalog maps it to the
/// load's commit and time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct OriginId(pub i64);

/// A position in the database's one order of changes.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Commit(pub i64);

impl Commit {
    /// A cursor is a commit's number, and an empty one stands before all.
    pub fn of_cursor(cursor: &str, newest: Self) -> Result<Self, String> {
        let commit = if cursor.is_empty() { Some(0) } else { cursor.parse().ok() };
        commit.filter(|commit| (0..=newest.0).contains(commit)).map(Self).ok_or_else(|| {
            format!("{cursor:.40?} is not a cursor of this database, whose newest is {}; an empty one starts from the first load", newest.0)
        })
    }
}

/// A bound, or a constant to compare bounds with. Values of different variants do not compare.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Value {
    /// An integer, a bool as 0 or 1, a decimal's unscaled digits, or a time in nanoseconds.
    Exact(i128),
    Real(f64),
    Text(String),
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Exact(a), Self::Exact(b)) => a.partial_cmp(b),
            (Self::Real(a), Self::Real(b)) => a.partial_cmp(b),
            (Self::Text(a), Self::Text(b)) => a.partial_cmp(b),
            _ => None,
        }
    }
}

/// Facts about one column of an extent, computed from its values.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ColumnStats {
    pub nulls: u64,
    /// No value but NaN is outside these. They need not be values themselves: long text is
    /// shortened outwards. `None` if there are no such values, or the type has no order.
    pub bounds: Option<(Value, Value)>,
    pub has_nan: bool,
    /// Some time has digits below a microsecond.
    pub has_nanos: bool,
    /// Bytes of the values before encoding.
    pub original_size: u64,
}

impl ColumnStats {
    /// The facts about the rows of both.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        let bounds = match (self.bounds, other.bounds) {
            (Some(a), Some(b)) => {
                Some((if b.0 < a.0 { b.0 } else { a.0 }, if b.1 > a.1 { b.1 } else { a.1 }))
            }
            (a, b) => a.or(b),
        };
        Self {
            nulls: self.nulls + other.nulls,
            bounds,
            has_nan: self.has_nan || other.has_nan,
            has_nanos: self.has_nanos || other.has_nanos,
            original_size: self.original_size + other.original_size,
        }
    }

    /// The bounds of a datetime column.
    pub fn time_range(&self) -> Option<TimeRange> {
        match self.bounds {
            Some((Value::Exact(min), Value::Exact(max))) => {
                Some(TimeRange { min: Timestamp(min), max: Timestamp(max) })
            }
            _ => None,
        }
    }

    /// What a datetime column's values ask of its unit.
    pub fn time_needs(&self) -> TimeNeeds {
        let overflows = |time: Timestamp| i64::try_from(time.0).is_err();
        let range = self.time_range().is_some_and(|r| overflows(r.min) || overflows(r.max));
        TimeNeeds { precision: self.has_nanos, range }
    }
}

/// XXH3 of each fixed block of a file, from its first byte to its last.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksums {
    pub block_size: u32,
    pub blocks: Vec<u64>,
}

/// What an extent inherits from the loads that its rows came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    /// Kusto's `MinCreatedOn` and `MaxCreatedOn`, by which an extent ages.
    pub created: TimeRange,
    /// When the rows were loaded, which `OverrideCreationTime` does not change.
    pub loaded: TimeRange,
    pub first_commit: Commit,
    pub last_commit: Commit,
    pub tags: BTreeSet<String>,
}

impl Lineage {
    /// For rows being loaded. The catalog fills in the commit.
    pub fn new(now: Timestamp) -> Self {
        Self {
            created: TimeRange::at(now),
            loaded: TimeRange::at(now),
            first_commit: Commit::default(),
            last_commit: Commit::default(),
            tags: BTreeSet::new(),
        }
    }

    /// For extents made from the rows of `sources`, of which there must be at least one.
    pub fn of(sources: &[Arc<ExtentMeta>]) -> Self {
        let mut all = sources[0].lineage.clone();
        for Lineage { created, loaded, first_commit, last_commit, tags } in
            sources.iter().map(|source| &source.lineage)
        {
            all.created = all.created.union(*created);
            all.loaded = all.loaded.union(*loaded);
            all.first_commit = all.first_commit.min(*first_commit);
            all.last_commit = all.last_commit.max(*last_commit);
            all.tags.extend(tags.iter().cloned());
        }
        all
    }
}

/// The values of the sort columns in the first row and in the last. They compare as the rows are sorted.
pub type KeyRange = [Vec<Option<Value>>; 2];

/// One immutable Parquet file of a table.
#[derive(Debug, Clone, PartialEq)]
pub struct ExtentMeta {
    pub id: ExtentId,
    /// Relative to the database folder, with forward slashes.
    pub path: String,
    pub rows: u64,
    /// Bytes of the file.
    pub size: u64,
    pub lineage: Lineage,
    /// The columns as this file stores them, which may be fewer or narrower than the table's.
    pub schema: Arc<Schema>,
    /// One entry for each column of `schema`.
    pub columns: Vec<ColumnStats>,
    /// `None` unless the extent is homogeneous.
    pub partition: Option<Partition>,
    /// Each run ascends by these columns, nulls first.
    pub sort_columns: Vec<String>,
    /// The number of rows in each sorted run, in file order. A run is one row group.
    pub runs: Vec<u64>,
    /// Known for a homogeneous extent of one run, unless a value is long.
    pub key_range: Option<KeyRange>,
    pub checksums: Checksums,
}

impl ExtentMeta {
    /// `None` for a column that the table gained later, in which all of these rows are null.
    pub fn stats(&self, column: &str) -> Option<&ColumnStats> {
        self.schema.position(column).map(|position| &self.columns[position])
    }

    /// Whether the bounds of `column`, in the catalog and in the file, are in the terms of its type in
    /// `table`, which may have widened since.
    pub fn has_bounds_for(&self, table: &Schema, column: &str) -> bool {
        let [stored, now] =
            [&*self.schema, table].map(|of| Some(&of.columns[of.position(column)?].kind));
        stored.zip(now).is_none_or(|(stored, now)| stored.has_bounds_for(now))
    }

    /// Whether `column`'s type keeps every value that the extent has in it, and its partition.
    pub fn fits(&self, column: &Column) -> bool {
        let key = self.partition.as_ref().and_then(|partition| partition.definition.hash.as_ref());
        let keeps_hash =
            column.kind.is_hashable() || key.is_none_or(|key| key.column != column.name);
        keeps_hash
            && self.schema.position(&column.name).is_none_or(|position| {
                column.kind.holds(&self.schema.columns[position].kind, &self.columns[position])
            })
    }

    pub fn original_size(&self) -> u64 {
        self.columns.iter().map(|column| column.original_size).sum()
    }

    pub fn range_value(&self) -> Option<RangeValue> {
        self.partition.as_ref()?.value.range
    }

    /// Applies `OverrideCreationTime`: the extent ages by its range key, or by load time if it
    /// holds outliers.
    pub fn override_creation_time(&mut self) {
        let key = self.partition.as_ref().and_then(|p| p.definition.range.as_ref());
        let times = key.and_then(|key| self.stats(&key.column)?.time_range());
        self.lineage.created = match (self.range_value(), times) {
            // The catalog keeps microseconds, and rounding outwards lets no row expire early.
            (Some(RangeValue::Start(_)), Some(TimeRange { min, max })) => TimeRange {
                min: Timestamp::from_micros(min.micros()),
                max: Timestamp::from_micros(Timestamp(max.0 + 999).micros()),
            },
            _ => self.lineage.loaded,
        };
    }

    pub fn totals(&self) -> Totals {
        Totals { extents: 1, rows: self.rows, bytes: self.size }
    }
}

/// The size of a set of extents.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Totals {
    /// How many there are.
    pub extents: u64,
    /// Their rows.
    pub rows: u64,
    /// The bytes of their files.
    pub bytes: u64,
}

impl Totals {
    /// The sum over `extents`.
    pub fn of(extents: &[impl std::borrow::Borrow<ExtentMeta>]) -> Self {
        extents.iter().map(|extent| extent.borrow().totals()).sum()
    }
}

impl Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            extents: a.extents + b.extents,
            rows: a.rows + b.rows,
            bytes: a.bytes + b.bytes,
        })
    }
}
