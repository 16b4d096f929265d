//! Parquet's two bit-level encodings, over whole slices. See "Encodings" in the format's
//! specification: the RLE/bit-packing hybrid, and DELTA_BINARY_PACKED.

use arrow::buffer::BooleanBuffer;

use crate::vectorized::vectorized;

fn put_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn put_zigzag(value: i64, out: &mut Vec<u8>) {
    put_varint(((value << 1) ^ (value >> 63)) as u64, out);
}

/// Appends groups of 32 values of `width` bits each, lowest bit first.
#[inline(always)]
fn pack<T: Copy + Into<u64>>(groups: &[[T; 32]], width: u32, out: &mut Vec<u8>) {
    /// With the width a constant, a group unrolls into shifts with no branch.
    fn fixed<T: Copy + Into<u64>, const WIDTH: usize>(groups: &[[T; 32]], out: &mut [u8]) {
        for (values, out) in groups.iter().zip(out.chunks_exact_mut(4 * WIDTH)) {
            let (mut word, (words, rest)) = (0_u64, out.as_chunks_mut::<8>());
            for (index, &value) in values.iter().enumerate() {
                let (value, shift) = (value.into(), index * WIDTH % 64);
                word |= value << shift;
                if shift + WIDTH >= 64 {
                    words[index * WIDTH / 64] = word.to_le_bytes();
                    word = (value >> 1) >> (63 - shift);
                }
            }
            rest.copy_from_slice(&word.to_le_bytes()[..4 * WIDTH % 8]);
        }
    }
    macro_rules! by_width {
        ($out:expr, $($width:literal)*) => {
            match width {
                $($width if $width <= 8 * size_of::<T>() => fixed::<T, $width>(groups, $out),)*
                _ => {}
            }
        };
    }

    let start = out.len();
    out.resize(start + groups.len() * 4 * width as usize, 0);
    by_width!(&mut out[start..], 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30
        31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64);
}

/// Appends `codes` of `width` bits in the hybrid encoding.
pub(super) fn put_codes(codes: &[u32], width: u32, out: &mut Vec<u8>) {
    // A shorter run saves less than the two headers that it costs.
    const SHORTEST_RUN: usize = 32;
    let is_all = |window: &[u32], code: u32| {
        window.iter().fold(0, |differs, other| differs | (other ^ code)) == 0
    };
    let (mut literal_start, mut position) = (0, 0);
    while let Some(window) = codes.get(position..position + SHORTEST_RUN) {
        let code = window[0];
        if window[SHORTEST_RUN - 1] != code || !is_all(window, code) {
            position += SHORTEST_RUN / 2;
            continue;
        }
        put_literals(&codes[literal_start..position], width, out);
        let windows = codes[position..].as_chunks::<SHORTEST_RUN>().0.iter();
        let run = SHORTEST_RUN * windows.take_while(|window| is_all(&window[..], code)).count();
        let run = run + codes[position + run..].iter().take_while(|other| **other == code).count();
        put_run(code, run, width, out);
        position += run;
        literal_start = position;
    }
    put_literals(&codes[literal_start..], width, out);
}

pub(super) fn put_run(code: u32, length: usize, width: u32, out: &mut Vec<u8>) {
    put_varint((length as u64) << 1, out);
    out.extend_from_slice(&code.to_le_bytes()[..width.div_ceil(8) as usize]);
}

/// Only the last literals of a page may be other than a multiple of eight, as they are padded.
fn put_literals(codes: &[u32], width: u32, out: &mut Vec<u8>) {
    if codes.is_empty() {
        return;
    }
    let groups = codes.len().div_ceil(8);
    put_varint((groups as u64) << 1 | 1, out);
    let end = out.len() + groups * width as usize;
    let (whole, rest) = codes.as_chunks::<32>();
    let last = std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0));
    pack(whole, width, out);
    pack(&[last], width, out);
    out.truncate(end);
}

/// Appends the definition levels of a flat optional column, behind their length. `validity` is
/// `None` if no row is null.
pub(super) fn put_levels(rows: usize, validity: Option<&BooleanBuffer>, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    match validity {
        Some(validity) => {
            put_varint((rows.div_ceil(8) as u64) << 1 | 1, out);
            out.extend_from_slice(&validity.sliced()[..rows.div_ceil(8)]);
        }
        None => put_run(1, rows, 1, out),
    }
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

vectorized! {
    /// Appends `values` as DELTA_BINARY_PACKED. Differences wrap at 32 bits if `narrow`, as readers of
    /// an INT32 column expect, and otherwise at 64.
    pub(super) fn put_deltas(values: &[i64], narrow: bool, out: &mut Vec<u8>) {
        const BLOCK: usize = 128;
        // Readers unpack 64-bit values fastest 64 at a time.
        const MINIBLOCK: usize = 64;
        put_varint(BLOCK as u64, out);
        put_varint((BLOCK / MINIBLOCK) as u64, out);
        put_varint(values.len() as u64, out);
        put_zigzag(values.first().copied().unwrap_or(0), out);
        let Some(later) = values.get(1..) else { return };
        for (earlier, later) in values.chunks(BLOCK).zip(later.chunks(BLOCK)) {
            let mut deltas = [0_i64; BLOCK];
            for ((delta, earlier), later) in deltas.iter_mut().zip(earlier).zip(later) {
                let wide = later.wrapping_sub(*earlier);
                *delta = if narrow { i64::from(wide as i32) } else { wide };
            }
            let least = deltas[..later.len()].iter().copied().min().unwrap_or(0);
            deltas[later.len()..].fill(least);
            put_zigzag(least, out);
            let widths = out.len();
            out.extend_from_slice(&[0; BLOCK / MINIBLOCK]);
            for (index, deltas) in deltas.as_chunks::<MINIBLOCK>().0.iter().enumerate() {
                let excess = deltas.map(|delta| delta.wrapping_sub(least) as u64);
                let width = 64 - excess.iter().fold(0, |all, bits| all | bits).leading_zeros();
                out[widths + index] = width as u8;
                pack(excess.as_chunks().0, width, out);
            }
        }
    }
}
