//! Replacing values by codes into a list of the distinct ones.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

pub(crate) struct Dictionary<T> {
    pub(crate) entries: Vec<T>,
    /// One for each value.
    pub(crate) codes: Vec<u32>,
}

/// When a dictionary is not worth finishing.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    entries: usize,
    /// From this row on, give up if over three quarters of the values so far are distinct.
    judged_from: usize,
}

impl Limit {
    pub(crate) const NONE: Self = Self { entries: usize::MAX, judged_from: usize::MAX };

    /// At most `entries` for `rows` values, with an early end if they are nearly all distinct.
    pub(crate) fn new(entries: usize, rows: usize) -> Self {
        Self { entries, judged_from: (rows / 32).max(1024) }
    }

    fn is_exceeded(self, entries: usize, row: usize) -> bool {
        entries > self.entries || (row >= self.judged_from && entries > row / 4 * 3)
    }
}

impl<T: Copy + Eq + Hash> Dictionary<T> {
    /// Codes the `value` of each of `items`, or returns `None` once past `limit`.
    ///
    /// `token` is a number that is cheaper to get than the value, where there is one. Items with
    /// the same token must have the same value. A small cache of tokens then answers most items
    /// without hashing or comparing values.
    #[inline]
    pub(crate) fn build<I: Copy>(
        items: &[I],
        limit: Limit,
        token: impl Fn(I) -> Option<u64>,
        value: impl Fn(I) -> T,
    ) -> Option<Self> {
        const VACANT: u32 = u32::MAX;
        let slots = (items.len() / 4).clamp(16, 1 << 14).next_power_of_two();
        let shift = 64 - slots.ilog2();
        let mut cache = vec![(0_u64, VACANT); slots];
        let (state, mut table, mut entries) =
            (RandomState::default(), HashTable::new(), Vec::new());
        let mut look_up = |value: T, row: usize| {
            let hash = state.hash_one(value);
            if let Some(&code) = table.find(hash, |&code: &u32| entries[code as usize] == value) {
                return Some(code);
            }
            let code = entries.len() as u32;
            entries.push(value);
            table.insert_unique(hash, code, |&code| state.hash_one(entries[code as usize]));
            (!limit.is_exceeded(entries.len(), row)).then_some(code)
        };
        let mut codes = vec![0; items.len()];
        for (row, (&item, code)) in items.iter().zip(&mut codes).enumerate() {
            *code = match token(item) {
                Some(token) => {
                    // Fibonacci hashing, which spreads both neighbouring codes and the bits of reals.
                    let slot =
                        &mut cache[(token.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> shift) as usize];
                    if slot.0 != token || slot.1 == VACANT {
                        *slot = (token, look_up(value(item), row)?);
                    }
                    slot.1
                }
                None => look_up(value(item), row)?,
            };
        }
        Some(Self { entries, codes })
    }
}

impl Dictionary<&[u8]> {
    /// Renumbers the entries in ascending order, so that codes compare as their values do.
    pub(crate) fn sorted(self) -> Self {
        let Self { entries, mut codes } = self;
        if entries.is_sorted() {
            return Self { entries, codes };
        }
        let shared = entries.iter().fold(entries[0].len(), |shared, entry| {
            entries[0][..shared].iter().zip(*entry).take_while(|(a, b)| a == b).count()
        });
        // Comparing the first bytes that differ, as one number, settles nearly every pair.
        let mut order: Vec<(u128, u32)> = entries
            .iter()
            .map(|entry| u128::from_be_bytes(leading(&entry[shared..])))
            .zip(0..)
            .collect();
        order.sort_unstable_by(|a, b| {
            a.0.cmp(&b.0).then_with(|| entries[a.1 as usize].cmp(entries[b.1 as usize]))
        });
        let mut rank = vec![0; entries.len()];
        order.iter().zip(0..).for_each(|((_, code), position)| rank[*code as usize] = position);
        codes.iter_mut().for_each(|code| *code = rank[*code as usize]);
        Self { entries: order.iter().map(|(_, code)| entries[*code as usize]).collect(), codes }
    }
}

/// The first `N` bytes, padded with zeros.
#[inline]
pub(super) fn leading<const N: usize>(bytes: &[u8]) -> [u8; N] {
    bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; N];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    })
}
