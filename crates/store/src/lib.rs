//! Where a database's files are: its folder, or an object store with a cache on the local disk.
//!
//! Every call blocks. Paths are relative to the folder or to the store's URL, with forward slashes.

mod cache;
mod connect;
mod object;
mod storage;
mod store;

use std::io;
use std::path::{Path, PathBuf};

pub use object::Object;
pub use storage::{Storage, sync_folder};
pub use store::{Entry, Store};

type Result<T> = std::result::Result<T, StoreError>;

/// How the message of a failed request starts, for where only its text gets through.
pub const REQUEST_FAILED: &str = "the store did not";

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The URL is not repeated, as it may hold a key.
    #[error(
        "write a store's URL like s3://BUCKET/PATH, az://CONTAINER/PATH or gs://BUCKET/PATH, and give its keys in the environment"
    )]
    Url,
    #[error(
        "there are no credentials for {url}; set {variables}, or WINDROW_INSTANCE_CREDENTIALS=1 to ask this machine's cloud for them"
    )]
    NoCredentials { url: String, variables: &'static str },
    #[error("{REQUEST_FAILED} {action} {url}: {cause}")]
    Request { action: &'static str, url: String, cause: String },
    #[error("{0:?} is not within the database's storage")]
    Outside(String),
    #[error("cannot {action} {path}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
}

impl StoreError {
    fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }
}
