//! Deciding, from the key columns alone, which rows make each extent and in what order.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::ArrayRef;
use hashbrown::HashMap;
use itertools::Itertools;
use rayon::prelude::*;
use windrow_model::{Partition, PartitionValue};

use super::Cut;
use super::assign::{Assigner, Split};
use super::column::{DecodedColumn, Row};
use super::order::sort_rows;
use super::pass::{Pass, Segment};
use crate::Result;
use crate::write::FileFormat;

/// One extent to write.
pub(super) struct Output {
    pub(super) partition: Option<Partition>,
    pub(super) rows: Vec<Row>,
}

pub(super) struct Plan {
    /// For each segment, how each of its blocks is reordered as it is decoded.
    pub(super) splits: Vec<Vec<Split>>,
    /// The key columns by position, kept so that they are not decoded twice.
    pub(super) decoded: BTreeMap<usize, DecodedColumn>,
    pub(super) outputs: Vec<Output>,
}

/// A stretch of one block.
type Piece = (u32, Range<u32>);

/// The positions of the columns that planning reads, the sort columns first and in order.
pub(super) fn key_columns(format: &FileFormat, cut: &Cut) -> Vec<usize> {
    let range = match cut {
        Cut::Partitions(definition) => definition.range.as_ref().map(|key| &key.column),
        _ => None,
    };
    let names = format.sort_columns.iter().chain(range).unique();
    names.filter_map(|name| format.schema.position(name)).collect()
}

impl Plan {
    pub(super) fn new(pass: &Pass, format: &FileFormat, cut: &Cut) -> Result<Self> {
        let keys = key_columns(format, cut);
        let segments =
            pass.segments.par_iter().map(|segment| split_segment(segment, format, &keys, cut));
        let (mut splits, mut blocks): (Vec<_>, Vec<_>) = segments.collect::<Result<_>>()?;
        let decoded = keys.iter().enumerate().map(|(key, &position)| {
            let blocks =
                blocks.iter_mut().flat_map(|of_segment| std::mem::take(&mut of_segment[key]));
            (position, DecodedColumn::new(&format.columns[position].kind, blocks.collect()))
        });
        let decoded: BTreeMap<usize, DecodedColumn> = decoded.collect();

        let buckets = match cut {
            Cut::Arrival => by_arrival(pass),
            _ => by_partition(&mut splits),
        };
        let sort_by: Vec<_> =
            keys[..format.sort_columns.len()].iter().map(|key| &decoded[key]).collect();
        let cap = if matches!(cut, Cut::Partitions(_)) { pass.extent_rows() } else { usize::MAX };
        let outputs = buckets.into_par_iter().flat_map_iter(|(value, pieces)| {
            let mut rows = Vec::with_capacity(pieces.iter().map(|(_, places)| places.len()).sum());
            for (block, places) in pieces {
                rows.extend(places.map(|place| Row::new(block as usize, place as usize)));
            }
            sort_rows(&mut rows, &sort_by);
            // Equal parts are each over half the cap, so merging never undoes the split.
            let parts = match rows.len().div_ceil(cap) {
                1 => vec![rows],
                parts => rows.chunks(rows.len().div_ceil(parts)).map(<[Row]>::to_vec).collect(),
            };
            let partition =
                cut.definition().map(|key| Partition { definition: key.clone(), value });
            parts.into_iter().map(move |rows| Output { partition: partition.clone(), rows })
        });
        Ok(Self { splits, outputs: outputs.collect(), decoded })
    }
}

/// The split of each block of `segment`, and each key column's blocks once split.
fn split_segment(
    segment: &Segment,
    format: &FileFormat,
    keys: &[usize],
    cut: &Cut,
) -> Result<(Vec<Split>, Vec<Vec<ArrayRef>>)> {
    let readers = keys.iter().map(|&key| segment.read(&format.columns[key]));
    let mut readers: Vec<_> = readers.collect::<Result<_>>()?;
    let slot = |name: &str| keys.iter().position(|&key| format.columns[key].name == name);
    let mut assigner = cut.definition().map(|definition| Assigner::new(definition));
    let (mut splits, mut columns) = (Vec::new(), vec![Vec::new(); keys.len()]);
    for rows in segment.block_sizes() {
        let block: Vec<ArrayRef> =
            readers.iter_mut().filter_map(Iterator::next).collect::<Result<_>>()?;
        let split = match (cut, &mut assigner) {
            (Cut::Partitions(definition), Some(assigner)) => assigner.split(
                definition.hash.as_ref().and_then(|key| block.get(slot(&key.column)?)),
                definition.range.as_ref().and_then(|key| block.get(slot(&key.column)?)),
            ),
            (Cut::Whole(Some(partition)), _) => Split::whole(partition.value, rows),
            _ => Split::whole(PartitionValue::default(), rows),
        };
        for (column, array) in columns.iter_mut().zip(block) {
            column.push(split.apply(array)?);
        }
        splits.push(split);
    }
    Ok((splits, columns))
}

fn by_partition(splits: &mut [Vec<Split>]) -> Vec<(PartitionValue, Vec<Piece>)> {
    let mut buckets: HashMap<PartitionValue, Vec<Piece>> = HashMap::new();
    for (split, block) in splits.iter_mut().flatten().zip(0..) {
        for (value, places) in std::mem::take(&mut split.parts) {
            buckets.entry(value).or_default().push((block, places));
        }
    }
    buckets.into_iter().sorted_unstable_by_key(|(value, _)| *value).collect()
}

/// Fills extents with whole segments, in order.
fn by_arrival(pass: &Pass) -> Vec<(PartitionValue, Vec<Piece>)> {
    let mut buckets: Vec<(PartitionValue, Vec<Piece>)> = Vec::new();
    let (mut rows, mut bytes, mut blocks) = (0, 0, 0..);
    for segment in &pass.segments {
        (rows, bytes) = (rows + segment.rows.len(), bytes + segment.widest());
        let pieces =
            segment.block_sizes().zip(&mut blocks).map(|(size, block)| (block, 0..size as u32));
        match buckets.last_mut() {
            Some((_, last))
                if rows <= pass.limits.extent_rows && bytes <= pass.limits.encoding() =>
            {
                last.extend(pieces);
            }
            _ => {
                (rows, bytes) = (segment.rows.len(), segment.widest());
                buckets.push((PartitionValue::default(), pieces.collect()));
            }
        }
    }
    buckets
}
