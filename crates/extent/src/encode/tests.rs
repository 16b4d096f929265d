//! The fast encoders and the library's writer must store the same values and statistics.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, Float64Array, Int32Array, Int64Array, StringArray, TimestampNanosecondArray,
};
use arrow::compute::{cast, concat};
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use windrow_model::{Column, ColumnStats, ColumnType, Schema, TimeUnit, Value};

use super::{Encoded, Target, library};
use crate::layout::column::{Block, DecodedColumn, Row};
use crate::stats::{lower_bound, upper_bound};
use crate::write::FileFormat;

fn read_back(target: &Target, encoded: Encoded) -> (ArrayRef, ColumnStats) {
    let leaf = vec![target.leaves[0].self_type_ptr()];
    let root = Type::group_type_builder("schema").with_fields(leaf).build().unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), root.into(), Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    for chunk in encoded.chunks {
        group.append_column(&chunk.bytes, chunk.close).unwrap();
    }
    group.close().unwrap();
    let builder = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(file.into_inner().unwrap()));
    let batches: Vec<_> = builder.unwrap().build().unwrap().map(Result::unwrap).collect();
    let arrays: Vec<&dyn Array> = batches.iter().map(|batch| batch.column(0).as_ref()).collect();
    (concat(&arrays).unwrap(), ColumnStats { original_size: 0, ..encoded.stats })
}

/// `fast` holds the values of `plain`, perhaps in another form.
fn check(kind: ColumnType, plain: ArrayRef, fast: &ArrayRef) {
    let schema = Arc::new(Schema { columns: vec![Column::new("c", kind.clone())] });
    let format = FileFormat::new(&schema, &[]).unwrap();
    let target = &format.targets[0];
    let rows: Vec<Row> = (0..plain.len()).map(|row| Row::new(row / 1000, row % 1000)).collect();
    let blocks = |array: &ArrayRef| -> Vec<ArrayRef> {
        (0..array.len())
            .step_by(1000)
            .map(|start| array.slice(start, 1000.min(array.len() - start)))
            .collect()
    };
    let decoded = DecodedColumn::new(
        blocks(fast).iter().map(|array| Block::new(&kind, array, None).unwrap()),
    );
    let ours = read_back(target, super::column(target, &decoded, &rows).unwrap());
    let mut theirs = read_back(target, library::encode(target, &blocks(&plain), &rows).unwrap());
    if let Some((Value::Text(min), Value::Text(max))) = &mut theirs.1.bounds {
        (*min, *max) = (lower_bound(min).to_owned(), upper_bound(max));
    }
    assert_eq!(&ours.0, &plain);
    assert_eq!(ours, theirs);
}

/// Stretches of nulls, repeats and noise, long enough to cross pages, of every bit width.
fn numbers() -> impl Strategy<Value = Vec<Option<i64>>> {
    let stretch = (any::<i64>(), 0..=64_u32, 0..=8_u64, prop_oneof![1..40_u64, 1..6000_u64]);
    let narrowest = prop_oneof![Just(64), 0..20_u32];
    (vec(stretch, 1..5), narrowest).prop_map(|(stretches, most_bits)| {
        let values = stretches.into_iter().flat_map(|(seed, bits, null_eighths, length)| {
            (0..length).map(move |index| {
                let noise = xxhash_rust::xxh64::xxh64(&index.to_le_bytes(), seed as u64);
                let value = noise.checked_shr(64 - bits.min(most_bits)).unwrap_or(0);
                (null_eighths < 4 || noise % 8 >= null_eighths).then_some(value as i64)
            })
        });
        values.collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn integers_and_times_agree(values in numbers()) {
        let ints: Int32Array = values.iter().map(|value| value.map(|value| value as i32)).collect();
        let times = TimestampNanosecondArray::from(values.clone()).with_timezone("UTC");
        for (kind, array) in [
            (ColumnType::Int, Arc::new(ints) as ArrayRef),
            (ColumnType::Long, Arc::new(Int64Array::from(values))),
            (ColumnType::Datetime(TimeUnit::Nanos), Arc::new(times)),
        ] {
            check(kind, array.clone(), &array);
        }
    }

    #[test]
    fn reals_agree(values in numbers()) {
        let special = [0.0, -0.0, 1.5, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -f64::NAN];
        let real = |bits: i64| special.get(bits as usize).copied().unwrap_or(f64::from_bits(bits as u64));
        let array: ArrayRef = Arc::new(values.iter().map(|value| value.map(real)).collect::<Float64Array>());
        check(ColumnType::Real, array.clone(), &array);
    }

    #[test]
    fn text_agrees_whether_or_not_it_arrives_coded(values in numbers(), padding in 0..400_usize) {
        let text = |n: i64| if n == 0 { String::new() } else { format!("{}{n:x}", "é".repeat(padding * (n as usize % 2))) };
        let plain: ArrayRef = Arc::new(values.iter().map(|value| value.map(text)).collect::<StringArray>());
        let coded = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
        check(ColumnType::String, plain.clone(), &plain);
        check(ColumnType::String, plain.clone(), &cast(&plain, &coded).unwrap());
    }
}
