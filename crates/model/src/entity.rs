//! What a database holds beside tables: stored functions and materialized views.

use serde::{Deserialize, Serialize};

use crate::{Commit, Timestamp};

/// What people have written about a table, a function or a view.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notes {
    pub folder: Option<String>,
    pub docstring: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredFunction {
    pub name: String,
    /// With their parentheses.
    pub parameters: String,
    /// With its braces.
    pub body: String,
    pub notes: Notes,
}

/// Makes a table a materialized view. Its extents then hold partial results of `query`, one or more
/// for each group, which a query combines with those of the source's newer rows.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    pub source: String,
    pub query: String,
    /// The extents account for the source's loads up to this commit.
    pub cursor: Commit,
    /// The number of rows when each group last had only one.
    pub compacted_rows: u64,
    pub last_run: Option<Timestamp>,
    /// It does not summarize, and has a row for each of the source's that its query keeps.
    pub is_copy: bool,
    /// The last commit that emptied it, because rows of its source were deleted.
    pub reset_at: Commit,
}
