//! Finding each row's partition, and splitting a block of rows by it.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int32Type, TimeUnit};
use hashbrown::HashMap;
use windrow_model::{
    Column, HashKey, KeyDefinition, PartitionValue, RangeKey, RangeValue, Timestamp,
};

use super::column::{Block, numbers, reordered};
use super::order::stable_order;
use crate::Result;

/// How to reorder a block so that each partition's rows are adjacent, and still in arrival order.
#[derive(Default)]
pub(super) struct Split {
    /// `None` if they are already.
    order: Option<Vec<u16>>,
    /// Each partition's rows after that.
    pub(super) parts: Vec<(PartitionValue, Range<u32>)>,
}

impl Split {
    pub(super) fn whole(value: PartitionValue, rows: usize) -> Self {
        Self { order: None, parts: vec![(value, 0..rows as u32)] }
    }

    pub(super) fn apply(&self, column: &Column, array: &ArrayRef) -> Result<Block> {
        Block::new(&column.kind, array, self.order.as_deref())
    }
}

pub(super) struct Assigner<'a> {
    definition: &'a KeyDefinition,
    /// The dictionary last seen, and the partition of each of its entries.
    hashed: Option<(ArrayRef, Vec<u32>)>,
}

impl<'a> Assigner<'a> {
    pub(super) fn new(definition: &'a KeyDefinition) -> Self {
        Self { definition, hashed: None }
    }

    /// Splits a block by its values of the hash key and of the range key.
    pub(super) fn split(&mut self, keys: Option<&ArrayRef>, times: Option<&ArrayRef>) -> Split {
        let KeyDefinition { hash, range } = self.definition;
        let rows = keys.or(times).map_or(0, |array| array.len());
        let mut buckets: Vec<u32> = match hash.as_ref().zip(keys) {
            Some((key, array)) => self.hash(key, array),
            None => vec![0; rows],
        };
        let count = hash.as_ref().map_or(1, |key| key.count);
        let ranges = range
            .as_ref()
            .zip(times)
            .map(|(key, array)| add_ranges(key, array, count, &mut buckets));

        let order = stable_order(&buckets);
        let order: Option<Vec<u16>> =
            order.map(|order| order.iter().map(|&row| row as u16).collect());
        let mut end = 0;
        let sorted = reordered(&buckets.into(), order.as_deref());
        let parts = sorted.chunk_by(|a, b| a == b).map(|part| {
            let value = PartitionValue {
                hash: hash.is_some().then_some(part[0] % count),
                range: ranges.as_ref().map(|ranges| ranges[(part[0] / count) as usize]),
            };
            end += part.len() as u32;
            (value, end - part.len() as u32..end)
        });
        Split { order, parts: parts.collect() }
    }

    fn hash(&mut self, key: &HashKey, array: &ArrayRef) -> Vec<u32> {
        let mut partitions = match array.as_dictionary_opt::<Int32Type>() {
            Some(coded) => {
                let entries = coded.values();
                let known = self
                    .hashed
                    .take()
                    .filter(|(seen, _)| seen.to_data().ptr_eq(&entries.to_data()));
                let (_, by_entry) = self
                    .hashed
                    .insert(known.unwrap_or_else(|| (entries.clone(), hash_each(key, entries))));
                // The code of a null row may be anything.
                let codes = coded.keys().values().iter();
                codes.map(|&code| by_entry.get(code as usize).copied().unwrap_or(0)).collect()
            }
            None => hash_each(key, array),
        };
        if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            let of_null = key.of_null();
            (!nulls.inner()).set_indices().for_each(|row| partitions[row] = of_null);
        }
        partitions
    }
}

fn hash_each(key: &HashKey, array: &ArrayRef) -> Vec<u32> {
    match array.data_type() {
        DataType::Int32 => {
            numbers::<i32>(array).iter().map(|&n| key.of_integer(n.into())).collect()
        }
        DataType::Int64 => numbers::<i64>(array).iter().map(|&n| key.of_integer(n)).collect(),
        DataType::Utf8View => {
            array.as_string_view().bytes_iter().map(|text| key.of_text(text)).collect()
        }
        _ => {
            let text = array.as_string::<i32>();
            (0..text.len()).map(|row| key.of_text(text.value(row).as_bytes())).collect()
        }
    }
}

/// Numbers the ranges that `times` fall in, and adds `stride` times its number to each row's bucket.
fn add_ranges(
    key: &RangeKey,
    times: &ArrayRef,
    stride: u32,
    buckets: &mut [u32],
) -> Vec<RangeValue> {
    let is_nanos = matches!(times.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _));
    let mut ranges = Vec::new();
    let mut numbered: HashMap<RangeValue, u32> = HashMap::new();
    // Neighbours nearly always share a range, which spares the division.
    let (mut recent, mut recent_number) = (0..0, 0);
    let nulls = times.nulls();
    for (row, (&ticks, bucket)) in numbers::<i64>(times).iter().zip(buckets).enumerate() {
        let micros = if is_nanos { ticks.div_euclid(1_000) } else { ticks };
        let micros = nulls.is_none_or(|nulls| nulls.is_valid(row)).then_some(micros);
        if !micros.is_some_and(|micros| recent.contains(&micros)) {
            let value = key.of(micros.map(Timestamp::from_micros));
            recent = match value {
                RangeValue::Start(start) => {
                    start.micros().max(key.window_start)
                        ..(start + key.span()).micros().min(key.window_end)
                }
                RangeValue::Outlier => 0..0,
            };
            recent_number = *numbered.entry(value).or_insert_with(|| {
                ranges.push(value);
                ranges.len() as u32 - 1
            });
        }
        *bucket += recent_number * stride;
    }
    ranges
}
