//! One spelling of each value as JSON: Arrow's, with Kusto's for times and for reals that JSON has
//! no number for. Output, `dynamic` values and rejected rows all use it.

mod text;

use std::collections::HashMap;
use std::io::Write;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, AsArray, Int64Array, MapArray, StringArray, StringBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Int64Type, TimeUnit};
use arrow::error::ArrowError;
use arrow::json::writer::{NullableEncoder, make_encoder};
use arrow::json::{Encoder, EncoderFactory, EncoderOptions};
pub use text::{MOST_DEPTH, compact, entries, is_valid, items, member, string};

use crate::{Timespan, Timestamp};

static OPTIONS: LazyLock<EncoderOptions> = LazyLock::new(|| {
    EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(KustoValues))
});

const EXTENSION_NAME: &str = "arrow.json";

/// The field metadata that marks text as JSON: Arrow's canonical extension type.
pub fn marker() -> HashMap<String, String> {
    let pairs = [("ARROW:extension:name", EXTENSION_NAME), ("ARROW:extension:metadata", "")];
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
}

pub fn is_marked(field: &Field) -> bool {
    field.extension_type_name() == Some(EXTENSION_NAME) && field.data_type().is_string()
}

/// The values of one column.
pub struct Cells<'a> {
    array: &'a dyn Array,
    encoder: NullableEncoder<'a>,
    buffer: Vec<u8>,
}

impl<'a> Cells<'a> {
    pub fn new(field: &'a FieldRef, array: &'a dyn Array) -> Result<Self, ArrowError> {
        Ok(Self { array, encoder: make_encoder(field, array, &OPTIONS)?, buffer: Vec::new() })
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.encoder.is_null(row) || self.array.data_type().is_null()
    }

    pub fn json(&mut self, row: usize) -> &str {
        if self.is_null(row) {
            return "null";
        }
        self.buffer.clear();
        self.encoder.encode(row, &mut self.buffer);
        str::from_utf8(&self.buffer).expect("JSON is UTF-8")
    }

    /// Stored text as it is, and any other value as its JSON without the quotes. `None` for a null.
    pub fn text(&mut self, row: usize) -> Option<&str> {
        if self.is_null(row) {
            return None;
        }
        text_at(self.array, row).or_else(|| Some(self.json(row).trim_matches('"')))
    }
}

fn text_at(array: &dyn Array, row: usize) -> Option<&str> {
    match array.data_type() {
        DataType::Utf8View => Some(array.as_string_view().value(row)),
        DataType::Utf8 => Some(array.as_string::<i32>().value(row)),
        DataType::LargeUtf8 => Some(array.as_string::<i64>().value(row)),
        _ => None,
    }
}

/// Each value of `array` as JSON text. A null stays null.
pub fn encode(array: &dyn Array) -> Result<StringArray, ArrowError> {
    let field = Arc::new(Field::new("", array.data_type().clone(), true));
    let (mut cells, mut texts) = (Cells::new(&field, array)?, StringBuilder::new());
    for row in 0..array.len() {
        texts.append_option((!cells.is_null(row)).then(|| cells.json(row)));
    }
    Ok(texts.finish())
}

/// A real, as a string if JSON has no number for it.
pub fn real(real: f64) -> String {
    match real {
        real if real.is_nan() => "\"NaN\"".to_owned(),
        f64::INFINITY => "\"Infinity\"".to_owned(),
        f64::NEG_INFINITY => "\"-Infinity\"".to_owned(),
        real => serde_json::Value::from(real).to_string(),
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
        field: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = match array.data_type() {
            _ if is_marked(field) => Box::new(Written(|row, out: &mut Vec<u8>| {
                out.write_all(text_at(array, row).unwrap_or("null").as_bytes())
            })),
            kind @ (DataType::Timestamp(unit, _) | DataType::Duration(unit)) => {
                let ticks: Int64Array =
                    cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
                let scale = nanos_in(*unit);
                Box::new(Written(move |row, out: &mut Vec<u8>| {
                    match (i128::from(ticks.value(row)) * scale, kind) {
                        (nanos, DataType::Duration(_)) => write!(out, "\"{}\"", Timespan(nanos)),
                        (nanos, _) => write!(out, "\"{}\"", Timestamp(nanos)),
                    }
                }))
            }
            DataType::Float64 => {
                let reals = array.as_primitive::<Float64Type>();
                Box::new(Written(|row, out: &mut Vec<u8>| {
                    out.write_all(real(reals.value(row)).as_bytes())
                }))
            }
            DataType::Map(..) => map_encoder(array.as_map())?,
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

/// Arrow's own encoder takes only maps whose keys are strings.
fn map_encoder(map: &MapArray) -> Result<Box<dyn Encoder + '_>, ArrowError> {
    let fields = map.entries().fields();
    let mut keys = Cells::new(&fields[0], map.keys())?;
    let mut values = Cells::new(&fields[1], map.values())?;
    Ok(Box::new(Written(move |row: usize, out: &mut Vec<u8>| {
        let entries = map.value_offsets()[row] as usize..map.value_offsets()[row + 1] as usize;
        out.push(b'{');
        for entry in entries.clone() {
            out.extend((entry > entries.start).then_some(b','));
            serde_json::to_writer(&mut *out, keys.text(entry).unwrap_or_default())?;
            write!(out, ":{}", values.json(entry))?;
        }
        out.write_all(b"}")
    })))
}

/// The nanoseconds in one tick of an Arrow unit.
pub const fn nanos_in(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}
