//! Management commands.

use windrow_model::text::closest;
use windrow_model::{PolicyKind, Timespan};

use super::{Parser, Result, choose, unsupported};
use crate::lexer::TokenKind;
use crate::{
    Block, Command, Entity, Expr, ExprKind, ExtentChoice, Literal, Name, PolicyChange, Problem,
    Request, SetMode, Show, Span, TagTest,
};

const VERBS: &str = "alter alter-merge append clear create create-merge create-or-alter delete drop \
    drop-pretend ingest merge set set-or-append set-or-replace show";

/// Whether `line` starts as a command does, with a dot and a verb.
pub fn starts_with_verb(line: &str) -> bool {
    let verb = line.trim_start().strip_prefix('.').and_then(|rest| rest.split_once(' '));
    verb.is_some_and(|(verb, _)| VERBS.split(' ').any(|known| known == verb))
}

impl Parser<'_> {
    pub(crate) fn request(&mut self) -> Result<Request> {
        let dot = self.peek().span;
        if !self.eat(".") {
            return self.query().map(Request::Query);
        }
        self.deepen()?;
        let verb = self.keyword("a command such as .show tables")?;
        let is_async = self.ahead(1).text != "<|" && self.eat("async");
        let Some(command) = self.command(&verb.text)? else {
            let span = Span { start: dot.start, end: self.peek().span.end };
            let said =
                self.text[span.start..span.end].split_whitespace().collect::<Vec<_>>().join(" ");
            let likely =
                closest(&verb.text, VERBS.split(' ')).filter(|likely| *likely != verb.text);
            let hint =
                likely.map(|likely| format!("; did you mean `.{likely}`?")).unwrap_or_default();
            return Err(unsupported(span, &format!("the command `{said}`{hint}")));
        };
        let results =
            Expr { kind: ExprKind::Name(Request::RESULTS.to_owned()), span: self.since(dot) };
        let is_read_only = matches!(
            command,
            Command::Show(_)
                | Command::Capacity(PolicyChange::Show)
                | Command::Policy { change: PolicyChange::Show, .. }
        );
        // A mistake in a query after a change would be found only when the change is made.
        let result = if is_read_only { self.operators_after(results)? } else { results };
        if self.is_next("|") {
            return Err(Problem::new(
                self.peek().span,
                "only the result of `.show` can be piped into a query",
            ));
        }
        Ok(Request::Command {
            command: command.into(),
            is_async,
            then: Block { statements: Vec::new(), result },
        })
    }

    /// `None` if Windrow lacks it.
    fn command(&mut self, verb: &str) -> Result<Option<Command>> {
        Ok(Some(match verb {
            "create" | "create-merge" if self.eat("table") => {
                let name = self.table()?;
                if !self.is_next("(") {
                    return Ok(None);
                }
                Command::CreateTable {
                    name,
                    columns: self.schema()?,
                    merges: verb != "create",
                    properties: self.properties()?,
                }
            }
            "create" | "create-or-alter" if self.eat("function") => {
                self.create_function(verb != "create")?
            }
            "create" => return self.create_view(),
            "clear" if self.eat("table") => {
                Command::Clear(self.table().and_then(|name| self.expect("data").map(|()| name))?)
            }
            "alter" | "alter-merge" | "delete"
                if matches!(self.entity(), Some((Entity::Table | Entity::View, false))) =>
            {
                let table = self.table()?;
                if verb != "delete" || !self.eat("records") {
                    return self.policy(table, verb);
                }
                let properties = self.properties()?;
                self.expect("<|")?;
                Command::Delete { table, properties, rows: self.query()? }
            }
            "alter" | "alter-merge" | "show" if self.eat("cluster") => {
                if !(self.eat("policy") && self.eat("capacity")) {
                    return Ok(None);
                }
                Command::Capacity(self.policy_change(verb, Self::policy_json)?)
            }
            "show" => return self.show(),
            "drop" | "drop-pretend" if self.eat("extents") || self.eat("extent") => {
                self.drop_extents(verb != "drop")?
            }
            "drop" => {
                let Some((entity, is_plural)) = self.entity() else { return Ok(None) };
                let names = if is_plural {
                    self.bracketed(["(", ")"], Self::table)?
                } else {
                    vec![self.table()?]
                };
                let if_exists = self.eat("ifexists");
                return Ok((self.peek().kind != TokenKind::Word).then_some(Command::Drop {
                    entity,
                    names,
                    if_exists,
                }));
            }
            "merge" => {
                let is_dry_run = self.ahead(1).text != "(" && self.eat("dryrun");
                Command::Merge {
                    table: self.table()?,
                    extents: self.ids()?,
                    is_dry_run,
                    properties: self.properties()?,
                }
            }
            "ingest" => self.ingest()?,
            "set" => self.set(SetMode::Set)?,
            "append" => self.set(SetMode::Append)?,
            "set-or-append" => self.set(SetMode::SetOrAppend)?,
            "set-or-replace" => self.set(SetMode::SetOrReplace)?,
            _ => return Ok(None),
        }))
    }

    fn table(&mut self) -> Result<Name> {
        self.name("a name")
    }

    /// The kind of thing that is named next, and whether in the plural.
    fn entity(&mut self) -> Option<(Entity, bool)> {
        let start = self.position;
        let word = self.keyword("").map(|word| word.text).unwrap_or_default();
        let entity = match word.strip_suffix('s').unwrap_or(&word) {
            "table" => Entity::Table,
            "function" => Entity::Function,
            "materialized-view" => Entity::View,
            _ => {
                self.position = start;
                return None;
            }
        };
        Some((entity, word.ends_with('s')))
    }

    /// One guid, or several in parentheses, each bare or in quotes. There may be none.
    fn ids(&mut self) -> Result<Vec<Name>> {
        let id = |parser: &mut Self| match &parser.peek().kind {
            TokenKind::Literal(Literal::Guid(text) | Literal::String(text)) => {
                Ok(Name { text: text.to_lowercase(), span: parser.advance().span })
            }
            _ => Err(parser.expected("a guid")),
        };
        match self.is_next("(") {
            true => self.in_parentheses(|parser| parser.list(id)),
            false => Ok(id(self).into_iter().collect()),
        }
    }

    /// What `read` reads, as it was written.
    fn written<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<String> {
        let start = self.peek().span.start;
        read(self).map(|_| self.text[start..self.end_of_last()].to_owned())
    }

    fn create_function(&mut self, replaces: bool) -> Result<Command> {
        let (if_not_exists, properties) = (self.eat("ifnotexists"), self.properties()?);
        let (name, parameters) = (self.table()?, self.written(Self::parameters)?);
        Ok(Command::CreateFunction {
            name,
            parameters,
            body: self.written(Self::body)?,
            replaces,
            if_not_exists,
            properties,
        })
    }

    fn create_view(&mut self) -> Result<Option<Command>> {
        let if_not_exists = self.eat("ifnotexists");
        if self.entity() != Some((Entity::View, false)) {
            return Ok(None);
        }
        let (properties, name) = (self.properties()?, self.table()?);
        self.expect("on")?;
        if !self.eat("table") {
            return Ok(None);
        }
        let (source, body) = (self.table()?, self.written(Self::body)?);
        let query = body[1..body.len() - 1].trim().to_owned();
        Ok(Some(Command::CreateView { name, source, query, if_not_exists, properties }))
    }

    fn policy(&mut self, table: Name, verb: &str) -> Result<Option<Command>> {
        if !self.eat("policy") {
            return Ok(None);
        }
        let name = self.name("a kind of policy")?;
        let kind = name.text.parse().map_err(|unknown| {
            Problem::new(name.span, format!("Windrow does not support this policy: {unknown}"))
        })?;
        let change = self.policy_change(verb, |parser| match kind {
            PolicyKind::RowOrder => parser.row_order(),
            PolicyKind::Retention | PolicyKind::Caching if parser.ahead(1).text == "=" => {
                parser.ages()
            }
            _ => parser.policy_json(),
        })?;
        Ok(Some(Command::Policy { table, kind, change }))
    }

    fn policy_json(&mut self) -> Result<String> {
        self.string("the policy's JSON, between ``` marks")
    }

    fn policy_change(
        &mut self,
        verb: &str,
        text: impl FnOnce(&mut Self) -> Result<String>,
    ) -> Result<PolicyChange> {
        Ok(match verb {
            "alter" => PolicyChange::Replace(text(self)?),
            "alter-merge" => PolicyChange::Merge(text(self)?),
            "delete" => PolicyChange::Delete,
            _ => PolicyChange::Show,
        })
    }

    /// `softdelete = 7d recoverability = disabled`, or `hot = 7d, hot_window = a .. b`, as JSON.
    fn ages(&mut self) -> Result<String> {
        let fields = [
            ("softdelete", "SoftDeletePeriod"),
            ("recoverability", "Recoverability"),
            ("hot", "DataHotSpan"),
            ("hotdata", "DataHotSpan"),
            ("hotindex", "IndexHotSpan"),
            ("hot_window", "HotWindows"),
        ];
        let (mut json, mut windows) = (serde_json::json!({}), Vec::new());
        while self.ahead(1).text == "=" {
            let field = choose(&self.name("a setting")?, "setting", &fields)?;
            self.advance();
            let value = match self.peek().kind {
                TokenKind::Literal(Literal::Timespan(span)) => (self.advance(), span.to_string()).1,
                _ => self.setting()?,
            };
            if field == "HotWindows" {
                self.expect("..")?;
                windows.push(serde_json::json!({"MinValue": value, "MaxValue": self.setting()?}));
            } else {
                json[field] = value.into();
            }
            self.eat(",");
        }
        if !windows.is_empty() {
            json["HotWindows"] = windows.into();
        }
        Ok(json.to_string())
    }

    /// `(A asc, B desc)` as the policy's JSON.
    fn row_order(&mut self) -> Result<String> {
        let keys = self.bracketed(["(", ")"], |parser| {
            let column = parser.name("the name of a column")?;
            let order = choose(
                &parser.name("asc or desc")?,
                "direction",
                &[("asc", "Ascending"), ("desc", "Descending")],
            )?;
            Ok(serde_json::json!({"Name": column.text, "Order": order}))
        })?;
        Ok(serde_json::json!({"Keys": keys}).to_string())
    }

    fn show(&mut self) -> Result<Option<Command>> {
        let show = match self.entity() {
            Some((Entity::Table, true)) if self.is_next("(") => {
                let tables = self.bracketed(["(", ")"], Self::table)?;
                self.expect("extents")?;
                self.show_extents(tables)?
            }
            Some((entity, true)) => Show::Entities(entity, None),
            Some((entity, false)) => match self.table()? {
                name if self.is_next("policy") => return self.policy(name, "show"),
                name if self.eat("extents") => self.show_extents(vec![name])?,
                table if self.eat("cslschema") => Show::TableSchema { table, as_json: false },
                table if self.eat("schema") => {
                    ["as", "json"].into_iter().try_for_each(|word| self.expect(word))?;
                    Show::TableSchema { table, as_json: true }
                }
                name => Show::Entities(entity, Some(name)),
            },
            None if self.eat("database") => {
                if !self.is_next("extents") || self.ahead(1).text == "extents" {
                    self.try_name();
                }
                if !self.eat("extents") {
                    return Ok(None);
                }
                match self.eat("partitioning") {
                    true => self.expect("statistics").map(|()| Show::PartitioningStatistics)?,
                    false => self.show_extents(Vec::new())?,
                }
            }
            None if self.eat("operations") => Show::Operations(self.ids()?),
            None if self.eat("commands") => Show::Commands,
            None if self.eat("capacity") => Show::Capacity,
            None if self.eat("version") => Show::Version,
            None => return Ok(None),
        };
        Ok((self.peek().kind != TokenKind::Word && !self.is_next("-"))
            .then_some(Command::Show(show)))
    }

    fn show_extents(&mut self, tables: Vec<Name>) -> Result<Show> {
        let (ids, mut tags) = (self.ids()?, Vec::new());
        let is_hot = self.eat("hot");
        while self.eat(if tags.is_empty() { "where" } else { "and" }) {
            self.expect("tags")?;
            let word = self.peek().text;
            if !["has", "!has", "contains", "!contains"].into_iter().any(|test| self.eat(test)) {
                return Err(self.expected("has or contains"));
            }
            tags.push(TagTest {
                text: self.string("a tag")?,
                is_whole: word.ends_with("has"),
                negated: word.starts_with('!'),
            });
        }
        Ok(Show::Extents { tables, ids, is_hot, tags })
    }

    fn count(&mut self) -> Result<u64> {
        let TokenKind::Literal(Literal::Long(count @ 0..)) = self.peek().kind else {
            return Err(self.expected("a whole number"));
        };
        self.advance();
        Ok(count as u64)
    }

    fn drop_extents(&mut self, pretends: bool) -> Result<Command> {
        let (is_dry_run, ids) = (self.eat("whatif") || pretends, self.ids()?);
        let choice = if !ids.is_empty() {
            ExtentChoice::Listed { ids, table: self.eat("from").then(|| self.table()).transpose()? }
        } else if self.eat("<|") {
            ExtentChoice::Found(self.request()?)
        } else {
            let age = self.eat("older").then(|| {
                let count = i128::from(self.count()?);
                let unit = choose(
                    &self.name("days or hours")?,
                    "unit",
                    &[("days", Timespan::days(1)), ("hours", Timespan::hours(1))],
                )?;
                Ok(Timespan(count * unit.0))
            });
            let (age, ()) = (age.transpose()?, self.expect("from")?);
            let is_all = self.ahead(1).text == "tables" && self.eat("all") && self.eat("tables");
            let table = (!is_all).then(|| self.table()).transpose()?;
            if self.is_next("trim") {
                return Err(unsupported(self.peek().span, "`trim by`"));
            }
            ExtentChoice::Older {
                age,
                table,
                limit: self.eat("limit").then(|| self.count()).transpose()?,
            }
        };
        Ok(Command::DropExtents { choice, is_dry_run })
    }

    fn ingest(&mut self) -> Result<Command> {
        let is_inline = self.eat("inline");
        self.expect("into")?;
        self.position += usize::from(self.is_next("table"));
        let table = self.table()?;
        if !is_inline {
            let path = |parser: &mut Self| parser.string("a path in quotes");
            let paths = if self.is_next("(") {
                self.in_parentheses(|parser| parser.list(path))?
            } else {
                vec![path(self)?]
            };
            return Ok(Command::IngestFiles { table, paths, properties: self.properties()? });
        }
        // The data is not made of tokens: its spaces count, and `//` is no comment.
        let (properties, mark) = (self.properties()?, self.peek().clone());
        let data = match mark.text {
            "<|" => {
                let rest = self.text[mark.span.end..].trim_start_matches([' ', '\t']);
                rest.strip_prefix("\r\n").or(rest.strip_prefix('\n')).unwrap_or(rest).to_owned()
            }
            "[" => bracketed_rows(&self.text[mark.span.start..]).ok_or_else(|| {
                Problem::new(mark.span, "expected rows like [a,1] [b,2] from here")
            })?,
            _ => return Err(self.expected("`<|` and the rows")),
        };
        self.position = self.tokens.len() - 1;
        self.tokens[self.position].kind = TokenKind::End;
        self.tokens[self.position].text = "";
        Ok(Command::IngestInline { table, data, properties })
    }

    fn set(&mut self, mode: SetMode) -> Result<Command> {
        let (table, properties) = (self.table()?, self.properties()?);
        self.expect("<|")?;
        Ok(Command::Set { table, mode, properties, rows: self.request()? })
    }
}

/// `[a,1] [b,2]` as lines.
fn bracketed_rows(text: &str) -> Option<String> {
    let (mut rest, mut lines) = (text.trim_end(), String::new());
    while !rest.is_empty() {
        let (inside, mut is_quoted) = (rest.strip_prefix('[')?, false);
        let end = inside.find(|c| {
            is_quoted ^= c == '"';
            c == ']' && !is_quoted
        })?;
        lines.extend([&inside[..end], "\n"]);
        rest = inside[end + 1..].trim_start();
    }
    Some(lines)
}
