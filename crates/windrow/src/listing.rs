//! Turning a list of items into rows.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, DurationMicrosecondArray, Float64Array, Int64Array, RecordBatch,
    StringArray, TimestampMicrosecondArray,
};

use crate::{Result, Timespan, Timestamp};

/// Builds a batch a column at a time, from one item for each row.
pub struct Listing<'a, T> {
    items: &'a [T],
    columns: Vec<(&'static str, ArrayRef, bool)>,
}

impl<'a, T> Listing<'a, T> {
    pub fn of(items: &'a [T]) -> Self {
        Self { items, columns: Vec::new() }
    }

    fn with(mut self, name: &'static str, column: impl arrow::array::Array + 'static) -> Self {
        self.columns.push((name, Arc::new(column), true));
        self
    }

    fn map<V, A: FromIterator<Option<V>>>(&self, value: impl Fn(&T) -> Option<V>) -> A {
        self.items.iter().map(value).collect()
    }

    #[must_use]
    pub fn text(self, name: &'static str, value: impl Fn(&T) -> Option<String>) -> Self {
        let column: StringArray = self.map(value);
        self.with(name, column)
    }

    #[must_use]
    pub fn long(self, name: &'static str, value: impl Fn(&T) -> Option<u64>) -> Self {
        let column: Int64Array = self.map(|item| Some(value(item)? as i64));
        self.with(name, column)
    }

    /// Rounded to `decimals` places.
    #[must_use]
    pub fn real(
        self,
        name: &'static str,
        decimals: i32,
        value: impl Fn(&T) -> Option<f64>,
    ) -> Self {
        let scale = 10_f64.powi(decimals);
        let column: Float64Array = self.map(|item| Some((value(item)? * scale).round() / scale));
        self.with(name, column)
    }

    #[must_use]
    pub fn span(self, name: &'static str, value: impl Fn(&T) -> Timespan) -> Self {
        let column: DurationMicrosecondArray =
            self.map(|item| Some((Timestamp::UNIX_EPOCH + value(item)).micros()));
        self.with(name, column)
    }

    #[must_use]
    pub fn flag(self, name: &'static str, value: impl Fn(&T) -> bool) -> Self {
        let column: BooleanArray = self.map(|item| Some(value(item)));
        self.with(name, column)
    }

    #[must_use]
    pub fn time(self, name: &'static str, value: impl Fn(&T) -> Option<Timestamp>) -> Self {
        let column: TimestampMicrosecondArray = self.map(|item| Some(value(item)?.micros()));
        self.with(name, column.with_timezone("UTC"))
    }

    pub fn finish(self) -> Result<RecordBatch> {
        Ok(RecordBatch::try_from_iter_with_nullable(self.columns)?)
    }
}
