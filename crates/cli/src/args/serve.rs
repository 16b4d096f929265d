//! The options of the commands that listen on a network.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::Args;
use windrow::Timespan;
use windrow_server::{Limits, Listen, Tls};

#[derive(Args)]
pub struct Serve {
    /// The address and port
    #[arg(long, default_value = "127.0.0.1:8080", value_name = "ADDR", value_parser = address)]
    pub listen: SocketAddr,
    #[command(flatten)]
    pub encryption: Encryption,
    /// What clients call the database
    #[arg(long, default_value = "default")]
    pub name: String,
    /// Ask for no token; on loopback only
    #[arg(long)]
    pub no_auth: bool,
    /// A folder that `.ingest into` may read; may be repeated [default: none]
    #[arg(long, value_name = "DIR")]
    pub allow_folder: Vec<PathBuf>,
    #[command(flatten)]
    pub limits: LimitArgs,
}

#[derive(Args)]
pub struct Worker {
    /// The address and port
    #[arg(long, default_value = "127.0.0.1:8091", value_name = "ADDR", value_parser = address)]
    pub listen: SocketAddr,
    #[command(flatten)]
    pub encryption: Encryption,
}

#[derive(Args)]
pub struct Encryption {
    /// The certificate chain, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A proxy in front does the encrypting, so any address will do without TLS
    #[arg(long)]
    behind_proxy: bool,
}

impl Encryption {
    pub fn on(self, address: SocketAddr) -> Listen {
        let tls =
            self.tls_cert.zip(self.tls_key).map(|(certificates, key)| Tls { certificates, key });
        Listen { address, tls, behind_proxy: self.behind_proxy }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
pub struct LimitArgs {
    /// The largest request, from 1KiB to 1GiB
    #[arg(long, default_value = "4MiB", value_name = "SIZE", value_parser = body_size)]
    max_body: usize,
    /// Queries that run at once [default: 10 for each thread]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=400))]
    max_concurrency: Option<u16>,
    /// Queries that may wait for their turn
    #[arg(long, default_value_t = 256, value_name = "N")]
    max_queue: u16,
    /// The longest that a query may ask to run
    #[arg(long, default_value = "1h", value_name = "SPAN", value_parser = duration)]
    max_timeout: Duration,
    /// The charge that queries may put on one hash partition each second [default: no limit]
    #[arg(long, value_name = "UNITS", value_parser = positive)]
    partition_budget: Option<f64>,
}

impl From<LimitArgs> for Limits {
    fn from(args: LimitArgs) -> Self {
        Self {
            body_bytes: args.max_body,
            concurrency: args.max_concurrency.map(usize::from),
            queue: args.max_queue.into(),
            timeout: args.max_timeout,
            partition_budget: args.partition_budget,
        }
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let found = text.to_socket_addrs().ok().and_then(|addresses| addresses.min());
    found.ok_or("write it as HOST:PORT, like 127.0.0.1:8080")
}

fn body_size(text: &str) -> Result<usize, &'static str> {
    let bytes = text.parse().ok().map(|size: ByteSize| size.0 as usize);
    bytes.filter(|bytes| (1000..=1 << 30).contains(bytes)).ok_or("give a size from 1KiB to 1GiB")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let nanos = text.parse().ok().and_then(|span: Timespan| span.0.try_into().ok());
    nanos.map(Duration::from_nanos).ok_or("give a timespan, like 30s or 2h")
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|units: &f64| *units > 0.0).ok_or("give a number above 0")
}
