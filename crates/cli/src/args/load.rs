//! The arguments of `ingest`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, value_parser};
use encoding_rs::Encoding;
use windrow::{
    DateOrder, DecimalMark, EpochUnit, Format, Header, ReadOptions, Schema, Timestamp, Zone,
};

use super::Keys;

#[derive(Args)]
pub struct Ingest {
    pub table: String,
    /// Files, folders, globs, or - for standard input
    #[arg(required_unless_present = "watch")]
    pub paths: Vec<PathBuf>,
    /// Keep loading the files of this folder as they are finished
    #[arg(long, value_name = "DIR", conflicts_with_all = ["paths", "load_id", "again", "if_not_exists"])]
    pub watch: Option<PathBuf>,
    /// Write homogeneous extents at once, under the table's policy
    #[arg(long)]
    pub partition: bool,
    /// Set the partitioning policy from this JSON file, in the same commit
    #[arg(long, value_name = "FILE", conflicts_with = "keys")]
    pub policy: Option<PathBuf>,
    /// The column of times that orders rows [default: the table's, or else its first]
    #[arg(long, value_name = "COLUMN")]
    pub time_column: Option<String>,
    /// Name this load: a retry with the same name adds nothing, and a new name loads known files again
    #[arg(long, value_name = "KEY")]
    pub load_id: Option<String>,
    /// Load files even if the table already has the same path and content
    #[arg(long)]
    pub again: bool,
    /// Replace the stored rows that equal a new row in these columns
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    pub upsert_on: Vec<String>,
    /// Tag the new extents, such as drop-by:2026-01 or ingest-by:batch-7
    #[arg(long = "tag", value_name = "TAG")]
    pub tags: Vec<String>,
    /// Load nothing if an extent has the tag ingest-by:VALUE
    #[arg(long, value_name = "VALUE")]
    pub if_not_exists: Vec<String>,
    /// The time that the new extents age from [default: now]
    #[arg(long, value_name = "TIME")]
    pub creation_time: Option<Timestamp>,
    /// Append rows that cannot be kept to this file, and load the rest
    #[arg(long, value_name = "FILE")]
    pub rejects: Option<PathBuf>,
    /// Round the loaded times down to whole microseconds
    #[arg(long)]
    pub round_to_microseconds: bool,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub keys: Keys,
}

const FORMATS: &[(&str, (Format, Option<u8>))] = &[
    ("parquet", (Format::Parquet, None)),
    ("arrow", (Format::Arrow, None)),
    ("csv", (Format::Csv, None)),
    ("tsv", (Format::Csv, Some(b'\t'))),
    ("json", (Format::Json, None)),
    ("jsonl", (Format::Json, None)),
];
const ORDERS: &[(&str, DateOrder)] =
    &[("dmy", DateOrder::DayFirst), ("mdy", DateOrder::MonthFirst)];
const MARKS: &[(&str, DecimalMark)] =
    &[("point", DecimalMark::Point), ("comma", DecimalMark::Comma)];
const EPOCHS: &[(&str, EpochUnit)] = &[
    ("s", EpochUnit::Seconds),
    ("ms", EpochUnit::Milliseconds),
    ("us", EpochUnit::Microseconds),
    ("ns", EpochUnit::Nanoseconds),
];

#[derive(Args)]
#[command(next_help_heading = "Reading, where a file does not tell")]
pub struct Reading {
    /// The format [default: by content and extension]
    #[arg(long, value_parser = one_of(FORMATS))]
    format: Option<(Format, Option<u8>)>,
    /// The character between fields, or `tab` [default: comma, semicolon, tab or bar]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// Such as windows-1252 or utf-16le [default: by the byte order mark, or else UTF-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// The first row is data; columns are those of --schema or the table, in order
    #[arg(long)]
    no_header: bool,
    /// The line that names the columns; those above it are left out
    #[arg(long, value_name = "N", conflicts_with = "no_header", value_parser = value_parser!(u64).range(1..))]
    header_line: Option<u64>,
    /// Types for some or all columns, such as "At:datetime, Id:string"
    #[arg(long, value_name = "COLUMNS")]
    schema: Option<Schema>,
    /// The zone of times that have none, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<Zone>,
    /// Whether 01/02/2026 has its day or its month first
    #[arg(long, value_name = "ORDER", value_parser = one_of(ORDERS))]
    date_order: Option<DateOrder>,
    /// The decimal mark; the other one may then separate thousands
    #[arg(long, value_name = "MARK", value_parser = one_of(MARKS))]
    decimal: Option<DecimalMark>,
    /// The unit of numbers in a datetime column, which count from 1970
    #[arg(long, value_name = "UNIT", value_parser = one_of(EPOCHS))]
    epoch: Option<EpochUnit>,
    /// A field that is null in any column, text too
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    nulls: Vec<String>,
}

impl From<Reading> for ReadOptions {
    fn from(args: Reading) -> Self {
        let header = if args.no_header { Header::Absent } else { Header::First };
        Self {
            format: args.format.map(|(format, _)| format),
            delimiter: args.delimiter.or(args.format.and_then(|(_, delimiter)| delimiter)),
            encoding: args.encoding,
            header: args.header_line.map_or(header, Header::Line),
            schema: args.schema.unwrap_or_default(),
            keep_schema: false,
            inputs_are_unrelated: false,
            zone: args.timezone,
            date_order: args.date_order,
            decimal_mark: args.decimal,
            epoch: args.epoch,
            nulls: args.nulls,
        }
    }
}

fn one_of<T: Copy + Send + Sync>(
    choices: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    let value =
        |given: String| choices.iter().find(|(name, _)| *name == given).map(|(_, value)| *value);
    PossibleValuesParser::new(choices.iter().map(|(name, _)| name))
        .try_map(move |given| value(given).ok_or("unknown"))
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("give one ASCII character other than a quote, or `tab`"),
    }
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("it is not a known encoding; try windows-1252, utf-16le, shift_jis or gbk")
}
