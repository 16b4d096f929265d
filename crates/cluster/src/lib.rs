//! What it takes to be reached over a network.

mod listen;
mod token;

pub use listen::{Listen, ListenError, Tls};
pub use token::{Token, TokenError};
