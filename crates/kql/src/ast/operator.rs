//! Tabular operators.

use windrow_model::ColumnType;

use super::{Expr, Name, Named};

#[derive(Debug, Clone, PartialEq)]
pub enum Operator {
    Where(Expr),
    Project(Vec<Named>),
    ProjectAway(Vec<Pattern>),
    ProjectKeep(Vec<Pattern>),
    /// New names, each with the old one.
    ProjectRename(Vec<(Name, Name)>),
    /// Each pattern may ask for its columns by name, ascending or not.
    ProjectReorder(Vec<(Pattern, Option<bool>)>),
    Extend(Vec<Named>),
    Summarize {
        aggregates: Vec<Named>,
        by: Vec<Named>,
    },
    Count(Option<Name>),
    Distinct(Vec<Named>),
    Take(Expr),
    Sample(Expr),
    Sort(Vec<SortKey>),
    Top {
        count: Expr,
        by: Vec<SortKey>,
    },
    Join(Join),
    Union(Union),
    MakeSeries(Box<MakeSeries>),
    MvExpand {
        expansions: Vec<Expansion>,
        index: Option<Name>,
        bags_as_pairs: bool,
        limit: Option<Expr>,
    },
    Parse(Parse),
    Serialize(Vec<Named>),
    GetSchema,
    As(Name),
    Invoke {
        function: Name,
        args: Vec<Expr>,
    },
    Render(Render),
}

/// A name in which `*` stands for any characters.
#[derive(Debug, Clone, PartialEq)]
pub struct Pattern {
    pub name: Name,
    pub is_wild: bool,
}

impl Pattern {
    pub fn matches(&self, name: &str) -> bool {
        let mut parts = self.name.text.split('*');
        let (true, Some(first), Some(last)) = (self.is_wild, parts.next(), parts.next_back())
        else {
            return self.name.text == name;
        };
        let inner = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
        inner
            .and_then(|inner| parts.try_fold(inner, |rest, part| Some(rest.split_once(part)?.1)))
            .is_some()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct SortKey {
    pub expr: Expr,
    pub ascending: bool,
    pub nulls_first: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    pub right: Expr,
    /// A column of the left side and one of the right.
    pub on: Vec<(Name, Name)>,
    /// `lookup`, which leaves out the right side's keys.
    pub is_lookup: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JoinKind {
    InnerUnique,
    Inner,
    LeftOuter,
    RightOuter,
    FullOuter,
    LeftSemi,
    RightSemi,
    LeftAnti,
    RightAnti,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Union {
    pub legs: Vec<UnionLeg>,
    /// Keep only the columns that all legs have.
    pub is_inner: bool,
    /// Leave out a leg whose table does not exist.
    pub is_fuzzy: bool,
    pub source_column: Option<Name>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum UnionLeg {
    Rows(Expr),
    Tables(Pattern),
}

#[derive(Debug, Clone, PartialEq)]
pub struct MakeSeries {
    /// Each with its value for a step without rows.
    pub aggregates: Vec<(Named, Option<Expr>)>,
    pub axis: Expr,
    pub from: Option<Expr>,
    pub to: Option<Expr>,
    pub step: Expr,
    pub by: Vec<Named>,
    /// `in range(from, to, step)`, which includes `to` and bins as `bin` does.
    pub is_range: bool,
    pub is_never_empty: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Expansion {
    pub value: Named,
    pub kind: Option<ColumnType>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Parse {
    pub kind: ParseKind,
    pub flags: String,
    pub text: Expr,
    pub segments: Vec<Segment>,
    /// `parse-where`.
    pub drops_failures: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ParseKind {
    Simple,
    Relaxed,
    Regex,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Segment {
    Skip,
    Text(String),
    Column(Name, ColumnType),
}

/// How a client should draw the result.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Render {
    /// Such as `timechart`.
    pub visualization: String,
    /// Such as `title` or `ycolumns`, each with its values.
    pub properties: Vec<(String, Vec<String>)>,
}

impl Render {
    /// The values of the property `name`, which is in lower case. Empty if it was not given.
    pub fn property(&self, name: &str) -> &[String] {
        self.properties.iter().find(|(known, _)| known == name).map_or(&[], |(_, values)| values)
    }
}
