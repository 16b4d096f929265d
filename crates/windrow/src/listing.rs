//! Turning a list of items into rows.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, DurationMicrosecondArray, Float64Array, Int64Array, RecordBatch,
    StringArray, TimestampMicrosecondArray,
};

use arrow::datatypes::{Field, Schema};
use uuid::Uuid;
use windrow_model::{Column, ColumnType, Notes};

use crate::{Result, Timespan, Timestamp};

/// Builds a batch a column at a time, from one item for each row.
pub struct Listing<'a, T> {
    items: &'a [T],
    columns: Vec<(Field, ArrayRef)>,
}

impl<'a, T> Listing<'a, T> {
    /// Starts a listing with a row for each of `items`.
    pub fn of(items: &'a [T]) -> Self {
        Self { items, columns: Vec::new() }
    }

    fn with(mut self, name: &'static str, column: impl arrow::array::Array + 'static) -> Self {
        self.columns.push((Field::new(name, column.data_type().clone(), true), Arc::new(column)));
        self
    }

    fn marked(mut self, name: &'static str, kind: ColumnType, texts: StringArray) -> Self {
        let column = Column::new(name, kind);
        self.columns.push((column.mark(column.field()), Arc::new(texts)));
        self
    }

    fn map<V, A: FromIterator<Option<V>>>(&self, value: impl Fn(&T) -> Option<V>) -> A {
        self.items.iter().map(value).collect()
    }

    /// Adds a string column.
    #[must_use]
    pub fn text(self, name: &'static str, value: impl Fn(&T) -> Option<String>) -> Self {
        let column: StringArray = self.map(value);
        self.with(name, column)
    }

    pub(crate) fn string(self, name: &'static str, value: impl Fn(&T) -> &str) -> Self {
        self.text(name, |item| Some(value(item).to_owned()))
    }

    /// The same in every row.
    pub(crate) fn fixed(self, name: &'static str, value: &str) -> Self {
        self.text(name, |_| Some(value.to_owned()))
    }

    pub(crate) fn notes(self, notes: impl Fn(&T) -> &Notes) -> Self {
        self.text("Folder", |item| notes(item).folder.clone())
            .text("DocString", |item| notes(item).docstring.clone())
    }

    pub(crate) fn guid(self, name: &'static str, value: impl Fn(&T) -> Option<Uuid>) -> Self {
        let texts = self.map(|item| Some(value(item)?.to_string()));
        self.marked(name, ColumnType::Guid, texts)
    }

    pub(crate) fn dynamic(
        self,
        name: &'static str,
        value: impl Fn(&T) -> Option<serde_json::Value>,
    ) -> Self {
        let texts = self.map(|item| Some(value(item)?.to_string()));
        self.marked(name, ColumnType::Dynamic, texts)
    }

    /// Adds a long column.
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

    /// Adds a timespan column.
    #[must_use]
    pub fn span(self, name: &'static str, value: impl Fn(&T) -> Option<Timespan>) -> Self {
        let column: DurationMicrosecondArray =
            self.map(|item| Some((Timestamp::UNIX_EPOCH + value(item)?).micros()));
        self.with(name, column)
    }

    /// Adds a bool column.
    #[must_use]
    pub fn flag(self, name: &'static str, value: impl Fn(&T) -> bool) -> Self {
        let column: BooleanArray = self.map(|item| Some(value(item)));
        self.with(name, column)
    }

    /// Adds a datetime column.
    #[must_use]
    pub fn time(self, name: &'static str, value: impl Fn(&T) -> Option<Timestamp>) -> Self {
        let column: TimestampMicrosecondArray = self.map(|item| Some(value(item)?.micros()));
        self.with(name, column.with_timezone("UTC"))
    }

    /// The columns so far.
    pub fn finish(self) -> Result<RecordBatch> {
        let (fields, arrays): (Vec<_>, Vec<_>) = self.columns.into_iter().unzip();
        Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?)
    }
}
