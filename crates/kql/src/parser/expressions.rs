//! Scalar expressions. From loosest to tightest: `or`, `and`, equality, order, sums, products, signs.

use super::{Parser, Result, unsupported};
use crate::lexer::TokenKind;
use crate::{BinaryOp, Expr, ExprKind, Literal, MAX_DEPTH, Problem};

const EQUALITY: u8 = 0;

/// A binary operator and how tightly it binds.
fn binary_operator(text: &str) -> Option<(BinaryOp, u8)> {
    Some(match text {
        "==" => (BinaryOp::Equal, EQUALITY),
        "!=" | "<>" => (BinaryOp::NotEqual, EQUALITY),
        "=~" => (BinaryOp::EqualIgnoringCase, EQUALITY),
        "!~" => (BinaryOp::NotEqualIgnoringCase, EQUALITY),
        "<" => (BinaryOp::Less, 1),
        "<=" => (BinaryOp::LessOrEqual, 1),
        ">" => (BinaryOp::Greater, 1),
        ">=" => (BinaryOp::GreaterOrEqual, 1),
        "+" => (BinaryOp::Add, 2),
        "-" => (BinaryOp::Subtract, 2),
        "*" => (BinaryOp::Multiply, 3),
        "/" => (BinaryOp::Divide, 3),
        "%" => (BinaryOp::Modulo, 3),
        _ => return None,
    })
}

fn is_string_predicate(word: &str) -> bool {
    let plain = word.trim_start_matches('!').trim_end_matches("_cs");
    let all = "has has_any has_all hasprefix hassuffix contains startswith endswith matches";
    all.split(' ').any(|known| known == plain)
}

impl Parser<'_> {
    pub(super) fn expr(&mut self) -> Result<Expr> {
        let all = |parser: &mut Self| {
            parser.chain("and", ExprKind::And, |parser| parser.binary(EQUALITY))
        };
        self.chain("or", ExprKind::Or, all)
    }

    fn chain(
        &mut self,
        word: &str,
        join: fn(Vec<Expr>) -> ExprKind,
        term: impl Fn(&mut Self) -> Result<Expr>,
    ) -> Result<Expr> {
        let mut terms = vec![term(self)?];
        while self.eat(word) {
            terms.push(term(self)?);
        }
        let span = self.since(terms[0].span);
        Ok(if terms.len() == 1 { terms.remove(0) } else { Expr { kind: join(terms), span } })
    }

    fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth <= MAX_DEPTH {
            return Ok(());
        }
        let message =
            format!("this nests over {MAX_DEPTH} deep; compute a part of it with `extend`");
        Err(Problem::new(self.peek().span, message))
    }

    /// An operand, and the operators after it that bind at least as tightly as `loosest`.
    fn binary(&mut self, loosest: u8) -> Result<Expr> {
        let (outer_depth, first) = (self.depth, self.peek().span);
        let mut left = self.operand()?;
        loop {
            let word = self.peek().text;
            let negated = word.starts_with('!');
            let kind = match (binary_operator(word), word.trim_start_matches('!')) {
                (Some((op, binding)), _) if binding >= loosest => {
                    self.advance();
                    ExprKind::Binary(left.into(), op, self.binary(binding + 1)?.into())
                }
                (None, "in" | "in~") if loosest == EQUALITY => {
                    self.advance();
                    let list = self.in_parentheses(|parser| parser.list(Self::expr))?;
                    ExprKind::In {
                        value: left.into(),
                        list,
                        negated,
                        ignore_case: word.ends_with('~'),
                    }
                }
                (None, "between") if loosest == EQUALITY => {
                    self.advance();
                    let (low, (), high) =
                        self.in_parentheses(|p| Ok((p.expr()?, p.expect("..")?, p.expr()?)))?;
                    ExprKind::Between {
                        value: left.into(),
                        low: low.into(),
                        high: high.into(),
                        negated,
                    }
                }
                _ if is_string_predicate(word) => {
                    return Err(unsupported(self.peek().span, &format!("`{word}`")));
                }
                (None, "." | "[") => {
                    let what = "property access (a column with a dot in its name is ['a.b'])";
                    return Err(unsupported(self.peek().span, what));
                }
                _ => break,
            };
            left = Expr { kind, span: self.since(first) };
            self.deepen()?;
        }
        self.depth = outer_depth;
        Ok(left)
    }

    fn in_parentheses<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        self.deepen()?;
        let inside = inside(self)?;
        self.depth -= 1;
        self.expect(")").map(|()| inside)
    }

    fn operand(&mut self) -> Result<Expr> {
        let first = self.peek().clone();
        let kind = match (first.kind, first.text) {
            (_, "(") => return self.in_parentheses(Self::expr),
            (_, sign @ ("-" | "+")) => {
                self.advance();
                self.deepen()?;
                let operand = self.operand()?;
                if sign == "-" { ExprKind::Negate(operand.into()) } else { operand.kind }
            }
            (TokenKind::Literal(mut literal), _) => {
                self.advance();
                // Adjacent strings are one.
                while let (Literal::String(all), TokenKind::Literal(Literal::String(more))) =
                    (&mut literal, &self.peek().kind)
                {
                    all.push_str(more);
                    self.advance();
                }
                ExprKind::Literal(literal)
            }
            (_, "dynamic" | "decimal" | "toscalar") if self.ahead(1).text == "(" => {
                return Err(unsupported(first.span, &format!("`{}()`", first.text)));
            }
            _ => match self.name("a column, a value or a function")? {
                function if self.peek().text == "(" => {
                    ExprKind::Call { function, args: self.in_parentheses(Self::arguments)? }
                }
                name => ExprKind::Name(name.text),
            },
        };
        Ok(Expr { kind, span: self.since(first.span) })
    }

    fn arguments(&mut self) -> Result<Vec<Expr>> {
        if self.peek().text == ")" {
            return Ok(Vec::new());
        }
        self.list(|parser| match parser.peek().text {
            "*" => Ok(Expr { kind: ExprKind::Star, span: parser.advance().span }),
            _ => parser.expr(),
        })
    }
}
