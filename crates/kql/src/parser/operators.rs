//! The operators of a pipeline.

use windrow_model::ColumnType;
use windrow_model::text::suggest;

use super::{Parser, Result, choose, is_among, unsupported};
use crate::lexer::TokenKind;
use crate::{
    Expansion, Expr, ExprKind, Literal, MakeSeries, Name, Named, Operator, Parse, ParseKind,
    Problem, Render, Segment, SortKey,
};

type Read = fn(&mut Parser) -> Result<Operator>;

const OPERATORS: &[(&str, Read)] = &[
    ("where", |p| Ok(Operator::Where(p.expr()?))),
    ("filter", |p| Ok(Operator::Where(p.expr()?))),
    ("project", |p| Ok(Operator::Project(p.list(|p| p.named())?))),
    ("project-away", |p| Ok(Operator::ProjectAway(p.list(|p| p.pattern())?))),
    ("project-keep", |p| Ok(Operator::ProjectKeep(p.list(|p| p.pattern())?))),
    ("project-rename", |p| Ok(Operator::ProjectRename(p.list(|p| p.renaming())?))),
    ("project-reorder", |p| {
        Ok(Operator::ProjectReorder(p.list(|p| Ok((p.pattern()?, p.direction())))?))
    }),
    ("extend", |p| Ok(Operator::Extend(p.list(|p| p.named())?))),
    ("summarize", |p| p.summarize()),
    ("count", |p| Ok(Operator::Count(p.eat("as").then(|| p.name("a name")).transpose()?))),
    ("distinct", |p| Ok(Operator::Distinct(p.list(|p| p.named())?))),
    ("take", |p| Ok(Operator::Take(p.expr()?))),
    ("limit", |p| Ok(Operator::Take(p.expr()?))),
    ("sample", |p| Ok(Operator::Sample(p.expr()?))),
    ("sort", |p| Ok(Operator::Sort(p.sort_keys()?))),
    ("order", |p| Ok(Operator::Sort(p.sort_keys()?))),
    ("top", |p| Ok(Operator::Top { count: p.expr()?, by: p.sort_keys()? })),
    ("join", |p| p.join(false)),
    ("lookup", |p| p.join(true)),
    ("union", |p| Ok(Operator::Union(p.union()?))),
    ("make-series", |p| p.make_series()),
    ("mv-expand", |p| p.mv_expand()),
    ("parse", |p| p.parse(false)),
    ("parse-where", |p| p.parse(true)),
    ("serialize", |p| {
        Ok(Operator::Serialize(if p.is_operator_over() {
            Vec::new()
        } else {
            p.list(|p| p.named())?
        }))
    }),
    ("getschema", |_| Ok(Operator::GetSchema)),
    ("as", |p| Ok(Operator::As(p.name("a name")?))),
    ("invoke", |p| {
        Ok(Operator::Invoke { function: p.name("the name of a function")?, args: p.arguments()? })
    }),
    ("render", |p| p.render()),
];

const OTHER_OPERATORS: &str = "assert-schema consume evaluate facet find fork graph-match graph-to-table \
    macro-expand make-graph mv-apply mvapply mvexpand parse-kv partition project-by-names reduce \
    sample-distinct scan search top-hitters top-nested";

const VISUALIZATIONS: &str = "table timechart linechart areachart stackedareachart barchart columnchart \
    piechart scatterchart anomalychart card ladderchart pivotchart timepivot treemap";

pub fn operator_names() -> impl Iterator<Item = &'static str> {
    OPERATORS.iter().map(|(name, _)| *name)
}

impl Parser<'_> {
    pub(super) fn operator(&mut self) -> Result<(Name, Operator)> {
        let name = self.keyword("an operator such as `where`")?;
        let Name { text, span } = &name;
        match OPERATORS.iter().find(|(known, _)| known == text) {
            Some((_, read)) => {
                self.options(&[]).and_then(|_| read(self)).map(|operator| (name, operator))
            }
            None if is_among(OTHER_OPERATORS, text) => {
                Err(unsupported(*span, &format!("the `{text}` operator")))
            }
            None => {
                let hint = suggest(text, "operators", operator_names());
                Err(Problem::new(*span, format!("there is no operator `{text}`; {hint}")))
            }
        }
    }

    fn is_operator_over(&self) -> bool {
        matches!(self.peek().text, "|" | ";" | ")" | "}" | "," | "")
    }

    pub(super) fn named(&mut self) -> Result<Named> {
        let start = self.position;
        let names = if self.eat("(") {
            self.list(|parser| parser.name("a name")).ok().filter(|_| self.eat(")"))
        } else {
            self.try_name().map(|name| vec![name])
        };
        let names = names.filter(|_| self.eat("=")).unwrap_or_else(|| {
            self.position = start;
            Vec::new()
        });
        Ok(Named { names, expr: self.expr()? })
    }

    fn renaming(&mut self) -> Result<(Name, Name)> {
        let new = self.name("a new name")?;
        self.expect("=")?;
        Ok((new, self.name("the name of a column")?))
    }

    fn by(&mut self) -> Result<Vec<Named>> {
        if self.eat("by") { self.list(Self::named) } else { Ok(Vec::new()) }
    }

    fn summarize(&mut self) -> Result<Operator> {
        let aggregates = if self.is_next("by") { Vec::new() } else { self.list(Self::named)? };
        Ok(Operator::Summarize { aggregates, by: self.by()? })
    }

    /// Whether it is ascending, if it says.
    fn direction(&mut self) -> Option<bool> {
        if self.eat("asc") { Some(true) } else { self.eat("desc").then_some(false) }
    }

    /// Keys are descending by default, and nulls are the least values unless placed.
    fn sort_keys(&mut self) -> Result<Vec<SortKey>> {
        self.expect("by")?;
        self.list(|parser| {
            let (expr, ascending) = (parser.expr()?, parser.direction().unwrap_or(false));
            let nulls_first = match parser.eat("nulls") {
                false => ascending,
                true if parser.eat("first") => true,
                true if parser.eat("last") => false,
                true => return Err(parser.expected("`first` or `last`")),
            };
            Ok(SortKey { expr, ascending, nulls_first })
        })
    }

    fn after(&mut self, word: &str) -> Result<Option<Expr>> {
        self.eat(word).then(|| self.expr()).transpose()
    }

    fn make_series(&mut self) -> Result<Operator> {
        let is_never_empty =
            self.options(&["kind"])?.choice("kind", &[("default", false), ("nonempty", true)])?;
        let aggregates = self.list(|parser| {
            let aggregate = parser.named()?;
            let default =
                parser.eat("default").then(|| parser.expect("=").and_then(|()| parser.expr()));
            Ok((aggregate, default.transpose()?))
        })?;
        self.expect("on")?;
        let (axis, is_range) = (self.sum()?, self.eat("in"));
        let (from, to, step) = if is_range {
            self.expect("range")?;
            let [from, to, step] = <[Expr; 3]>::try_from(self.arguments()?).map_err(|_| {
                Problem::new(self.since(axis.span), "range() takes 3 arguments here")
            })?;
            (Some(from), Some(to), step)
        } else {
            (
                self.after("from")?,
                self.after("to")?,
                self.expect("step").and_then(|()| self.expr())?,
            )
        };
        let by = self.by()?;
        Ok(Operator::MakeSeries(
            MakeSeries { aggregates, axis, from, to, step, by, is_range, is_never_empty }.into(),
        ))
    }

    fn mv_expand(&mut self) -> Result<Operator> {
        let options = self.options(&["kind", "bagexpansion", "with_itemindex"])?;
        let modes = [("bag", false), ("array", true)];
        let expansions = self.list(|parser| {
            let value = parser.named()?;
            let kind = parser.eat("to").then(|| {
                parser.expect("typeof").and_then(|()| parser.in_parentheses(Self::column_type))
            });
            Ok(Expansion { value, kind: kind.transpose()? })
        })?;
        Ok(Operator::MvExpand {
            expansions,
            index: options.get("with_itemindex"),
            bags_as_pairs: options.choice("kind", &modes)?
                || options.choice("bagexpansion", &modes)?,
            limit: self.after("limit")?,
        })
    }

    fn parse(&mut self, drops_failures: bool) -> Result<Operator> {
        let options = self.options(&["kind", "flags"])?;
        let kinds = [
            ("simple", ParseKind::Simple),
            ("relaxed", ParseKind::Relaxed),
            ("regex", ParseKind::Regex),
        ];
        let (kind, text) = (options.choice("kind", &kinds)?, self.expr()?);
        self.expect("with")?;
        let mut segments = Vec::new();
        while segments.is_empty() || !self.is_operator_over() {
            segments.push(match self.peek().kind.clone() {
                TokenKind::Literal(Literal::String(_)) => Segment::Text(self.string("a string")?),
                _ if self.eat("*") => Segment::Skip,
                _ => {
                    let name = self.name("a string, a column or `*`")?;
                    Segment::Column(
                        name,
                        if self.eat(":") { self.column_type()? } else { ColumnType::String },
                    )
                }
            });
        }
        let flags = options.get("flags").map(|flags| flags.text).unwrap_or_default();
        Ok(Operator::Parse(Parse { kind, flags, text, segments, drops_failures }))
    }

    fn render(&mut self) -> Result<Operator> {
        let choices: Vec<_> = VISUALIZATIONS.split(' ').map(|name| (name, name)).collect();
        let visualization =
            choose(&self.name("a kind of chart")?, "kind of chart", &choices)?.to_owned();
        let older = self.options(&["kind", "title"])?.0.into_iter();
        let mut properties: Vec<_> = older.map(|(name, value)| (name, vec![value.text])).collect();
        if self.eat("with") {
            self.bracketed(["(", ")"], |parser| {
                if parser.ahead(1).text == "=" || properties.is_empty() {
                    properties.push((parser.name("the name of a property")?.text, Vec::new()));
                    parser.expect("=")?;
                }
                let value = parser.setting()?;
                properties
                    .last_mut()
                    .into_iter()
                    .for_each(|(_, values)| values.push(value.clone()));
                Ok(())
            })?;
        }
        Ok(Operator::Render(Render { visualization, properties }))
    }

    /// A call's arguments, each of which may be a table.
    pub(super) fn arguments(&mut self) -> Result<Vec<Expr>> {
        self.bracketed(["(", ")"], |parser| match parser.piped()? {
            Expr { kind: ExprKind::Name(_), span } if parser.is_next("=") => Err(Problem::new(
                span,
                "Windrow does not support arguments by name; to compare, write `==`",
            )),
            argument => Ok(argument),
        })
    }
}
