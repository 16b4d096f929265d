//! Pipelines and their operators.

use windrow_model::text::suggest;

use super::{Parser, Result, unsupported};
use crate::lexer::TokenKind;
use crate::{MAX_OPERATORS, Name, Named, Operator, Pipeline, Problem, SortKey, Source};

type Read = fn(&mut Parser) -> Result<Operator>;

const OPERATORS: &[(&str, Read)] = &[
    ("where", |p| Ok(Operator::Where(p.expr()?))),
    ("filter", |p| Ok(Operator::Where(p.expr()?))),
    ("project", |p| Ok(Operator::Project(p.list(|p| p.named())?))),
    ("extend", |p| Ok(Operator::Extend(p.list(|p| p.named())?))),
    ("summarize", |p| p.summarize()),
    ("count", |_| Ok(Operator::Count)),
    ("take", |p| Ok(Operator::Take(p.expr()?))),
    ("limit", |p| Ok(Operator::Take(p.expr()?))),
    ("sort", |p| Ok(Operator::Sort(p.sort_keys()?))),
    ("order", |p| Ok(Operator::Sort(p.sort_keys()?))),
    ("top", |p| Ok(Operator::Top { count: p.expr()?, by: p.sort_keys()? })),
];

const OTHER_OPERATORS: &str = "as consume distinct evaluate facet fork getschema invoke join lookup \
    make-graph make-series mv-apply mv-expand parse parse-kv parse-where partition project-away \
    project-keep project-rename project-reorder reduce render sample sample-distinct scan search \
    serialize top-hitters top-nested union";

const OTHER_STARTS: &str = "let set declare print range datatable union externaldata find search";

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

impl Parser<'_> {
    pub(super) fn pipeline(&mut self) -> Result<Pipeline> {
        let source = self.source()?;
        let mut operators = Vec::new();
        while self.eat("|") {
            if operators.len() == MAX_OPERATORS {
                let message = format!("a query may have {MAX_OPERATORS} operators; combine some");
                return Err(Problem::new(self.peek().span, message));
            }
            operators.push(self.operator()?);
        }
        Ok(Pipeline { source, operators })
    }

    fn source(&mut self) -> Result<Source> {
        let first = self.peek().clone();
        // Any of these words is also a fair name for a table.
        let is_table = matches!(self.ahead(1).text, "|" | ";" | "");
        if first.text == "." {
            return Err(Problem::new(
                first.span,
                "Windrow does not support dot commands; see `windrow --help`",
            ));
        } else if !is_table && is_among(OTHER_STARTS, first.text) {
            return Err(unsupported(first.span, &format!("`{}`", first.text)));
        } else if !is_table && is_among("select with", &first.text.to_lowercase()) {
            return Err(Problem::new(first.span, "this looks like SQL; add --sql"));
        }
        let table = self.name("the name of a table")?;
        match self.peek() {
            next if next.span.start == table.span.end && matches!(next.text, "-" | ".") => Err(
                Problem::new(next.span, "write a table name with punctuation like ['my-table']"),
            ),
            _ => Ok(Source::Table(table)),
        }
    }

    fn operator(&mut self) -> Result<Operator> {
        let Name { mut text, mut span } = self.name("an operator such as `where`")?;
        while self.peek().text == "-"
            && self.peek().span.start == span.end
            && self.ahead(1).kind == TokenKind::Word
        {
            self.advance();
            text = format!("{text}-{}", self.advance().text);
            span = self.since(span);
        }
        match OPERATORS.iter().find(|(name, _)| *name == text) {
            Some(_) if self.peek().text == "hint" && self.ahead(1).text == "." => {
                Err(unsupported(self.peek().span, "hints"))
            }
            Some((_, read)) => read(self),
            None if is_among(OTHER_OPERATORS, &text) => {
                Err(unsupported(span, &format!("the `{text}` operator")))
            }
            None => {
                let hint = suggest(&text, "operators", OPERATORS.iter().map(|(name, _)| *name));
                Err(Problem::new(span, format!("there is no operator `{text}`; {hint}")))
            }
        }
    }

    fn named(&mut self) -> Result<Named> {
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

    fn summarize(&mut self) -> Result<Operator> {
        let aggregates =
            if self.peek().text == "by" { Vec::new() } else { self.list(Self::named)? };
        let by = if self.eat("by") { self.list(Self::named)? } else { Vec::new() };
        Ok(Operator::Summarize { aggregates, by })
    }

    /// Keys are descending by default, and nulls are the least values unless placed.
    fn sort_keys(&mut self) -> Result<Vec<SortKey>> {
        self.expect("by")?;
        self.list(|parser| {
            let expr = parser.expr()?;
            let ascending = !parser.eat("desc") && parser.eat("asc");
            let nulls_first = match parser.eat("nulls") {
                false => ascending,
                true if parser.eat("first") => true,
                true if parser.eat("last") => false,
                true => return Err(parser.expected("`first` or `last`")),
            };
            Ok(SortKey { expr, ascending, nulls_first })
        })
    }
}
