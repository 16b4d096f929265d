//! Text to tokens. Literals are read whole here, because the inside of one such as
//! `datetime(2024-01-31 10:20)` is not made of tokens.

use windrow_model::{ColumnType, Timespan};

use crate::{Literal, Span};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum TokenKind {
    /// A name or a keyword, with the `!` and `~` of an operator such as `!in~`.
    Word,
    /// Punctuation. One that the grammar lacks is refused by the parser, which knows the context.
    Symbol,
    Literal(Literal),
    /// Text that is no token, and why. The parser reports it if it gets that far.
    Invalid(String),
    End,
}

#[derive(Debug, Clone)]
pub(crate) struct Token<'a> {
    pub(crate) kind: TokenKind,
    pub(crate) text: &'a str,
    pub(crate) span: Span,
}

type Lexed = Result<(TokenKind, usize), (String, usize)>;

/// The last token is the end, or else the first that cannot be read.
pub(crate) fn tokenize(text: &str) -> Vec<Token<'_>> {
    let mut tokens: Vec<Token> = Vec::new();
    let mut rest = skip_blanks(text);
    loop {
        let start = text.len() - rest.len();
        let (kind, length) =
            next_token(rest).unwrap_or_else(|(why, length)| (TokenKind::Invalid(why), length));
        let is_last = matches!(kind, TokenKind::End | TokenKind::Invalid(_));
        tokens.push(Token {
            kind,
            text: &rest[..length],
            span: Span { start, end: start + length },
        });
        if is_last {
            return tokens;
        }
        rest = skip_blanks(&rest[length..]);
    }
}

pub(crate) fn skip_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{FEFF}');
        if !text.starts_with("//") {
            return text;
        }
        text = text.trim_start_matches(|c| c != '\n');
    }
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '$')
}

fn run_of(text: &str, accept: impl Fn(char) -> bool) -> usize {
    text.find(|c| !accept(c)).unwrap_or(text.len())
}

fn next_token(text: &str) -> Lexed {
    let Some(first) = text.chars().next() else { return Ok((TokenKind::End, 0)) };
    let unmasked = text.strip_prefix(['h', 'H']).unwrap_or(text);
    let opening = unmasked.strip_prefix('@').unwrap_or(unmasked);
    if opening.starts_with(['\'', '"']) || text.starts_with("```") {
        return string(text, text.len() - opening.len(), opening.len() < unmasked.len());
    } else if let Some(guid) = text
        .get(..36)
        .filter(|_| text.as_bytes()[8] == b'-')
        .and_then(|bare| bare.parse::<uuid::Uuid>().ok())
    {
        return Ok((TokenKind::Literal(Literal::Guid(guid.to_string())), 36));
    } else if first.is_ascii_digit() {
        return number(text);
    } else if matches!(first, '‘' | '’' | '“' | '”') {
        return Err((
            "this is a typographic quote; use a plain ' or \"".to_owned(),
            first.len_utf8(),
        ));
    }
    let bang = usize::from(first == '!');
    match bang + run_of(&text[bang..], is_word_char) {
        length if length > bang => word(text, length),
        _ => {
            let pairs = ["==", "!=", "<>", "<=", ">=", "=~", "!~", "..", "<|"];
            let is_pair = pairs.iter().any(|pair| text.starts_with(pair));
            Ok((TokenKind::Symbol, if is_pair { 2 } else { first.len_utf8() }))
        }
    }
}

fn word(text: &str, length: usize) -> Lexed {
    let (word, after) = text.split_at(length);
    let kind = match word {
        "true" | "True" | "TRUE" => return Ok((TokenKind::Literal(Literal::Bool(true)), length)),
        "false" | "False" | "FALSE" => {
            return Ok((TokenKind::Literal(Literal::Bool(false)), length));
        }
        "in" | "!in" if after.starts_with('~') => return Ok((TokenKind::Word, length + 1)),
        "bool" | "boolean" | "int" | "long" | "real" | "double" | "decimal" | "guid" | "uuid"
        | "datetime" | "date" | "timespan" | "time" => {
            word.parse().map_err(|_| (String::new(), length))?
        }
        _ => return Ok((TokenKind::Word, length)),
    };
    let Some(inside) = after.trim_start_matches(' ').strip_prefix('(') else {
        return Ok((TokenKind::Word, length));
    };
    let close =
        inside.find(')').ok_or_else(|| (format!("this `{word}(` has no closing `)`"), length))?;
    let length = text.len() - inside.len() + close + 1;
    let literal = typed_literal(kind, inside[..close].trim().trim_matches(['\'', '"']));
    Ok((TokenKind::Literal(literal.map_err(|why| (why, length))?), length))
}

fn typed_literal(kind: ColumnType, text: &str) -> Result<Literal, String> {
    let wrong =
        |example: &str| format!("{text:?} is not a value of this type; write it like {example}");
    Ok(match kind {
        _ if text == "null" || text.is_empty() => Literal::Null(kind),
        ColumnType::Bool => Literal::Bool(match text.to_lowercase().as_str() {
            "true" | "1" => true,
            "false" | "0" => false,
            _ => return Err(wrong("bool(true)")),
        }),
        ColumnType::Int => Literal::Int(text.parse().map_err(|_| wrong("int(42)"))?),
        ColumnType::Decimal { .. } if text.parse().is_ok_and(f64::is_finite) => {
            Literal::Decimal(text.to_owned())
        }
        ColumnType::Decimal { .. } => return Err(wrong("decimal(1.5)")),
        ColumnType::Long => Literal::Long(text.parse().map_err(|_| wrong("long(42)"))?),
        ColumnType::Real => {
            Literal::Real(text.parse().map_err(|_| wrong("real(1.5) or real(nan)"))?)
        }
        ColumnType::Guid => {
            let guid = text
                .parse::<uuid::Uuid>()
                .map_err(|_| wrong("guid(74be27de-1e4e-49d9-b579-fe0b331d3642)"))?;
            Literal::Guid(guid.to_string())
        }
        ColumnType::Datetime(_) => {
            Literal::Datetime(text.parse().map_err(|error| format!("{error}"))?)
        }
        // A bare number is days.
        _ => {
            let span = text
                .parse()
                .or_else(|error| format!("{text}d").parse().map_err(|_| format!("{error}")));
            Literal::Timespan(span?)
        }
    })
}

fn number(text: &str) -> Lexed {
    let digits = |from: usize| from + run_of(&text[from..], |c| c.is_ascii_digit());
    let mut length = digits(0);
    // `1..2` is a range, and not a real followed by a dot.
    if text[length..].starts_with('.') && !text[length..].starts_with("..") {
        length = digits(length + 1);
    }
    if let Some(exponent) = text[length..].strip_prefix(['e', 'E']) {
        length = digits(text.len() - exponent.strip_prefix(['+', '-']).unwrap_or(exponent).len());
    }
    let end = length + run_of(&text[length..], is_word_char);
    let written = &text[..end];
    let literal = if let Some(hex) = written.strip_prefix("0x") {
        u64::from_str_radix(hex, 16).ok().map(|bits| Literal::Long(bits as i64))
    } else if end > length {
        let span = written.parse::<Timespan>().map_err(|error| (error.to_string(), end))?;
        Some(Literal::Timespan(span))
    } else if written.contains(['.', 'e', 'E']) {
        written.parse().ok().map(Literal::Real)
    } else {
        written.parse().ok().map(Literal::Long)
    };
    let wrong = || ("this number does not fit a long or a real".to_owned(), end);
    Ok((TokenKind::Literal(literal.ok_or_else(wrong)?), end))
}

/// A string whose opening quote is at `opening`. A verbatim one has no escapes but a doubled quote.
fn string(text: &str, opening: usize, is_verbatim: bool) -> Lexed {
    let unclosed = || ("this string has no closing quote".to_owned(), opening + 1);
    let done = |value: String, length| Ok((TokenKind::Literal(Literal::String(value)), length));
    if let Some(inside) = text.strip_prefix("```") {
        let length = inside.find("```").ok_or_else(|| (unclosed().0, 3))?;
        return done(inside[..length].to_owned(), length + 6);
    }
    let mut rest = text[opening..].chars();
    let quote = rest.next().ok_or_else(unclosed)?;
    let mut value = String::new();
    loop {
        match rest.next().filter(|c| *c != '\n').ok_or_else(unclosed)? {
            c if c == quote && is_verbatim && rest.as_str().starts_with(quote) => {
                value.extend(rest.next())
            }
            c if c == quote => return done(value, text.len() - rest.as_str().len()),
            '\\' if !is_verbatim => value.push(escape(&mut rest).ok_or_else(|| {
                let why =
                    "this string has an unknown escape; double the backslash, or write @'...'";
                (why.to_owned(), text.len() - rest.as_str().len())
            })?),
            c => value.push(c),
        }
    }
}

fn escape(rest: &mut std::str::Chars) -> Option<char> {
    match rest.next()? {
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        '0' => Some('\0'),
        'u' => char::from_u32(u32::from_str_radix(&rest.take(4).collect::<String>(), 16).ok()?),
        c @ ('\\' | '\'' | '"') => Some(c),
        _ => None,
    }
}
