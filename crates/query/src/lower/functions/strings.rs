//! Functions of strings. Positions count characters, from 0.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datafusion::functions::expr_fn::{character_length, concat, lower, upper};
use datafusion::logical_expr::{Expr, cast};
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use windrow_kql::ExprKind;
use windrow_model::{ColumnType, json};

use super::{Call, Function, MANY, by_row, compile, special};
use crate::functions::{Row, RowFunction, Value, array_of};
use crate::lower::scalar::Scalar;
use crate::lower::{Result, wrong};
use crate::provider::query_type;

/// Kusto's limit on `strrep`.
const MOST_REPEATS: i64 = 1024;
/// What `strrep` may make. Calls can be nested, so a number of repeats is no limit by itself.
const MOST_BYTES: usize = 64 << 20;
const URL_ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(super) const FUNCTIONS: &[Function] = &[
    special("strlen", 1..=1, |call| {
        let length = character_length(call.arg(0)?.implicitly(&ColumnType::String)?.expr);
        call.result(cast(length, ColumnType::Long.arrow()), ColumnType::Long)?.folded()
    }),
    by_row("string_size", "s>l", |row| Some(row.text(0)?.len().into())),
    special("strcat", 1..=MANY, |call| {
        of_strings(call, |texts| crate::functions::bounded(concat(texts)).data)
    }),
    by_row("strcat_delim", "sx*>s", |row| Some(texts(row, 1).join(row.text(0)?).into())),
    by_row("strcat_array", "ds>s", |row| {
        Some(
            json::items(row.text(0)?)?
                .into_iter()
                .map(|item| Value::dynamic(item).map(Value::into_text).unwrap_or_default())
                .join(row.text(1)?)
                .into(),
        )
    }),
    by_row("strcmp", "ss>l", |row| Some((row.text(0)?.cmp(row.text(1)?) as i64).into())),
    by_row("strrep", "xl|s>s", |row| {
        let (text, count, between) =
            (row.text(0)?, row.long(1)?.clamp(0, MOST_REPEATS) as usize, row.text(2).unwrap_or(""));
        ((text.len() + between.len()) * count <= MOST_BYTES)
            .then(|| vec![text; count].join(between).into())
    }),
    by_row("substring", "xl|l>s", substring),
    special("tolower", 1..=1, |call| of_strings(call, |mut texts| lower(texts.remove(0)))),
    special("toupper", 1..=1, |call| of_strings(call, |mut texts| upper(texts.remove(0)))),
    by_row("reverse", "x>s", |row| Some(row.text(0)?.chars().rev().collect::<String>().into())),
    special("trim", 2..=2, |call| trim(call, true, true)),
    special("trim_start", 2..=2, |call| trim(call, true, false)),
    special("trim_end", 2..=2, |call| trim(call, false, true)),
    by_row("split", "xs|l>d", split),
    by_row("indexof", "xx|lll>l", index_of),
    special("countof", 2..=3, count_of),
    by_row("replace_string", "sss>s", |row| match (row.text(0)?, row.text(1)?) {
        (text, "") => Some(text.into()),
        (text, old) => Some(text.replace(old, row.text(2)?).into()),
    }),
    by_row("replace_regex", "ses>s", |row| {
        Some(row.regex()?.replace_all(row.text(0)?, rewrite(row.text(2)?)).into())
    }),
    special("extract", 3..=4, extract),
    by_row("extract_all", "es>d", extract_all),
    by_row("url_decode", "s>s", |row| {
        Some(
            percent_decode_str(&row.text(0)?.replace('+', " "))
                .decode_utf8_lossy()
                .into_owned()
                .into(),
        )
    }),
    by_row("url_encode_component", "s>s", |row| {
        Some(Cow::from(utf8_percent_encode(row.text(0)?, URL_ESCAPED)).into())
    }),
    by_row("base64_encode_tostring", "s>s", |row| Some(STANDARD.encode(row.text(0)?).into())),
    by_row("base64_decode_tostring", "s>s", |row| {
        Some(String::from_utf8(STANDARD.decode(row.text(0)?).ok()?).ok()?.into())
    }),
];

fn texts(row: Row<'_>, first: usize) -> impl Iterator<Item = &str> {
    (first..row.len()).filter_map(move |argument| row.text(argument))
}

/// What follows the first `count` characters.
fn after(text: &str, count: usize) -> &str {
    match text.is_ascii() {
        true => text.get(count..).unwrap_or(""),
        false => text.char_indices().nth(count).map_or("", |(at, _)| &text[at..]),
    }
}

/// `length` characters from `start`, which counts from the end if it is negative.
fn stretch(text: &str, start: i64, length: usize) -> Option<(usize, &str)> {
    let start =
        usize::try_from(if start < 0 { start + text.chars().count() as i64 } else { start })
            .ok()?;
    let rest = after(text, start);
    Some((start, &rest[..rest.len() - after(rest, length).len()]))
}

/// For the functions that DataFusion has, which work on whole arrays.
fn of_strings(call: &Call, function: fn(Vec<Expr>) -> Expr) -> Result<Scalar> {
    let texts = call.all()?.into_iter().map(|value| Ok(value.to(&ColumnType::String)?.expr));
    let text = cast(function(texts.collect::<Result<_>>()?), query_type(&ColumnType::String));
    call.result(text, ColumnType::String)?.folded()
}

fn substring(row: Row<'_>) -> Option<Value<'_>> {
    Some(stretch(row.text(0)?, row.long(1)?, row.long_or(2, i64::MAX)?.max(0) as usize)?.1.into())
}

fn index_of(row: Row<'_>) -> Option<Value<'_>> {
    let (needle, length) = (row.text(1)?, row.long_or(3, -1)?);
    let (start, within) =
        stretch(row.text(0)?, row.long_or(2, 0)?, usize::try_from(length).unwrap_or(usize::MAX))?;
    let found =
        occurrences(within, needle).nth(usize::try_from(row.long_or(4, 1)?).ok()?.checked_sub(1)?);
    Some(found.map_or(-1, |at| (start + within[..at].chars().count()) as i64).into())
}

/// They may overlap.
fn occurrences(text: &str, needle: &str) -> impl Iterator<Item = usize> {
    let next = move |&at: &usize| {
        let from = at + text[at..].chars().next()?.len_utf8();
        Some(from + text[from..].find(needle)?)
    };
    std::iter::successors(text.find(needle), next)
}

fn count_of(call: &Call) -> Result<Scalar> {
    match call.optional(2)?.map(|kind| kind.constant_text()).transpose()?.as_deref() {
        None | Some("normal") => call.by_row("sss>l", |row| {
            Some(
                occurrences(row.text(0)?, row.text(1).filter(|needle| !needle.is_empty())?)
                    .count()
                    .into(),
            )
        }),
        Some("regex") => {
            call.by_row("ses>l", |row| Some(row.regex()?.find_iter(row.text(0)?).count().into()))
        }
        Some(_) => Err(wrong(call.args[2].span, "expected 'normal' or 'regex' here")),
    }
}

fn split(row: Row<'_>) -> Option<Value<'_>> {
    let (text, mark) = (row.text(0)?, row.text(1)?);
    let parts = text
        .split(mark)
        .filter(|part| !mark.is_empty() || !part.is_empty())
        .map(|part| Value::from(part).into_json());
    Some(match row.len() {
        2 => array_of(parts),
        _ => array_of(parts.skip(usize::try_from(row.long(2)?).ok()?).take(1)),
    })
}

/// Removes one match from either end.
fn trim(call: &Call, from_start: bool, from_end: bool) -> Result<Scalar> {
    let (pattern, text) = (call.arg(0)?, call.arg(1)?.implicitly(&ColumnType::String)?);
    let regex = pattern.constant_text()?;
    let (start, end) = (
        compile(&format!("^(?:{regex})"), pattern.span)?,
        compile(&format!("(?:{regex})$"), pattern.span)?,
    );
    let trimmed = RowFunction::new(call.name, move |row| {
        let text = row.text(0)?;
        let text =
            &text[from_start.then(|| start.find(text)).flatten().map_or(0, |found| found.end())..];
        Some(
            text[..from_end
                .then(|| end.find(text))
                .flatten()
                .map_or(text.len(), |found| found.start())]
                .into(),
        )
    });
    Scalar::computed(trimmed, vec![text, pattern], ColumnType::String, call.span)
}

/// Kusto's `\1` for a group as the `regex` crate's `${1}`.
fn rewrite(template: &str) -> String {
    let (mut out, mut rest) = (String::new(), template.chars().peekable());
    while let Some(next) = rest.next() {
        match (
            next,
            rest.next_if(|after| next == '\\' && (after.is_ascii_digit() || *after == '\\')),
        ) {
            (_, Some('\\')) => out.push('\\'),
            (_, Some(group)) => out.extend(['$', '{', group, '}']),
            ('$', _) => out += "$$",
            (other, _) => out.push(other),
        }
    }
    out
}

fn extract(call: &Call) -> Result<Scalar> {
    let text = call.by_row("els>s", |row| {
        Some(
            row.regex()?
                .captures(row.text(2)?)?
                .get(usize::try_from(row.long(1)?).ok()?)?
                .as_str()
                .into(),
        )
    })?;
    match call.args.get(3).map(|arg| (&arg.kind, arg.span)) {
        None => Ok(text),
        Some((ExprKind::Type(kind), _)) => text.parsed(kind),
        Some((_, span)) => Err(wrong(span, "expected a type here, such as typeof(long)")),
    }
}

/// With one group, an array of its matches, and with several, an array of arrays.
fn extract_all(row: Row<'_>) -> Option<Value<'_>> {
    let regex = row.regex()?;
    let each = regex.captures_iter(row.text(1)?).map(|groups| {
        let mut texts = groups
            .iter()
            .skip(usize::from(groups.len() > 1))
            .map(|group| Value::from(group.map_or("", |group| group.as_str())).into_json());
        if regex.captures_len() > 2 {
            array_of(texts).into_json()
        } else {
            texts.next().unwrap_or_default()
        }
    });
    Some(each.collect_vec()).filter(|found| !found.is_empty()).map(array_of)
}
