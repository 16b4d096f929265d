//! Parquet's two bit-level encodings, over whole slices. See "Encodings" in the format's
//! specification: the RLE/bit-packing hybrid, and DELTA_BINARY_PACKED.

use arrow::buffer::BooleanBuffer;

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

/// Appends 32 values of `width` bits each, lowest bit first.
fn pack(values: &[u64; 32], width: u32, out: &mut Vec<u8>) {
    let mut words = [0_u64; 33];
    let (mut word, mut used, mut index) = (0_u64, 0, 0);
    for &value in values {
        word |= value << used;
        words[index] = word.to_le();
        used += width;
        if used >= 64 {
            used -= 64;
            index += 1;
            word = (value >> 1) >> (width - used - 1);
        }
    }
    words[index] = word.to_le();
    out.extend_from_slice(&bytemuck::cast_slice(&words)[..4 * width as usize]);
}

/// The bit width for codes into a dictionary of `entries`. It divides a byte or is whole bytes,
/// because Zstandard models bytes, and then wins back more than the padding costs.
pub(super) fn code_width(entries: usize) -> u32 {
    match (entries.max(2) - 1).ilog2() + 1 {
        bits @ ..=8 => bits.next_power_of_two(),
        bits => bits.next_multiple_of(8),
    }
}

/// Appends `codes` in the hybrid encoding, with a `width` from [`code_width`].
pub(super) fn put_codes(codes: &[u32], width: u32, out: &mut Vec<u8>) {
    // A shorter run saves less than the two headers that it costs.
    const SHORTEST_RUN: usize = 32;
    let (mut literal_start, mut position) = (0, 0);
    while let Some(window) = codes.get(position..position + SHORTEST_RUN) {
        let code = window[0];
        if window.iter().fold(0, |differs, other| differs | (other ^ code)) != 0 {
            position += SHORTEST_RUN / 2;
            continue;
        }
        put_literals(&codes[literal_start..position], width, out);
        let run = codes[position..].iter().take_while(|other| **other == code).count();
        put_varint((run as u64) << 1, out);
        out.extend_from_slice(&code.to_le_bytes()[..width.div_ceil(8) as usize]);
        position += run;
        literal_start = position;
    }
    put_literals(&codes[literal_start..], width, out);
}

/// Only the last literals of a page may be other than a multiple of eight, as they are padded.
fn put_literals(codes: &[u32], width: u32, out: &mut Vec<u8>) {
    fn within_bytes<const PER_BYTE: usize>(codes: &[u32], out: &mut [u8]) {
        let byte =
            |codes: &[u32]| codes.iter().rev().fold(0, |byte, code| byte << (8 / PER_BYTE) | code);
        let (whole, rest) = codes.as_chunks::<PER_BYTE>();
        out.iter_mut().zip(whole).for_each(|(out, codes)| *out = byte(codes) as u8);
        if !rest.is_empty() {
            out[whole.len()] = byte(rest) as u8;
        }
    }
    fn whole_bytes<const BYTES: usize>(codes: &[u32], out: &mut [u8]) {
        for (out, code) in out.as_chunks_mut::<BYTES>().0.iter_mut().zip(codes) {
            out.copy_from_slice(&code.to_le_bytes()[..BYTES]);
        }
    }

    if codes.is_empty() {
        return;
    }
    let groups = codes.len().div_ceil(8);
    put_varint((groups as u64) << 1 | 1, out);
    let start = out.len();
    out.resize(start + groups * width as usize, 0);
    let out = &mut out[start..];
    match width {
        1 => within_bytes::<8>(codes, out),
        2 => within_bytes::<4>(codes, out),
        4 => within_bytes::<2>(codes, out),
        8 => whole_bytes::<1>(codes, out),
        16 => whole_bytes::<2>(codes, out),
        24 => whole_bytes::<3>(codes, out),
        _ => whole_bytes::<4>(codes, out),
    }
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
        None => {
            put_varint((rows as u64) << 1, out);
            out.push(1);
        }
    }
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Appends `values` as DELTA_BINARY_PACKED. Differences wrap at 32 bits if `narrow`, as readers of
/// an INT32 column expect, and otherwise at 64.
pub(super) fn put_deltas(values: &[i64], narrow: bool, out: &mut Vec<u8>) {
    const BLOCK: usize = 128;
    const MINIBLOCK: usize = 32;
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
            if width > 0 {
                pack(&excess, width, out);
            }
        }
    }
}
