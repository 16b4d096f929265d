//! Sorting rows. Every sort is stable, so rows that arrive in time order are never compared by time.

use super::column::{DecodedColumn, Row, Values, gather_numbers};
use crate::encode::dictionary::Limit;

/// The indexes that put `keys` in stable ascending order, or `None` if they are in order already.
/// Keys from a small range are counted instead of compared.
pub(super) fn stable_order<K: Copy + Ord + Into<i64>>(keys: &[K]) -> Option<Vec<u32>> {
    if keys.is_sorted() {
        return None;
    }
    let values = || keys.iter().map(|&key| key.into());
    let (min, max) =
        keys.iter().fold((keys[0], keys[0]), |(min, max), &key| (min.min(key), max.max(key)));
    let (min, max): (i64, i64) = (min.into(), max.into());
    if max.abs_diff(min) > 2 * keys.len() as u64 {
        let mut pairs: Vec<(K, u32)> = keys.iter().copied().zip(0..).collect();
        pairs.sort_by_key(|(key, _)| *key);
        return Some(pairs.iter().map(|(_, index)| *index).collect());
    }
    let mut next = vec![0_u32; (max - min) as usize + 1];
    values().for_each(|key| next[(key - min) as usize] += 1);
    next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    let mut order = vec![0; keys.len()];
    for (key, index) in values().zip(0..) {
        let slot = &mut next[(key - min) as usize];
        order[*slot as usize] = index;
        *slot += 1;
    }
    Some(order)
}

/// Sorts `rows` by `columns` ascending, nulls first.
pub(super) fn sort_rows(rows: &mut [Row], columns: &[&DecodedColumn]) {
    let Some((column, rest)) = columns.split_first().filter(|_| rows.len() > 1) else { return };
    let present = column.present(rows);
    let rows = match present.validity {
        Some(validity) => {
            let valued = present.rows.into_owned();
            let nulls: Vec<Row> = (!&validity).set_indices().map(|index| rows[index]).collect();
            let (front, back) = rows.split_at_mut(nulls.len());
            front.copy_from_slice(&nulls);
            back.copy_from_slice(&valued);
            sort_rows(front, rest);
            back
        }
        None => rows,
    };
    match &column.values {
        Values::Narrow(blocks) => sort_by_keys(gather_numbers(blocks, rows), rows, rest),
        Values::Wide(blocks) => sort_by_keys(gather_numbers(blocks, rows), rows, rest),
        Values::Text(blocks) => {
            let ranks = blocks.dictionary(rows, Limit::NONE).map(|dictionary| dictionary.codes);
            sort_by_keys(ranks.expect("a dictionary without a limit is always built"), rows, rest);
        }
        Values::Other(_) => unreachable!("policies admit only text, integers and times as keys"),
    }
}

fn sort_by_keys<K: Copy + Ord + Into<i64>>(
    mut keys: Vec<K>,
    rows: &mut [Row],
    rest: &[&DecodedColumn],
) {
    if let Some(order) = stable_order(&keys) {
        let sorted: Vec<Row> = order.iter().map(|&index| rows[index as usize]).collect();
        rows.copy_from_slice(&sorted);
        if !rest.is_empty() {
            keys = order.iter().map(|&index| keys[index as usize]).collect();
        }
    }
    if !rest.is_empty() {
        let mut start = 0;
        for ties in keys.chunk_by(|a, b| a == b) {
            sort_rows(&mut rows[start..start + ties.len()], rest);
            start += ties.len();
        }
    }
}
