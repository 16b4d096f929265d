//! Recursive descent over tokens: `operators` reads pipelines, and `expressions` scalars.

mod expressions;
mod operators;
#[cfg(test)]
mod tests;

use crate::lexer::{Token, TokenKind, tokenize};
use crate::{Literal, MAX_TEXT_BYTES, Name, Pipeline, Problem, Span};

type Result<T> = std::result::Result<T, Problem>;

pub(crate) fn parse(text: &str) -> Result<Pipeline> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(Problem::new(Span { start: 0, end: 0 }, "the query is over 16 MiB; split it"));
    }
    let mut parser = Parser { tokens: tokenize(text)?, position: 0, depth: 0 };
    let pipeline = parser.pipeline()?;
    parser.eat(";");
    match parser.peek().kind {
        TokenKind::End => Ok(pipeline),
        _ => Err(parser.expected("`|` or the end of the query")),
    }
}

struct Parser<'a> {
    /// Ends with [`TokenKind::End`], which is never passed.
    tokens: Vec<Token<'a>>,
    position: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> &Token<'a> {
        self.ahead(0)
    }

    fn ahead(&self, distance: usize) -> &Token<'a> {
        &self.tokens[(self.position + distance).min(self.tokens.len() - 1)]
    }

    fn advance(&mut self) -> Token<'a> {
        let token = self.peek().clone();
        self.position += usize::from(token.kind != TokenKind::End);
        token
    }

    /// The span from `first` through the last token read.
    fn since(&self, first: Span) -> Span {
        first.to(self.tokens[self.position - 1].span)
    }

    /// Reads the word or symbol `text` if it is next.
    fn eat(&mut self, text: &str) -> bool {
        let is_next = self.peek().text == text;
        self.position += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    fn expected(&self, what: &str) -> Problem {
        let token = self.peek();
        let found = match token.text {
            "" => "the end of the query".to_owned(),
            "=" => "`=`; compare with `==`".to_owned(),
            "&" | "AND" => format!("`{}`; write `and`", token.text),
            "OR" => "`OR`; write `or`".to_owned(),
            text => format!("`{}`", text.chars().take(40).collect::<String>()),
        };
        Problem::new(token.span, format!("expected {what}, found {found}"))
    }

    /// One or more of `item`, with commas between.
    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// `name` or `['any name']`, if that is next.
    fn try_name(&mut self) -> Option<Name> {
        let first = self.peek().clone();
        let (text, tokens) = match (&first.kind, &self.ahead(1).kind) {
            (TokenKind::Word, _) if !first.text.contains(['!', '~']) => (first.text.to_owned(), 1),
            (_, TokenKind::Literal(Literal::String(text)))
                if first.text == "[" && self.ahead(2).text == "]" =>
            {
                (text.clone(), 3)
            }
            _ => return None,
        };
        self.position += tokens;
        Some(Name { text, span: self.since(first.span) })
    }

    fn name(&mut self, what: &str) -> Result<Name> {
        self.try_name().ok_or_else(|| self.expected(what))
    }
}

/// Valid KQL that Windrow does not run is refused by name, and never answered differently.
fn unsupported(span: Span, what: &str) -> Problem {
    Problem::new(
        span,
        format!("Windrow does not support {what}; --sql may be able to say the same"),
    )
}
