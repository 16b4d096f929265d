//! Converting some columns of a typed file by way of their text, so that the rules, the messages and
//! the rejects are those of text files.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray};
use arrow::compute::cast;
use arrow::datatypes::Field;
use bumpalo::Bump;
use windrow_extent::map_limited;
use windrow_model::json::{self, Cells};
use windrow_model::{Column, ColumnType, TimeUnit, Timestamp};

use super::{Times, Typed};
use crate::Result;
use crate::convert::{Cell, Context, Converted, Form, Gatherer, Records};
use crate::error::{Place, Position};
use crate::input::Input;

/// Rows of a file, known by their numbers in the batch.
struct Batch<'a> {
    input: &'a Input,
    first_row: usize,
    /// Each column as it is, or as its text if it is of times.
    columns: RecordBatch,
}

impl Records for Batch<'_> {
    fn place(&self, record: &Range<usize>) -> Place {
        self.input.place().at(Position::Row((self.first_row + record.start + 1) as u64))
    }

    fn text(&self, record: &Range<usize>) -> String {
        let row = json::encode(&StructArray::from(self.columns.slice(record.start, 1)));
        row.map_or_else(|error| error.to_string(), |row| row.value(0).to_owned())
    }
}

/// Stages all rows of `typed`, with the columns in `converted` read under their plans.
pub(crate) fn restage(
    input: &Input,
    typed: &Typed,
    converted: &[String],
    context: &Context,
) -> Result<Vec<Converted>> {
    let (times, columns) = (Times::open(typed, input)?, &typed.columns);
    let (mut pieces, mut first_row) = (Vec::new(), 0);
    for (group, rows) in times.micros.groups().into_iter().enumerate() {
        let sizes =
            columns.schema.columns.iter().map(|column| times.micros.decoded_size(group, column));
        let bytes = sizes.sum::<std::result::Result<u64, _>>()? as usize;
        let step = (context.piece_bytes() / bytes.div_ceil(rows.max(1)).max(64)).max(1);
        pieces.extend(
            (0..rows)
                .step_by(step)
                .map(|start| (group, start..rows.min(start + step), first_row + start)),
        );
        first_row += rows;
    }
    map_limited(pieces, u64::MAX, |(group, rows, first_row)| {
        // The unit of the table's column is not known yet, so precise times are converted too.
        let is_converted =
            |name: &String| converted.contains(name) || columns.precise.contains(name);
        let read = |column: &Column| -> Result<(Field, ArrayRef)> {
            if column.kind.is_datetime() && is_converted(&column.name) {
                let mut texts = arrow::array::StringBuilder::new();
                let zone_length = usize::from(columns.local.contains(&column.name));
                times.read(group, &column.name, rows.clone(), |time| {
                    let text = time.map(|nanos| Timestamp(nanos).to_string());
                    texts
                        .append_option(text.as_ref().map(|text| &text[..text.len() - zone_length]));
                })?;
                return Ok((
                    Column::new(&column.name, ColumnType::String).field(),
                    Arc::new(texts.finish()),
                ));
            }
            let arrays: Vec<_> = times
                .micros
                .read_rows(group, column, rows.clone(), rows.len())?
                .collect::<std::result::Result<_, _>>()?;
            Ok((column.field(), cast(&arrays[0], &column.kind.arrow())?))
        };
        let (fields, arrays): (Vec<_>, Vec<_>) =
            columns.schema.columns.iter().map(read).collect::<Result<_>>()?;
        let batch = RecordBatch::try_new(Arc::new(arrow::datatypes::Schema::new(fields)), arrays)?;
        let batch = Batch { input, first_row, columns: batch };
        Converted::settled(|| convert(&batch, &is_converted, context))
    })
}

fn convert(
    batch: &Batch,
    is_converted: &dyn Fn(&String) -> bool,
    context: &Context,
) -> Result<Converted> {
    let texts = Bump::new();
    let mut rows = Gatherer::new(context, batch, context.style(b','));
    let (mut sources, mut unconverted) = (Vec::new(), Vec::new());
    for (field, array) in batch.columns.schema_ref().fields().iter().zip(batch.columns.columns()) {
        let form = match ColumnType::of_arrow(field.data_type())
            .unwrap_or(ColumnType::Datetime(TimeUnit::Micros))
        {
            _ if !is_converted(field.name()) => {
                unconverted.push((field.name().as_str().into(), array.clone()));
                continue;
            }
            // Like a field of delimited text, it is JSON if it is valid, and otherwise a string.
            _ if json::is_marked(field) => Form::Quoted,
            kind if kind.is_nested() => Form::Nested,
            _ if field.data_type().is_numeric()
                || field.data_type() == &ColumnType::Bool.arrow() =>
            {
                Form::Bare
            }
            _ => Form::String,
        };
        sources.push((rows.column(field.name(), &(0..0))?, Cells::new(field, array)?, form));
    }
    for row in 0..batch.columns.num_rows() {
        for (column, cells, form) in &mut sources {
            rows.set(
                *column,
                cells
                    .text(row)
                    .map_or_else(Cell::default, |text| Cell::new(texts.alloc_str(text), *form)),
            );
        }
        rows.end_row(row..row + 1)?;
    }
    rows.finish(unconverted)
}
