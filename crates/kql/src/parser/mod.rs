//! Recursive descent over tokens. `statements` reads queries and functions, `operators` and `tables`
//! pipelines, `expressions` scalars, and `commands` what starts with a dot.

pub(crate) mod commands;
mod expressions;
mod operators;
mod statements;
mod tables;
#[cfg(test)]
mod tests;

pub use operators::operator_names;
use windrow_model::text::suggest;
use windrow_model::{Column, ColumnType, Schema};

use crate::lexer::{Token, TokenKind, tokenize};
use crate::{
    KqlError, Literal, MAX_DEPTH, MAX_TEXT_BYTES, Name, Pattern, Problem, Properties, Span,
};

type Result<T> = std::result::Result<T, Problem>;

pub(crate) struct Parser<'a> {
    text: &'a str,
    /// Ends with [`TokenKind::End`] or [`TokenKind::Invalid`], which are never passed.
    tokens: Vec<Token<'a>>,
    position: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    pub(crate) fn read_all<T>(
        text: &'a str,
        read: fn(&mut Self) -> Result<T>,
    ) -> std::result::Result<T, KqlError> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(
                Problem::new(Span::default(), "the query is over 16 MiB; split it").in_text(text)
            );
        }
        let mut parser = Parser { text, tokens: tokenize(text), position: 0, depth: 0 };
        let all = read(&mut parser).and_then(|all| match (parser.eat(";"), &parser.peek().kind) {
            (_, TokenKind::End) => Ok(all),
            _ => Err(parser.expected("`|` or the end of the query")),
        });
        all.map_err(|problem| problem.in_text(text))
    }

    fn peek(&self) -> &Token<'a> {
        self.ahead(0)
    }

    fn ahead(&self, distance: usize) -> &Token<'a> {
        &self.tokens[(self.position + distance).min(self.tokens.len() - 1)]
    }

    fn advance(&mut self) -> Token<'a> {
        let token = self.peek().clone();
        self.position += usize::from(self.position + 1 < self.tokens.len());
        token
    }

    /// The span from `first` through the last token read.
    fn since(&self, first: Span) -> Span {
        Span { start: first.start, end: self.end_of_last().max(first.end) }
    }

    fn end_of_last(&self) -> usize {
        self.position.checked_sub(1).map_or(0, |last| self.tokens[last].span.end)
    }

    /// Whether no space comes before the next token.
    fn is_adjacent(&self) -> bool {
        self.peek().span.start == self.end_of_last()
    }

    fn is_next(&self, text: &str) -> bool {
        self.peek().text == text
    }

    /// Reads the word or symbol `text` if it is next.
    fn eat(&mut self, text: &str) -> bool {
        let is_next = self.is_next(text) && self.position + 1 < self.tokens.len();
        self.position += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    fn expected(&self, what: &str) -> Problem {
        let token = self.peek();
        let found = match (&token.kind, token.text) {
            (TokenKind::Invalid(why), _) => return Problem::new(token.span, why),
            (_, "") => "the end of the query".to_owned(),
            (_, "=") => "`=`; compare with `==`".to_owned(),
            (_, "&" | "AND") => format!("`{}`; write `and`", token.text),
            (_, "OR") => "`OR`; write `or`".to_owned(),
            (_, text) => format!("`{}`", text.chars().take(40).collect::<String>()),
        };
        Problem::new(token.span, format!("expected {what}, found {found}"))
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

    fn between<T>(
        &mut self,
        [open, close]: [&str; 2],
        inside: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.expect(open)?;
        let depth = self.depth;
        self.deepen()?;
        let inside = inside(self)?;
        self.depth = depth;
        self.expect(close).map(|()| inside)
    }

    fn in_parentheses<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.between(["(", ")"], inside)
    }

    /// One or more of `item`, with commas between.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of `item` in `brackets`, with commas between and perhaps after.
    fn bracketed<T>(
        &mut self,
        brackets: [&str; 2],
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.between(brackets, |parser| {
            let mut items = Vec::new();
            while !parser.is_next(brackets[1]) {
                items.push(item(parser)?);
                if !parser.eat(",") {
                    break;
                }
            }
            Ok(items)
        })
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

    /// A word that may have hyphens in it, such as `project-away`.
    fn keyword(&mut self, what: &str) -> Result<Name> {
        let mut name = self.name(what)?;
        while self.is_next("-") && self.is_adjacent() && self.ahead(1).kind == TokenKind::Word {
            self.advance();
            name = Name {
                text: format!("{}-{}", name.text, self.advance().text),
                span: self.since(name.span),
            };
        }
        Ok(name)
    }

    fn pattern(&mut self) -> Result<Pattern> {
        let first = self.peek().span;
        let mut text = if self.eat("*") { "*".to_owned() } else { self.name("a name")?.text };
        let mut is_wild = first.end - first.start == 1 && text == "*";
        while self.is_adjacent()
            && (self.is_next("*")
                || is_wild
                    && self.peek().text.starts_with(|c: char| c.is_alphanumeric() || c == '_')
                    && self.position + 1 < self.tokens.len())
        {
            text += self.advance().text;
            is_wild = true;
        }
        Ok(Pattern { name: Name { text, span: self.since(first) }, is_wild })
    }

    /// Adjacent strings are one.
    fn string(&mut self, what: &str) -> Result<String> {
        let mut all = None::<String>;
        while let TokenKind::Literal(Literal::String(more)) = &self.peek().kind {
            all.get_or_insert_default().push_str(more);
            self.advance();
        }
        all.ok_or_else(|| self.expected(what))
    }

    fn column_type(&mut self) -> Result<ColumnType> {
        let name = self.name("a type such as long")?;
        name.text.parse().map_err(|unknown| Problem::new(name.span, format!("{unknown}")))
    }

    /// `(name:type, ...)`, in which a `*` says nothing.
    fn schema(&mut self) -> Result<Schema> {
        let mut names = std::collections::HashSet::new();
        let columns = self.bracketed(["(", ")"], |parser| {
            if parser.eat("*") {
                return Ok(None);
            }
            let name = parser.name("the name of a column")?;
            if !names.insert(name.text.clone()) {
                return Err(Problem::new(
                    name.span,
                    format!("there are two columns called `{}`; rename one", name.text),
                ));
            }
            parser.expect(":")?;
            Ok(Some(Column::new(name.text, parser.column_type()?)))
        })?;
        Ok(Schema { columns: columns.into_iter().flatten().collect() })
    }

    /// The text of a word or a literal that sets an option.
    fn setting(&mut self) -> Result<String> {
        let (first, is_negative) = (self.peek().span, self.eat("-"));
        match self.peek().kind.clone() {
            TokenKind::Literal(Literal::String(_)) => self.string("a value"),
            TokenKind::Literal(Literal::Datetime(time)) => Ok((self.advance(), time.to_string()).1),
            TokenKind::Literal(_) => Ok(self.text[first.start..self.advance().span.end].to_owned()),
            _ if is_negative => Err(self.expected("a number")),
            _ => Ok(self.name("a value")?.text),
        }
    }

    /// The `name=value` pairs that may follow an operator's name. Hints change no result, and are dropped.
    fn options(&mut self, known: &[&str]) -> Result<Options> {
        let mut options = Vec::new();
        loop {
            let is_hint =
                self.is_next("hint") && self.ahead(1).text == "." && self.ahead(3).text == "=";
            if !(is_hint || known.contains(&self.peek().text) && self.ahead(1).text == "=") {
                return Ok(Options(options));
            }
            self.position += if is_hint { 2 } else { 0 };
            let name = self.advance().text.to_owned();
            self.advance();
            let first = self.peek().span;
            let value = Name { text: self.setting()?, span: self.since(first) };
            options.extend((!is_hint).then_some((name, value)));
        }
    }

    /// `with (name = value, ...)`, if that is next.
    fn properties(&mut self) -> Result<Properties> {
        if !self.eat("with") {
            return Ok(Vec::new());
        }
        self.bracketed(["(", ")"], |parser| {
            let name = parser.name("the name of a property")?;
            parser.expect("=")?;
            Ok((name, parser.setting()?))
        })
    }
}

struct Options(Vec<(String, Name)>);

impl Options {
    fn get(&self, name: &str) -> Option<Name> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value.clone())
    }

    /// The first of `choices` is the default.
    fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        self.get(name).map_or(Ok(choices[0].1), |given| choose(&given, name, choices))
    }
}

fn choose<T: Copy>(given: &Name, what: &str, choices: &[(&str, T)]) -> Result<T> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&given.text));
    found.map(|(_, value)| *value).ok_or_else(|| {
        let hint = suggest(&given.text, "choices", choices.iter().map(|(name, _)| *name));
        Problem::new(given.span, format!("there is no {what} `{}`; {hint}", given.text))
    })
}

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// Valid KQL that Windrow does not run is refused by name, and never answered differently.
fn unsupported(span: Span, what: &str) -> Problem {
    Problem::new(span, format!("Windrow does not support {what}"))
}
