//! JSON text as `dynamic` columns store it: valid, and without spaces between its tokens.

use std::borrow::Cow;

use jiter::Jiter;

use crate::limits::MOST_VALUE_DEPTH;

/// Whether `text` is one value. Python's `NaN` and `Infinity` are allowed.
pub(super) fn is_valid(text: &str) -> bool {
    let mut parser = Jiter::new(text.as_bytes()).with_allow_inf_nan();
    parser.next_skip().is_ok() && parser.finish().is_ok()
}

/// A valid value in the stored form, where NaN and the infinities are strings. `None` if it is
/// nested too deeply.
pub(super) fn compact(text: &str) -> Option<Cow<'_, str>> {
    let (bytes, mut out, mut copied) = (text.as_bytes(), String::new(), 0);
    let (mut at, mut depth) = (0, 0);
    while let Some(&byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'"' => loop {
                at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)? + 1;
                if bytes[at - 1] == b'"' {
                    break;
                }
                at += 1;
            },
            b'[' | b'{' if depth == MOST_VALUE_DEPTH => return None,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b' ' | b'\t' | b'\r' | b'\n' => {
                out += &text[std::mem::replace(&mut copied, at)..at - 1]
            }
            b'N' | b'I' | b'-' => {
                let mut words = ["NaN", "Infinity", "-Infinity"].into_iter();
                if let Some(word) = words.find(|word| text[at - 1..].starts_with(word)) {
                    out.extend([&text[copied..at - 1], "\"", word, "\""]);
                    at += word.len() - 1;
                    copied = at;
                }
            }
            _ => {}
        }
    }
    Some(if copied == 0 { text.into() } else { (out + &text[copied..]).into() })
}
