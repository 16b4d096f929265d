//! What an operator decides.

use std::path::PathBuf;
use std::time::Duration;

use windrow::Database;

use crate::{Listen, ServerError, Token, TokenError};

#[derive(Debug, Clone)]
pub struct Settings {
    pub listen: Listen,
    /// `None` lets in every program on this machine.
    pub tokens: Option<Tokens>,
    /// The only folders that `.ingest into` may read.
    pub folders: Vec<PathBuf>,
    pub limits: Limits,
}

#[derive(Debug, Clone)]
pub struct Tokens {
    pub full: Token,
    pub read_only: Token,
}

impl Tokens {
    /// Those in the environment, or else those kept in the database's folder, which are made if need be.
    pub fn of(database: &Database) -> Result<Self, TokenError> {
        let folder = database.folder();
        Ok(Self { full: Token::full(Some(folder))?, read_only: Token::read_only(folder)? })
    }
}

#[derive(Debug, Clone)]
pub struct Limits {
    /// Of one request as it is sent. Compressed data may expand to 16 times this.
    pub body_bytes: usize,
    /// How many queries run at once. The default is ten for each thread, as in Kusto.
    pub concurrency: Option<usize>,
    /// How many more may wait for their turn.
    pub queue: usize,
    /// The longest that a query may ask to run.
    pub timeout: Duration,
    /// The charge that queries may put on one hash partition each second.
    pub partition_budget: Option<f64>,
}

impl Default for Limits {
    /// The size and the time are Kusto's.
    fn default() -> Self {
        Self {
            body_bytes: 4 << 20,
            concurrency: None,
            queue: 256,
            timeout: Duration::from_secs(3600),
            partition_budget: None,
        }
    }
}

impl Settings {
    /// With the default limits, and no folder allowed.
    pub fn new(listen: Listen, tokens: Option<Tokens>) -> Self {
        Self { listen, tokens, folders: Vec::new(), limits: Limits::default() }
    }

    pub(crate) fn check(&self) -> Result<(), ServerError> {
        match (&self.tokens, self.folders.iter().find(|folder| !folder.is_dir())) {
            (None, _) if !self.listen.is_private() => Err(ServerError::Unguarded),
            (Some(Tokens { full, read_only }), _) if full.is_in(read_only.header().as_bytes()) => {
                Err(ServerError::SameTokens)
            }
            (_, Some(folder)) => Err(ServerError::NoFolder(folder.clone())),
            _ => Ok(()),
        }
    }
}
