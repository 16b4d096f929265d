//! `parse` and `parse-where`, as one regular expression with a group for each column.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewBuilder, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::logical_expr::{Expr, ident};
use regex::Regex;
use windrow_kql::{Parse, ParseKind, Segment};
use windrow_model::ColumnType;

use super::naming::private_name;
use super::scalar::Scalar;
use super::scope::Scope;
use super::{Relation, Result, aggregates, functions};
use crate::functions::{Kernel, field_name};

fn pattern(Parse { kind, flags, segments, .. }: &Parse) -> String {
    let is_regex = *kind == ParseKind::Regex;
    let mut pattern = match is_regex {
        true if flags.is_empty() => String::new(),
        true => format!("(?{flags})"),
        false => "(?s)".to_owned(),
    };
    let mut groups = 0..;
    for segment in segments {
        pattern += &match segment {
            // Whatever the flags, it takes as little as it can.
            Segment::Skip => "(?-U:.*?)".to_owned(),
            Segment::Text(text) if is_regex => format!("(?:{text})"),
            Segment::Text(text) => regex::escape(text),
            Segment::Column(_, column) => {
                let value = match column {
                    ColumnType::Int | ColumnType::Long if *kind != ParseKind::Relaxed => {
                        r"(?-U:\s*[-+]?[0-9]+)"
                    }
                    ColumnType::Real if *kind != ParseKind::Relaxed => {
                        r"(?-U:\s*[-+]?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?)"
                    }
                    _ if is_regex => ".*",
                    _ => ".*?",
                };
                format!("(?<{}>{value})", field_name(groups.next().unwrap_or(0)))
            }
        };
    }
    if is_regex || segments.last() == Some(&Segment::Skip) { pattern } else { pattern + "$" }
}

/// A struct of the text of each group, which is null where the text does not match.
fn captures(text: Expr, regex: Regex, groups: usize) -> Expr {
    let fields: Fields =
        (0..groups).map(|group| Field::new(field_name(group), DataType::Utf8View, true)).collect();
    let numbers: Vec<_> = fields
        .iter()
        .filter_map(|field| regex.capture_names().position(|name| name == Some(field.name())))
        .collect();
    let kernel = Kernel::on_arrays(
        "parse",
        regex.to_string(),
        DataType::Struct(fields.clone()),
        move |args| {
            let (mut found, mut builders) = (
                regex.capture_locations(),
                Vec::from_iter(numbers.iter().map(|_| StringViewBuilder::new())),
            );
            let matched =
                args[0].as_string_view().iter().map(Option::unwrap_or_default).map(|text| {
                    let is_match = regex.captures_read(&mut found, text).is_some();
                    for (builder, &number) in builders.iter_mut().zip(&numbers) {
                        builder.append_value(
                            found
                                .get(number)
                                .filter(|_| is_match)
                                .map_or("", |(start, end)| &text[start..end]),
                        );
                    }
                    is_match
                });
            let matched: NullBuffer = matched.collect();
            let columns =
                builders.iter_mut().map(|builder| Arc::new(builder.finish()) as ArrayRef).collect();
            Ok(Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                columns,
                Some(matched),
                args[0].len(),
            )?))
        },
    );
    kernel.call(vec![text])
}

impl Scope<'_> {
    /// Unless the kind is relaxed, a value of the wrong type makes all of the row's values null.
    pub(super) fn parse(&self, rows: Relation, parse: &Parse) -> Result<Relation> {
        let (text, found) = (
            self.over(&rows).scalar(&parse.text)?.to(&ColumnType::String)?,
            private_name("parsed", 0),
        );
        let columns = parse.segments.iter().filter_map(|segment| match segment {
            Segment::Column(name, kind) => Some((name, kind)),
            _ => None,
        });
        let (mut values, mut is_parsed) = (Vec::new(), ident(&found).is_not_null());
        for (group, (name, kind)) in columns.enumerate() {
            let value = aggregates::field_of(ident(&found), group, Scalar::text("", name.span))
                .parsed(kind)?;
            if parse.kind != ParseKind::Relaxed && !kind.is_text() {
                is_parsed = is_parsed.and(value.expr.clone().is_not_null());
            }
            values.push((name, value));
        }
        let (mut before, mut after) = (rows.all_columns(), rows.all_columns());
        let regex = functions::compile(&pattern(parse), text.span)?;
        before.set(
            &found,
            Scalar::new(captures(text.expr, regex, values.len()), ColumnType::Null, text.span),
        );
        for (name, value) in values {
            after.set(
                &name.text,
                if parse.drops_failures {
                    value
                } else {
                    value.only_if(is_parsed.clone()).never_null_text()
                },
            );
        }
        let rows = rows.project(before)?;
        if parse.drops_failures { rows.filter(is_parsed)? } else { rows }.project(after)
    }
}
