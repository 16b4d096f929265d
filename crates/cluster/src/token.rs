//! Bearer tokens. No message, log or `Debug` output shows one.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use subtle::ConstantTimeEq;
use uuid::Uuid;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TokenError {
    #[error("the token in {0} must be ASCII letters, digits and marks, without spaces")]
    Malformed(String),
    #[error("others can read the token in {0}; remove the file, and a new token is made")]
    Exposed(PathBuf),
    #[error("cannot keep a token in {0}: {1}; set ${2} instead")]
    File(PathBuf, io::Error, &'static str),
    #[error("there is no database folder to keep a token in; set ${0}")]
    Missing(&'static str),
}

#[derive(Clone)]
pub struct Token {
    secret: String,
    source: String,
}

impl Token {
    /// `source` is where messages say that it is from.
    pub fn new(secret: &str, source: &str) -> Result<Self, TokenError> {
        let (secret, source) = (secret.trim().to_owned(), source.to_owned());
        match !secret.is_empty() && secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            true => Ok(Self { secret, source }),
            false => Err(TokenError::Malformed(source)),
        }
    }

    /// The one that may do everything: `$WINDROW_TOKEN`, or else that kept in the database's folder.
    pub fn full(folder: Option<&Path>) -> Result<Self, TokenError> {
        Self::find("WINDROW_TOKEN", folder.map(|folder| folder.join("token")))
    }

    /// The same for `$WINDROW_READ_TOKEN`.
    pub fn read_only(folder: &Path) -> Result<Self, TokenError> {
        Self::find("WINDROW_READ_TOKEN", Some(folder.join("read-token")))
    }

    fn find(variable: &'static str, file: Option<PathBuf>) -> Result<Self, TokenError> {
        if let Some(secret) = env::var_os(variable) {
            return Self::new(&secret.to_string_lossy(), &format!("${variable}"));
        }
        let path = file.ok_or(TokenError::Missing(variable))?;
        let read = || {
            if !path.exists() {
                make(&path)?;
            }
            let file = File::open(&path)?;
            Ok((file.metadata()?.permissions().mode(), io::read_to_string(file)?))
        };
        match read() {
            Ok((mode, _)) if mode & 0o077 != 0 => Err(TokenError::Exposed(path)),
            Ok((_, secret)) => Self::new(&secret, &path.display().to_string()),
            Err(cause) => Err(TokenError::File(path, cause, variable)),
        }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// The value of an `Authorization` header that bears it.
    pub fn header(&self) -> String {
        format!("Bearer {}", self.secret)
    }

    /// Whether the value of an `Authorization` header bears it.
    pub fn is_in(&self, header: &[u8]) -> bool {
        header.split_at_checked("Bearer ".len()).is_some_and(|(scheme, secret)| {
            scheme.eq_ignore_ascii_case(b"Bearer ")
                && secret.trim_ascii().ct_eq(self.secret.as_bytes()).into()
        })
    }
}

/// Of several processes that start at once, the first to finish decides.
fn make(path: &Path) -> io::Result<()> {
    // A temporary file is its owner's alone from the start.
    let mut draft = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    writeln!(draft, "{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(path) {
        Err(lost) if !path.exists() => Err(lost.error),
        _ => Ok(()),
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the token in {}", self.source)
    }
}
