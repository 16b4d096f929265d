//! One spelling of each value for all text formats: Arrow's JSON, with Kusto's for times and for
//! reals that JSON has no number for.

use std::io::Write;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Float64Type, Int64Type, TimeUnit};
use arrow::error::ArrowError;
use arrow::json::writer::{NullableEncoder, make_encoder};
use arrow::json::{Encoder, EncoderFactory, EncoderOptions};
use windrow::{Timespan, Timestamp};

static OPTIONS: LazyLock<EncoderOptions> = LazyLock::new(|| {
    EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(KustoValues))
});

/// The values of one column.
pub(super) struct Cells<'a> {
    array: &'a dyn Array,
    encoder: NullableEncoder<'a>,
    buffer: Vec<u8>,
}

impl<'a> Cells<'a> {
    pub(super) fn of(batch: &'a RecordBatch) -> Result<Vec<Self>, ArrowError> {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        columns
            .map(|(field, array)| {
                Ok(Self {
                    array,
                    encoder: make_encoder(field, array, &OPTIONS)?,
                    buffer: Vec::new(),
                })
            })
            .collect()
    }

    fn is_null(&self, row: usize) -> bool {
        self.encoder.is_null(row) || self.array.data_type().is_null()
    }

    pub(super) fn json(&mut self, row: usize) -> &[u8] {
        if self.is_null(row) {
            return b"null";
        }
        self.buffer.clear();
        self.encoder.encode(row, &mut self.buffer);
        &self.buffer
    }

    /// A string as it is, and any other value as its JSON without the quotes. `None` for a null.
    pub(super) fn text(&mut self, row: usize) -> Option<&str> {
        match self.array.data_type() {
            _ if self.is_null(row) => None,
            DataType::Utf8View => Some(self.array.as_string_view().value(row)),
            DataType::Utf8 => {
                self.array.as_any().downcast_ref::<StringArray>().map(|text| text.value(row))
            }
            DataType::LargeUtf8 => Some(self.array.as_string::<i64>().value(row)),
            _ => std::str::from_utf8(self.json(row)).ok().map(|json| json.trim_matches('"')),
        }
    }
}

#[derive(Debug)]
struct KustoValues;

struct Written<F>(F);

impl<F: FnMut(usize, &mut Vec<u8>) -> std::io::Result<()>> Encoder for Written<F> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        (self.0)(row, out).expect("writing to memory cannot fail");
    }
}

impl EncoderFactory for KustoValues {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = match array.data_type() {
            kind @ (DataType::Timestamp(unit, _) | DataType::Duration(unit)) => {
                let ticks: Int64Array =
                    cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
                let scale: i128 = match unit {
                    TimeUnit::Second => 1_000_000_000,
                    TimeUnit::Millisecond => 1_000_000,
                    TimeUnit::Microsecond => 1_000,
                    TimeUnit::Nanosecond => 1,
                };
                Box::new(Written(move |row, out: &mut Vec<u8>| {
                    match (i128::from(ticks.value(row)) * scale, kind) {
                        (nanos, DataType::Duration(_)) => write!(out, "\"{}\"", Timespan(nanos)),
                        (nanos, _) => write!(out, "\"{}\"", Timestamp(nanos)),
                    }
                }))
            }
            DataType::Float64 => {
                let reals = array.as_primitive::<Float64Type>();
                Box::new(Written(move |row, out: &mut Vec<u8>| match reals.value(row) {
                    real if real.is_nan() => out.write_all(b"\"NaN\""),
                    f64::INFINITY => out.write_all(b"\"Infinity\""),
                    f64::NEG_INFINITY => out.write_all(b"\"-Infinity\""),
                    real => Ok(serde_json::to_writer(out, &real)?),
                }))
            }
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}
