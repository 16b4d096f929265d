//! Working out from its first rows how a file of delimited text is laid out.

use std::ops::Range;

use itertools::Itertools;
use windrow_model::text::counted;

use super::Found;
use super::csv::{Dialect, Quoting, fields, for_each_record, unquoted};
use super::stream::Stream;
use crate::convert::{Cell, Context, Form, Reading};
use crate::error::{Position, shown};
use crate::{Header, Result};

const SAMPLE_ROWS: usize = 64;
/// A later one wins a tie, since commas are also common inside fields.
const DELIMITERS: [u8; 4] = [b',', b'|', b';', b'\t'];

struct Row {
    place: Range<usize>,
    fields: Vec<String>,
}

impl Row {
    fn values(&self) -> impl Iterator<Item = String> {
        self.fields
            .iter()
            .map(|field| unquoted(field).as_deref().unwrap_or(field).trim().to_owned())
    }

    fn filled(&self) -> usize {
        self.values().filter(|value| !value.is_empty()).count()
    }
}

/// The first rows that are not blank.
fn sample(stream: &Stream, delimiter: u8) -> Result<Vec<Row>> {
    let Quoting { whole, strays, .. } = Quoting::of(&stream.buffer, delimiter);
    let bytes = &stream.buffer[..if stream.is_all_read { stream.buffer.len() } else { whole }];
    // Bytes that are not text are reported when their piece is converted.
    let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let mut rows = Vec::new();
    for_each_record(text.as_bytes(), &strays, delimiter, |place, record| {
        let row = Row { fields: fields(text, &place, record).map(str::to_owned).collect(), place };
        rows.extend(Some(row).filter(|row| row.filled() > 0));
        Ok(rows.len() < SAMPLE_ROWS)
    })?;
    Ok(rows)
}

/// The most common number of fields, and how many rows have it.
fn usual_width(rows: &[Row]) -> (usize, usize) {
    let counts = rows.iter().map(|row| row.fields.len()).counts().into_iter();
    counts.max_by_key(|&(width, rows)| (rows, width)).unwrap_or((1, 0))
}

fn find_delimiter(stream: &Stream) -> Result<u8> {
    let mut best =
        (0, if ["tsv", "tab"].contains(&&*stream.input.extension()) { b'\t' } else { b',' });
    for delimiter in DELIMITERS.into_iter().filter(|_| best.1 == b',').collect_vec() {
        let (width, rows) = usual_width(&sample(stream, delimiter)?);
        if width > 1 && rows >= best.0 {
            best = (rows, delimiter);
        }
    }
    Ok(best.1)
}

/// Takes the header, and whatever is above it, from `stream`.
pub(super) fn read(
    stream: &mut Stream,
    context: &Context,
    by_position: &[String],
    found: &mut Found,
) -> Result<Dialect> {
    let options = &context.options.read;
    if let Header::Line(line) = options.header {
        for _ in 1..line {
            let Some(end) =
                stream.read_until(|stream| Ok(memchr::memchr(b'\n', &stream.buffer)))?
            else {
                return Err(stream.input.place().refuse(format!("it has no line {line}")));
            };
            stream.take(end + 1);
        }
    }
    stream.read_until(|stream| {
        Ok(Some(()).filter(|()| Quoting::of(&stream.buffer, b',').whole > 0))
    })?;
    if let Err(error) = str::from_utf8(&stream.buffer)
        && error.error_len().is_some()
    {
        stream.take(error.valid_up_to() + 1).as_text()?;
    }
    let delimiter = options.delimiter.map_or_else(|| find_delimiter(stream), Ok)?;
    let mut rows = sample(stream, delimiter)?;
    let is_bare = |field: &String| !field.trim().is_empty() && unquoted(field).is_none();
    let mut dialect = Dialect {
        delimiter,
        names: Vec::new(),
        quotes_mark_text: true,
        is_spaced: false,
        columns_from: String::new(),
    };
    if rows.is_empty() {
        return Ok(dialect);
    }
    if options.header == Header::First {
        rows.drain(..titles(stream, &rows, context, delimiter, found)?);
    }
    let first = &rows[0];
    dialect.quotes_mark_text = rows.iter().any(|row| row.fields.iter().any(is_bare));
    if matches!(options.header, Header::Absent | Header::Ignored) {
        if options.header == Header::Ignored {
            stream.take(first.place.end);
        }
        let unnamed = (1..=first.fields.len()).map(|number| format!("Column{number}"));
        dialect.names =
            if by_position.is_empty() { unnamed.collect() } else { by_position.to_vec() };
        let source = if by_position.is_empty() { "the first row has" } else { "the schema has" };
        dialect.columns_from = format!("{source} {}", dialect.names.len());
        return Ok(dialect);
    }

    let place = stream.place(first.place.start);
    dialect.is_spaced =
        first.fields.len() > 1 && first.fields[1..].iter().all(|field| field.starts_with(' '));
    for (name, number) in first.values().zip(1..) {
        found.unnamed.extend(name.is_empty().then(|| format!("Column{number}")));
        dialect.names.push(if name.is_empty() { format!("Column{number}") } else { name });
    }
    if let Some(name) = dialect.names.iter().duplicates().next() {
        return Err(place.in_column(name).refuse("two columns have this name; rename one"));
    }
    let line = if let Position::Line(line) = place.position { line } else { 1 };
    dialect.columns_from = format!(
        "the header on line {line} has {}; if that is no header, give --header-line or --delimiter",
        dialect.names.len()
    );
    stream.take(first.place.end);
    Ok(dialect)
}

/// How many of `rows` stand above the header.
fn titles(
    stream: &Stream,
    rows: &[Row],
    context: &Context,
    delimiter: u8,
    found: &mut Found,
) -> Result<usize> {
    let (style, (width, _)) = (context.style(delimiter), usual_width(rows));
    let is_typed = |value: String| {
        let reading = style.classify(&Cell::new(&value, Form::Plain));
        reading.is_typed() || reading == Reading::Json
    };
    let typed = |row: &Row| row.values().map(is_typed).collect_vec();
    // Where the row below has a number or a time, this one has too.
    let is_data = |index: usize| {
        let (here, below) =
            (typed(&rows[index]), rows.get(index + 1).map(typed).unwrap_or_default());
        let blank = rows[index].values().map(|value| value.is_empty());
        here.contains(&true)
            && here
                .iter()
                .zip(blank)
                .zip(below)
                .all(|((here, blank), below)| *here || blank || !below)
    };
    let filled =
        rows.iter().filter(|row| row.fields.len() == width).map(Row::filled).max().unwrap_or(0);
    let mut header = rows.iter().position(|row| 2 * row.filled() > filled).unwrap_or(0);
    if is_data(header) {
        // A header may leave names out, as pandas does for its index.
        header = header.checked_sub(1).filter(|above| rows[*above].fields.len() == width && !is_data(*above)).ok_or_else(|| {
            let row = &rows[header];
            let place = stream.place(row.place.start);
            let line = if let Position::Line(line) = place.position { line } else { 1 };
            place.refuse(format!(
                "{} looks like data and not like column names; give --no-header, or --header-line {line} if it names the columns",
                shown(&row.fields.join(&char::from(delimiter).to_string()))
            ))
        })?;
    }
    found.note = (header > 0).then(|| {
        format!(
            "Took {} as the header, and left out {} above it. --header-line names another.",
            stream.place(rows[header].place.start),
            counted(header as u64, "line")
        )
    });
    Ok(header)
}
