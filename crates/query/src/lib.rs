//! Queries: KQL and SQL become DataFusion plans over a scan that reads only what can match.
//!
//! A query sees one catalog snapshot. Filters prune extents in the catalog (`prune`), then pages in
//! each extent, and are evaluated inside the scan (`scan`) before other columns are decoded. None of
//! that changes an answer, and [`Query::without_pruning`] switches all of it off to prove so.

mod engine;
mod error;
mod explain;
mod functions;
mod lower;
mod memory;
mod profile;
mod provider;
mod prune;
mod remote;
mod rows;
mod rules;
mod scan;
mod serial;
mod session;
mod sql;
mod threads;

pub use engine::Engine;
pub use error::QueryError;
pub use explain::{Analysis, Explanation, NodeWork, ScanExplanation, Stage, Traffic, UnusedFilter};
pub use lower::{ViewPart, function_names};
pub use profile::{Cost, Profile, ScanCost, ScanProfile};
pub use provider::Tables;
pub use remote::{Definitions, FragmentExec, Receiver, Sender, Workers};
pub use rows::Rows;
pub use scan::leaf_properties;
pub use threads::Threads;
pub use tokio_util::sync::CancellationToken;

type Result<T> = std::result::Result<T, QueryError>;

/// What a query is written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Language {
    /// A null string reads as an empty one.
    Kql,
    /// Read-only, in DataFusion's dialect.
    Sql,
}

/// A query's text, and how to run it.
#[derive(Debug, Clone, Copy)]
pub struct Query<'a> {
    /// The query.
    pub text: &'a str,
    /// What `text` is written in.
    pub language: Language,
    /// See [`Self::without_pruning`].
    pub prune: bool,
    /// Gives each table its hidden column, [`windrow_model::ORIGIN_COLUMN`].
    pub show_origin: bool,
    /// The names and values for `declare query_parameters`.
    pub parameters: &'a [(String, String)],
    /// Once this is cancelled, the query ends with [`QueryError::Cancelled`].
    pub cancel: Option<&'a CancellationToken>,
}

impl<'a> Query<'a> {
    /// A query in KQL.
    pub fn kql(text: &'a str) -> Self {
        Self {
            text,
            language: Language::Kql,
            prune: true,
            show_origin: false,
            parameters: &[],
            cancel: None,
        }
    }

    /// A query in SQL.
    pub fn sql(text: &'a str) -> Self {
        Self { language: Language::Sql, ..Self::kql(text) }
    }

    /// Reads every row, and makes no use of partitions, bounds, page indexes or sort order.
    #[must_use]
    pub fn without_pruning(self) -> Self {
        Self { prune: false, ..self }
    }
}
