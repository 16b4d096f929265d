//! Queries and functions: statements, and then a result.

use super::{Parser, Result, choose, is_among, unsupported};
use crate::lexer::TokenKind;
use crate::{Block, Function, MAX_STATEMENTS, Parameter, ParameterType, Problem, Statement};

/// Options that change only limits or speed. A server heeds some.
const LIMITS: &str = "notruncation truncationmaxrecords truncationmaxsize servertimeout \
    norequesttimeout querytrace query_results_cache_max_age maxmemoryconsumptionperiterator \
    max_memory_consumption_per_query_per_node query_fanout_threads_percent query_fanout_nodes_percent";

impl Parser<'_> {
    pub(crate) fn query(&mut self) -> Result<Block> {
        let first = self.peek().clone();
        let is_table = matches!(self.ahead(1).text, "|" | ";" | "");
        if first.text == "." {
            return Err(Problem::new(first.span, "expected a query here, and not a command"));
        } else if !is_table && is_among("select with", &first.text.to_lowercase()) {
            return Err(Problem::new(first.span, "this looks like SQL; add --sql"));
        } else if first.kind == TokenKind::End {
            return Err(self.expected("the name of a table"));
        }
        let block = self.block()?;
        if self.is_next(";") && self.ahead(1).kind != TokenKind::End {
            return Err(unsupported(self.ahead(1).span, "several results from one query"));
        }
        Ok(block)
    }

    fn block(&mut self) -> Result<Block> {
        let mut statements = Vec::new();
        loop {
            if statements.len() == MAX_STATEMENTS {
                return Err(Problem::new(
                    self.peek().span,
                    format!("a query may have {MAX_STATEMENTS} statements"),
                ));
            }
            // Any of these words is also a fair name for a table.
            let word = self.peek().clone();
            let is_statement = self.ahead(1).kind == TokenKind::Word || self.ahead(1).text == "[";
            match word.text {
                "let" if is_statement => statements.push(self.definition()?),
                "declare" if self.ahead(1).text == "query_parameters" => {
                    self.position += 2;
                    statements.push(Statement::Declare(self.parameters()?));
                }
                "set" if is_statement => statements.push(self.set_option()?),
                "declare" | "alias" | "restrict" if is_statement => {
                    return Err(unsupported(
                        word.span,
                        &format!("`{} {}`", word.text, self.ahead(1).text),
                    ));
                }
                _ => return Ok(Block { statements, result: self.piped()? }),
            }
            self.expect(";")?;
        }
    }

    fn set_option(&mut self) -> Result<Statement> {
        self.advance();
        let option = self.name("the name of an option")?;
        if option.text == "query_datascope" {
            self.expect("=")?;
            return Ok(Statement::DataScope(self.data_scope()?));
        } else if !is_among(LIMITS, &option.text) {
            return Err(unsupported(option.span, &format!("the option `{}`", option.text)));
        }
        let value = if self.eat("=") { self.setting()? } else { "true".to_owned() };
        Ok(Statement::Limit(option.text, value))
    }

    /// Whether it is of hot extents only.
    pub(super) fn data_scope(&mut self) -> Result<bool> {
        let first = self.peek().span;
        let scope = crate::Name { text: self.setting()?, span: self.since(first) };
        choose(&scope, "data scope", &[("all", false), ("hotcache", true), ("default", false)])
    }

    fn definition(&mut self) -> Result<Statement> {
        self.advance();
        let name = self.name("a name")?;
        self.expect("=")?;
        self.position += usize::from(self.is_next("view") && self.ahead(1).text == "(");
        let is_function = self.is_next("(")
            && [")", ":"].into_iter().any(|mark| match mark {
                ")" => self.ahead(1).text == mark,
                _ => {
                    self.ahead(2).text == mark
                        || self.ahead(1).text == "[" && self.ahead(4).text == mark
                }
            });
        match is_function {
            true => Ok(Statement::Function(name, self.function()?.into())),
            false => Ok(Statement::Let(name, self.piped()?)),
        }
    }

    pub(crate) fn function(&mut self) -> Result<Function> {
        Ok(Function { parameters: self.parameters()?, body: self.body()? })
    }

    pub(super) fn body(&mut self) -> Result<Block> {
        self.between(["{", "}"], |parser| parser.block().inspect(|_| _ = parser.eat(";")))
    }

    pub(super) fn parameters(&mut self) -> Result<Vec<Parameter>> {
        self.bracketed(["(", ")"], |parser| {
            let name = parser.name("the name of a parameter")?;
            parser.expect(":")?;
            let kind = match parser.is_next("(") {
                true => ParameterType::Table(parser.schema()?),
                false => ParameterType::Scalar(parser.column_type()?),
            };
            Ok(Parameter {
                name,
                kind,
                default: parser.eat("=").then(|| parser.expr()).transpose()?,
            })
        })
    }
}
