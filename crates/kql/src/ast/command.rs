//! Management commands, which start with a dot.

use windrow_model::{PolicyKind, Schema, Timespan};

use super::{Block, Name};

#[derive(Debug, Clone, PartialEq)]
pub enum Request {
    Query(Block),
    /// A command, and the query over its result, which is the table [`Request::RESULTS`].
    Command {
        command: Box<Command>,
        is_async: bool,
        then: Block,
    },
}

impl Request {
    pub const RESULTS: &str = "$command_results";
}

/// What `with (name = value, ...)` gave, each value as its text.
pub type Properties = Vec<(Name, String)>;

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    CreateTable {
        name: Name,
        columns: Schema,
        merges: bool,
        properties: Properties,
    },
    /// `if_exists` makes a missing one no error.
    Drop {
        entity: Entity,
        names: Vec<Name>,
        if_exists: bool,
    },
    Clear(Name),
    /// The rows that the query gives.
    Delete {
        table: Name,
        properties: Properties,
        rows: Block,
    },
    Capacity(PolicyChange),
    Policy {
        table: Name,
        kind: PolicyKind,
        change: PolicyChange,
    },
    Show(Show),
    Merge {
        table: Name,
        extents: Vec<Name>,
        is_dry_run: bool,
        properties: Properties,
    },
    DropExtents {
        choice: ExtentChoice,
        is_dry_run: bool,
    },
    IngestInline {
        table: Name,
        data: String,
        properties: Properties,
    },
    IngestFiles {
        table: Name,
        paths: Vec<String>,
        properties: Properties,
    },
    Set {
        table: Name,
        mode: SetMode,
        properties: Properties,
        rows: Request,
    },
    /// The parameters with their parentheses and the body with its braces, as they were written.
    CreateFunction {
        name: Name,
        parameters: String,
        body: String,
        replaces: bool,
        if_not_exists: bool,
        properties: Properties,
    },
    CreateView {
        name: Name,
        source: Name,
        query: String,
        if_not_exists: bool,
        properties: Properties,
    },
}

impl Command {
    pub fn only_shows(&self) -> bool {
        use PolicyChange::Show;
        matches!(self, Self::Show(_) | Self::Capacity(Show) | Self::Policy { change: Show, .. })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Entity {
    Table,
    Function,
    View,
}

#[derive(Debug, Clone, PartialEq)]
pub enum PolicyChange {
    Show,
    Delete,
    Replace(String),
    /// Changes only the fields given.
    Merge(String),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Show {
    /// All of a kind, or the one that is named.
    Entities(Entity, Option<Name>),
    TableSchema {
        table: Name,
        as_json: bool,
    },
    /// Of these tables, or of all. Without `ids`, all extents.
    Extents {
        tables: Vec<Name>,
        ids: Vec<Name>,
        is_hot: bool,
        tags: Vec<TagTest>,
    },
    PartitioningStatistics,
    /// With these ids, or all.
    Operations(Vec<Name>),
    Commands,
    Capacity,
    Version,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TagTest {
    pub text: String,
    /// `has`, and not `contains`.
    pub is_whole: bool,
    pub negated: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ExtentChoice {
    Listed {
        ids: Vec<Name>,
        table: Option<Name>,
    },
    /// Of one table or all, the oldest first.
    Older {
        age: Option<Timespan>,
        table: Option<Name>,
        limit: Option<u64>,
    },
    /// Those in the `ExtentId` column of a result.
    Found(Request),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SetMode {
    /// The table must be new.
    Set,
    /// The table must exist.
    Append,
    SetOrAppend,
    SetOrReplace,
}
