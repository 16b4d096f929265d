//! JSON text as `dynamic` columns store it: valid, and without spaces between its tokens.

use std::borrow::Cow;

use jiter::{Jiter, Peek};

/// How deeply a value may nest.
pub const MOST_DEPTH: usize = 100;

/// Whether `text` is one value. Python's `NaN` and `Infinity` are allowed.
pub fn is_valid(text: &str) -> bool {
    let mut parser = Jiter::new(text.as_bytes()).with_allow_inf_nan();
    parser.next_skip().is_ok() && parser.finish().is_ok()
}

/// A valid value in the stored form, where NaN and the infinities are strings. `None` if it is
/// nested too deeply.
pub fn compact(text: &str) -> Option<Cow<'_, str>> {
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
            b'[' | b'{' if depth == MOST_DEPTH => return None,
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

/// The text of the value that `parser` is at.
fn next_value<'a>(text: &'a str, parser: &mut Jiter, peek: Peek) -> Option<&'a str> {
    let start = parser.current_index();
    parser.known_skip(peek).ok()?;
    text.get(start..parser.current_index())
}

/// The text of each item, or `None` if `json` is not an array.
pub fn items(json: &str) -> Option<Vec<&str>> {
    let (mut parser, mut items) = (Jiter::new(json.as_bytes()), Vec::new());
    let mut next = json.starts_with('[').then(|| parser.next_array().ok())??;
    while let Some(peek) = next {
        items.push(next_value(json, &mut parser, peek)?);
        next = parser.array_step().ok()?;
    }
    Some(items)
}

/// Each key and the text of its value, or `None` if `json` is not an object.
pub fn entries(json: &str) -> Option<Vec<(String, &str)>> {
    let (mut parser, mut entries) = (Jiter::new(json.as_bytes()), Vec::new());
    let mut next = json.starts_with('{').then(|| parser.next_object().ok())??.map(str::to_owned);
    while let Some(key) = next {
        let peek = parser.peek().ok()?;
        entries.push((key, next_value(json, &mut parser, peek)?));
        next = parser.next_key().ok()?.map(str::to_owned);
    }
    Some(entries)
}

/// The text of the value that the object `json` has for `key`.
pub fn member<'a>(json: &'a str, key: &str) -> Option<&'a str> {
    let mut parser = Jiter::new(json.as_bytes());
    let mut is_found = json.starts_with('{').then(|| parser.next_object().ok())??? == key;
    while !is_found {
        parser.next_skip().ok()?;
        is_found = parser.next_key().ok()?? == key;
    }
    let peek = parser.peek().ok()?;
    next_value(json, &mut parser, peek)
}

/// The value of `json`, if it is a string.
pub fn string(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    match inner.contains('\\') {
        true => serde_json::from_str::<String>(json).ok().map(Cow::Owned),
        false => Some(inner.into()),
    }
}
