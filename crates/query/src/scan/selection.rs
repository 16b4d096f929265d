//! The rows of a morsel that are still wanted.

use std::ops::Range;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;

/// Skipping fewer rows than this costs a decoder more than decoding them.
const SHORTEST_SKIP: usize = 1024;

pub(super) struct Selection {
    /// The rows of the run to decode.
    pub(super) ranges: Vec<Range<usize>>,
    /// Which of the decoded rows are wanted, unless all are.
    pub(super) mask: Option<BooleanBuffer>,
    pub(super) count: usize,
}

impl Selection {
    pub(super) fn new(ranges: Vec<Range<usize>>) -> Self {
        Self { count: ranges.iter().map(Range::len).sum(), ranges, mask: None }
    }

    /// The wanted rows of the run.
    pub(super) fn rows(&self) -> impl Iterator<Item = usize> {
        let decoded = self.ranges.iter().cloned().flatten().enumerate();
        decoded
            .filter(|(index, _)| self.mask.as_ref().is_none_or(|mask| mask.value(*index)))
            .map(|(_, row)| row)
    }

    /// Keeps those of the wanted rows whose bit in `passed` is set.
    pub(super) fn narrow(&mut self, passed: &BooleanBuffer) {
        let decoded = match &self.mask {
            None => passed.clone(),
            Some(mask) => {
                let mut bits = BooleanBufferBuilder::new(mask.len());
                bits.append_n(mask.len(), false);
                mask.set_indices().zip(passed).for_each(|(row, passed)| bits.set_bit(row, passed));
                bits.finish()
            }
        };
        let (mut ranges, mut mask) = (Vec::new(), BooleanBufferBuilder::new(decoded.len()));
        let mut offset = 0;
        for range in &self.ranges {
            let bits = decoded.slice(offset, range.len());
            for stretch in stretches(&bits) {
                mask.append_buffer(&bits.slice(stretch.start, stretch.len()));
                ranges.push(range.start + stretch.start..range.start + stretch.end);
            }
            offset += range.len();
        }
        self.count = passed.count_set_bits();
        self.mask = (self.count < mask.len()).then(|| mask.finish());
        self.ranges = ranges;
    }
}

/// Ranges that cover every set bit, and start and end with one.
fn stretches(bits: &BooleanBuffer) -> Vec<Range<usize>> {
    let mut stretches: Vec<Range<usize>> = Vec::new();
    let words = bits.bit_chunks();
    for (index, word) in words.iter_padded().enumerate().filter(|(_, word)| *word != 0) {
        let set = 64 * index + word.trailing_zeros() as usize
            ..64 * (index + 1) - word.leading_zeros() as usize;
        match stretches.last_mut() {
            Some(last) if set.start - last.end < SHORTEST_SKIP => last.end = set.end,
            _ => stretches.push(set),
        }
    }
    stretches
}
