//! Where rows come from, and the operators that bring several tables together.

use super::{Parser, Result, is_among, unsupported};
use crate::lexer::TokenKind;
use crate::{
    Expr, ExprKind, Join, JoinKind, MAX_OPERATORS, Name, Operator, Problem, Source, Union, UnionLeg,
};

const JOIN_KINDS: &[(&str, JoinKind)] = &[
    ("innerunique", JoinKind::InnerUnique),
    ("inner", JoinKind::Inner),
    ("leftouter", JoinKind::LeftOuter),
    ("rightouter", JoinKind::RightOuter),
    ("fullouter", JoinKind::FullOuter),
    ("leftsemi", JoinKind::LeftSemi),
    ("rightsemi", JoinKind::RightSemi),
    ("leftanti", JoinKind::LeftAnti),
    ("anti", JoinKind::LeftAnti),
    ("leftantisemi", JoinKind::LeftAnti),
    ("rightanti", JoinKind::RightAnti),
    ("rightantisemi", JoinKind::RightAnti),
];

impl Parser<'_> {
    /// A scalar, or a table and the operators after it.
    pub(super) fn piped(&mut self) -> Result<Expr> {
        let first = self.peek().span;
        let mut head = match self.source()? {
            Some(source) => Expr { kind: ExprKind::Source(source.into()), span: self.since(first) },
            None => self.expr()?,
        };
        if self.eat("datascope") {
            self.expect("=")?;
            let scoped = Source::Scoped(head, self.data_scope()?);
            head = Expr { kind: ExprKind::Source(scoped.into()), span: self.since(first) };
        }
        self.operators_after(head)
    }

    pub(super) fn operators_after(&mut self, head: Expr) -> Result<Expr> {
        let mut operators = Vec::new();
        while self.eat("|") {
            if operators.len() == MAX_OPERATORS {
                let message = format!("a query may have {MAX_OPERATORS} operators; combine some");
                return Err(Problem::new(self.peek().span, message));
            }
            operators.push(self.operator()?);
        }
        let span = self.since(head.span);
        Ok(if operators.is_empty() {
            head
        } else {
            Expr { kind: ExprKind::Pipe(head.into(), operators), span }
        })
    }

    fn source(&mut self) -> Result<Option<Source>> {
        let (word, next) = (self.peek().clone(), self.ahead(1).clone());
        // Any of these words is also a fair name for a table or a column.
        let is_name =
            matches!(next.text, "|" | ";" | "" | ")" | "," | "}" | "==" | "!=" | "datascope");
        let read = match word.text {
            _ if is_name => return Ok(None),
            "print" => |parser: &mut Self| Ok(Source::Print(parser.list(Self::named)?)),
            "datatable" => |parser: &mut Self| {
                Ok(Source::Datatable(parser.schema()?, parser.bracketed(["[", "]"], Self::expr)?))
            },
            "range" if self.ahead(2).text == "from" || next.text == "[" => Self::range,
            "union" => |parser: &mut Self| parser.union().map(Source::Union),
            other
                if is_among("externaldata find search evaluate", other)
                    && (next.kind != TokenKind::Symbol || next.text == "(") =>
            {
                return Err(unsupported(word.span, &format!("`{other}`")));
            }
            _ => return Ok(None),
        };
        self.advance();
        read(self).map(Some)
    }

    fn range(&mut self) -> Result<Source> {
        let column = self.name("the name of a column")?;
        let mut after = |word| self.expect(word).and_then(|()| self.expr());
        Ok(Source::Range(column, [after("from")?, after("to")?, after("step")?].into()))
    }

    pub(super) fn union(&mut self) -> Result<Union> {
        let options = self.options(&["kind", "withsource", "isfuzzy"])?;
        let legs = self.list(|parser| {
            let start = parser.position;
            match parser.pattern() {
                Ok(pattern) if pattern.is_wild => Ok(UnionLeg::Tables(pattern)),
                _ => {
                    parser.position = start;
                    parser.operand().map(UnionLeg::Rows)
                }
            }
        })?;
        Ok(Union {
            legs,
            is_inner: options.choice("kind", &[("outer", false), ("inner", true)])?,
            is_fuzzy: options.choice("isfuzzy", &[("false", false), ("true", true)])?,
            source_column: options.get("withsource"),
        })
    }

    pub(super) fn join(&mut self, is_lookup: bool) -> Result<Operator> {
        let lookup_kinds = [("leftouter", JoinKind::LeftOuter), ("inner", JoinKind::Inner)];
        let kind = self
            .options(&["kind"])?
            .choice("kind", if is_lookup { &lookup_kinds } else { JOIN_KINDS })?;
        let right = self.operand()?;
        self.expect("on")?;
        let mut on = Vec::new();
        self.join_conditions(&mut on)?;
        Ok(Operator::Join(Join { kind, right, on, is_lookup }))
    }

    fn join_conditions(&mut self, on: &mut Vec<(Name, Name)>) -> Result<()> {
        loop {
            if self.is_next("(") {
                self.in_parentheses(|parser| parser.join_conditions(on))?;
            } else if let side @ ("$left" | "$right") = self.peek().text {
                let first = self.side_column(side)?;
                if !self.eat("==") {
                    return Err(self.expected("`==`, since a join matches only equal values"));
                }
                on.push(match side {
                    "$left" => (first, self.side_column("$right")?),
                    _ => (self.side_column("$left")?, first),
                });
            } else {
                let name = self.name("a column, or $left.A == $right.B")?;
                on.push((name.clone(), name));
            }
            if !self.eat(",") && !self.eat("and") {
                return Ok(());
            }
        }
    }

    fn side_column(&mut self, side: &str) -> Result<Name> {
        self.expect(side)?;
        self.eat(".");
        self.name("the name of a column")
    }
}
