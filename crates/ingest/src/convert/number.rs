//! Numbers from text, only where the number says all that the text does.

use std::borrow::Cow;

use arrow::datatypes::i256;
use windrow_model::LARGEST_EXACT_INTEGER;

use crate::DecimalMark;

/// Whether `text` is written as identifiers and telephone numbers are, and amounts are not.
#[inline]
pub(super) fn is_padded(text: &str) -> bool {
    match text.as_bytes() {
        [b'0', next, ..] | [b'-', b'0', next, ..] => next.is_ascii_digit(),
        [b'+', digits @ ..] => digits.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

#[inline]
pub(super) fn integer(text: &str) -> Option<i64> {
    text.parse().ok().filter(|_| text != "-0")
}

/// `None` also if the nearest real would print as another number.
#[inline]
pub(super) fn real(text: &str) -> Option<f64> {
    let value: f64 = text.parse().ok()?;
    // Any 15 digits survive a round trip.
    let is_short = text.len() <= 15 && value.is_normal();
    (is_short || is_faithful(text, value)).then_some(value)
}

fn is_faithful(text: &str, value: f64) -> bool {
    fn digits(text: &str) -> impl Iterator<Item = u8> {
        let mantissa = text.bytes().take_while(|byte| !matches!(byte, b'e' | b'E'));
        mantissa.filter(u8::is_ascii_digit).skip_while(|digit| *digit == b'0')
    }

    let count =
        digits(text).zip(1..).filter(|(digit, _)| *digit != b'0').last().map_or(0, |last| last.1);
    let is_whole = !text.contains(['.', 'e', 'E']);
    match count {
        0 => true,
        _ if value == 0.0 || value.is_infinite() => false,
        _ if is_whole => integer(text).is_some_and(|n| n.unsigned_abs() <= LARGEST_EXACT_INTEGER),
        1..=15 => true,
        // This is how programs print reals, each by its own rule for the last digit.
        16..=17 if value.abs() < LARGEST_EXACT_INTEGER as f64 => true,
        _ => [format!("{value:e}"), format!("{value:.*e}", count.min(800) - 1)]
            .iter()
            .any(|printed| digits(printed).eq(digits(text).take(count))),
    }
}

/// The number times ten to the `scale`, if that is whole and has at most 76 digits.
pub(super) fn scaled(text: &str, scale: i8) -> Option<i256> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{}{fraction}", whole.strip_prefix(['-', '+']).unwrap_or(whole));
    if digits.is_empty() || !digits.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let (shift, significant) = (i64::from(exponent.parse::<i16>().ok()?), digits.trim_matches('0'));
    if significant.is_empty() {
        return Some(i256::ZERO);
    }
    let zeros = digits.len() - digits.trim_end_matches('0').len();
    let shift =
        usize::try_from(shift + i64::from(scale) + zeros as i64 - fraction.len() as i64).ok()?;
    let sign = if whole.starts_with('-') { "-" } else { "" };
    (significant.len() + shift <= 76)
        .then(|| i256::from_string(&format!("{sign}{significant}{}", "0".repeat(shift))))?
}

/// Whether the mark in `text` could as well separate thousands, as in 1.234 and 12,000.
pub(super) fn may_be_grouped(text: &str) -> bool {
    let unsigned = text.trim_start_matches('-');
    unsigned.split_once(['.', ',']).is_some_and(|(whole, fraction)| {
        (1..=3).contains(&whole.len())
            && !whole.starts_with('0')
            && fraction.len() == 3
            && fraction.bytes().all(|digit| digit.is_ascii_digit())
    })
}

/// `text` with a decimal point, and without whatever separates its thousands under `mark`.
pub(super) fn ungrouped(text: &str, mark: DecimalMark) -> Option<Cow<'_, str>> {
    let (mark, other) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let (whole, fraction) = text.split_once(mark).map_or((text, None), |(a, b)| (a, Some(b)));
    let mut groups = whole.split([other, ' ', '\u{A0}', '\u{202F}', '\'']);
    let mut plain = groups.next()?.to_owned();
    let leads = (1..=3).contains(&plain.trim_start_matches('-').len());
    for group in groups {
        plain += (leads && group.len() == 3).then_some(group)?;
    }
    plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    Some(plain.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_real_is_read_only_if_it_keeps_the_digits() {
        for text in ["0.1", "-0", "0.30000000000000004", "1.234499999999999931e+00", "1e22", "NaN"]
        {
            assert!(real(text).is_some(), "{text}");
        }
        for text in ["1e400", "1e-400", "9007199254740993", "0.12345678901234567891", "1.2.3", ""] {
            assert_eq!(real(text), None, "{text}");
        }
    }

    #[test]
    fn scaling_drops_no_digit() {
        let read = |text, scale| scaled(text, scale).map(|number| number.to_string());
        assert_eq!(read("-12.50", 1).as_deref(), Some("-125"));
        assert_eq!(read("1.5e3", 0).as_deref(), Some("1500"));
        assert_eq!([read("12.55", 1), read("1e99", 0), read("-", 0)], [None, None, None]);
    }
}
