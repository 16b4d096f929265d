//! Scalar expressions. From loosest to tightest: `or`, `and`, equality, order, sums, products, string
//! tests, signs, and access to what is inside a value.

use serde_json::Value as Json;

use super::{Parser, Result};
use crate::lexer::TokenKind;
use crate::{BinaryOp, Expr, ExprKind, ListTest, Literal, TextMatch, TextTest};

const EQUALITY: u8 = 0;
const SUM: u8 = 2;
const STRING_TEST: u8 = 4;

/// A binary operator and how tightly it binds.
fn binary_operator(text: &str) -> Option<(BinaryOp, u8)> {
    Some(match text {
        "==" => (BinaryOp::Equal, EQUALITY),
        "!=" | "<>" => (BinaryOp::NotEqual, EQUALITY),
        "<" => (BinaryOp::Less, 1),
        "<=" => (BinaryOp::LessOrEqual, 1),
        ">" => (BinaryOp::Greater, 1),
        ">=" => (BinaryOp::GreaterOrEqual, 1),
        "+" => (BinaryOp::Add, SUM),
        "-" => (BinaryOp::Subtract, SUM),
        "*" => (BinaryOp::Multiply, 3),
        "/" => (BinaryOp::Divide, 3),
        "%" => (BinaryOp::Modulo, 3),
        "=~" => (BinaryOp::EqualIgnoringCase, STRING_TEST),
        "!~" => (BinaryOp::NotEqualIgnoringCase, STRING_TEST),
        _ => return None,
    })
}

fn text_test(word: &str) -> Option<TextTest> {
    let (plain, negated) = word.strip_prefix('!').map_or((word, false), |plain| (plain, true));
    let (plain, minds_case) =
        plain.strip_suffix("_cs").map_or((plain, false), |plain| (plain, true));
    let (_, kind) = TextMatch::NAMED.into_iter().find(|(name, _)| *name == plain)?;
    Some(TextTest { kind, minds_case, negated })
}

fn list_test(word: &str) -> Option<ListTest> {
    Some(match word {
        "in" | "!in" => ListTest::Equal,
        "in~" | "!in~" => ListTest::EqualIgnoringCase,
        "has_any" => ListTest::HasAny,
        "has_all" => ListTest::HasAll,
        _ => return None,
    })
}

impl Parser<'_> {
    pub(super) fn expr(&mut self) -> Result<Expr> {
        let all = |parser: &mut Self| {
            parser.chain("and", ExprKind::And, |parser| parser.binary(EQUALITY))
        };
        self.chain("or", ExprKind::Or, all)
    }

    /// An expression without a comparison.
    pub(super) fn sum(&mut self) -> Result<Expr> {
        self.binary(SUM)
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

    /// An operand, and the operators after it that bind at least as tightly as `loosest`.
    fn binary(&mut self, loosest: u8) -> Result<Expr> {
        let (outer_depth, first) = (self.depth, self.peek().span);
        let mut left = self.operand()?;
        loop {
            let word = self.peek().text;
            let negated = word.starts_with('!');
            let kind = if let Some((op, binding)) =
                binary_operator(word).filter(|(_, binding)| *binding >= loosest)
            {
                self.advance();
                ExprKind::Binary(left.into(), op, self.binary(binding + 1)?.into())
            } else if let Some(test) = text_test(word).filter(|_| loosest <= STRING_TEST) {
                self.advance();
                if test.kind == TextMatch::Regex {
                    self.expect("regex")?;
                }
                ExprKind::Text(left.into(), test, self.operand()?.into())
            } else if let Some(test) = list_test(word).filter(|_| loosest == EQUALITY) {
                self.advance();
                let list = self.in_parentheses(|parser| parser.list(Self::piped))?;
                ExprKind::In { value: left.into(), list, test, negated }
            } else if loosest == EQUALITY && (self.eat("between") || self.eat("!between")) {
                let (low, (), high) =
                    self.in_parentheses(|p| Ok((p.expr()?, p.expect("..")?, p.expr()?)))?;
                ExprKind::Between {
                    value: left.into(),
                    low: low.into(),
                    high: high.into(),
                    negated,
                }
            } else {
                break;
            };
            left = Expr { kind, span: self.since(first) };
            self.deepen()?;
        }
        self.depth = outer_depth;
        Ok(left)
    }

    pub(super) fn operand(&mut self) -> Result<Expr> {
        let (outer_depth, first) = (self.depth, self.peek().span);
        let mut value = self.primary()?;
        loop {
            let index = if self.is_next("[") {
                self.between(["[", "]"], Self::expr)?
            } else if self.eat(".") {
                let name = self.name("the name of a property")?;
                Expr { kind: ExprKind::Literal(Literal::String(name.text)), span: name.span }
            } else {
                self.depth = outer_depth;
                return Ok(value);
            };
            value =
                Expr { kind: ExprKind::Index(value.into(), index.into()), span: self.since(first) };
            self.deepen()?;
        }
    }

    fn primary(&mut self) -> Result<Expr> {
        let first = self.peek().clone();
        let is_call = self.ahead(1).text == "(";
        let kind = match (first.kind, first.text) {
            (_, "(") => return self.in_parentheses(Self::piped),
            (_, "*") => (self.advance(), ExprKind::Star).1,
            (_, sign @ ("-" | "+")) => {
                self.advance();
                self.deepen()?;
                let operand = self.operand()?;
                if sign == "-" { ExprKind::Negate(operand.into()) } else { operand.kind }
            }
            (TokenKind::Literal(Literal::String(_)), _) => {
                ExprKind::Literal(Literal::String(self.string("a string")?))
            }
            (TokenKind::Literal(literal), _) => (self.advance(), ExprKind::Literal(literal)).1,
            (_, "dynamic") if is_call => ExprKind::Literal(Literal::Dynamic(self.json()?)),
            (_, "typeof") if is_call => {
                self.advance();
                ExprKind::Type(self.in_parentheses(Self::column_type)?)
            }
            _ => match self.name("a column, a value or a function")? {
                function if self.is_next("(") => {
                    ExprKind::Call { function, args: self.arguments()? }
                }
                name => ExprKind::Name(name.text),
            },
        };
        Ok(Expr { kind, span: self.since(first.span) })
    }

    /// JSON, in which KQL's own literals may stand.
    fn json(&mut self) -> Result<Json> {
        if self.eat("dynamic") {
            return self.in_parentheses(Self::json);
        } else if self.eat("null") {
            return Ok(Json::Null);
        } else if self.is_next("[") {
            return self.bracketed(["[", "]"], Self::json).map(Json::Array);
        } else if self.is_next("{") {
            let member = |p: &mut Self| {
                Ok((p.string("a key in quotes")?, p.expect(":").and_then(|()| p.json())?))
            };
            return Ok(self.bracketed(["{", "}"], member)?.into_iter().collect());
        }
        let sign: i8 = if self.eat("-") { -1 } else { 1 };
        let TokenKind::Literal(literal) = self.peek().kind.clone() else {
            return Err(self.expected("a constant"));
        };
        let json = match literal {
            Literal::Int(number) => (i64::from(number) * i64::from(sign)).into(),
            Literal::Long(number) => number.wrapping_mul(sign.into()).into(),
            Literal::Real(number) => (number * f64::from(sign)).into(),
            Literal::Decimal(digits) => {
                digits.parse().ok().map(|number: f64| number * f64::from(sign)).into()
            }
            Literal::Timespan(span) => {
                windrow_model::Timespan(span.0 * i128::from(sign)).to_string().into()
            }
            _ if sign < 0 => return Err(self.expected("a number")),
            Literal::String(_) => return self.string("a string").map(Json::from),
            Literal::Bool(flag) => flag.into(),
            Literal::Guid(text) => text.into(),
            Literal::Datetime(time) => time.in_ticks().into(),
            Literal::Null(_) | Literal::Dynamic(_) => Json::Null,
        };
        self.advance();
        Ok(json)
    }
}
