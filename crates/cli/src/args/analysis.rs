//! The arguments of `advise`, `tune`, `bench` and `report`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::count;

#[derive(Args)]
pub struct Queries {
    /// Your queries, with blank lines between them
    #[arg(long, value_name = "FILE")]
    pub queries: Option<PathBuf>,
    /// Read them as SQL instead of KQL
    #[arg(long, requires = "queries")]
    pub sql: bool,
}

#[derive(Args)]
pub struct Page {
    /// Also write the findings, with charts, as one self-contained page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

#[derive(Args)]
pub struct Scratch {
    /// Where to keep copies of the data meanwhile [default: the system's temporary folder]
    #[arg(long, value_name = "DIR")]
    pub scratch: Option<PathBuf>,
}

#[derive(Args)]
pub struct Advise {
    /// A table, whose recorded queries are used unless --queries is given; or Parquet files and folders
    #[arg(required = true, value_name = "TABLE_OR_PATH")]
    pub table_or_paths: Vec<PathBuf>,
    #[command(flatten)]
    pub queries: Queries,
    /// Save the best policy as JSON
    #[arg(long, value_name = "FILE")]
    pub write_policy: Option<PathBuf>,
    #[command(flatten)]
    pub page: Page,
}

#[derive(Args)]
pub struct Tune {
    /// The table, whose recorded queries are used unless --queries is given
    pub table: String,
    /// The hash key
    #[arg(long, value_name = "COLUMN")]
    pub key: String,
    #[command(flatten)]
    pub queries: Queries,
    /// The values of MaxPartitionCount to try
    #[arg(long, value_delimiter = ',', default_value = "16,64,128,512", value_name = "N,...")]
    pub counts: Vec<u32>,
    /// Model a cluster of this many nodes
    #[arg(long, default_value_t = 1, value_name = "N")]
    pub nodes: usize,
    /// Sample a larger table down to about this many rows
    #[arg(long, default_value_t = 10_000_000, value_parser = count, value_name = "ROWS")]
    pub sample: u64,
    #[command(flatten)]
    pub page: Page,
    #[command(flatten)]
    pub scratch: Scratch,
}

#[derive(Args)]
pub struct Bench {
    /// The table [default: the one that --queries reads, or else generated telemetry]
    pub table: Option<String>,
    #[command(flatten)]
    pub queries: Queries,
    /// Rows of telemetry to generate
    #[arg(long, default_value_t = 5_000_000, value_parser = count, conflicts_with_all = ["table", "queries"])]
    pub rows: u64,
    /// How long each query runs on each layout, for each number of clients
    #[arg(long, default_value_t = 0.3)]
    pub seconds: f64,
    #[command(flatten)]
    pub page: Page,
    #[command(flatten)]
    pub scratch: Scratch,
}

#[derive(Args)]
pub struct Report {
    pub table: String,
    /// Give only this part [default: all in a terminal or workbook, and otherwise partitions]
    #[arg(long, value_enum)]
    pub section: Option<ReportSection>,
    #[command(flatten)]
    pub page: Page,
}

/// In the order of the report's sections.
#[derive(Clone, Copy, ValueEnum)]
pub enum ReportSection {
    Partitions,
    Keys,
    FanOut,
}
