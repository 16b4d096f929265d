//! A database as a service: Kusto's REST protocol, a page, metrics, and maintenance in the background.
//!
//! Async tasks only move bytes. Queries run on blocking threads, behind the gates of `overload`, and
//! small loads wait for the one thread of `ingest`, which commits them together.
//!
//! ```
//! use std::sync::{Arc, mpsc};
//! use windrow::{Database, Options};
//! use windrow_server::{Listen, Server, Settings, Tokens};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let folder = tempfile::tempdir()?;
//! let database = Arc::new(Database::create(folder.path(), Options::default())?);
//! let tokens = Tokens::of(&database)?;
//! let server = Server::bind(database, Settings::new(Listen::on_loopback(0), Some(tokens)))?;
//! println!("Listening on {}", server.url());
//!
//! let (stop, stopped) = mpsc::channel();
//! stop.send(())?;
//! server.run(&stopped)?;
//! # Ok(())
//! # }
//! ```

mod budget;
mod guard;
mod ingest;
mod metrics;
mod overload;
mod page;
mod query;
mod refusal;
mod reply;
mod request;
mod settings;
mod wire;

use std::io;
use std::net::TcpListener;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use axum::Router;
use axum::routing::{get, post};
use axum_server::Handle;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
pub use settings::{Limits, Settings, Tokens};
use tokio::runtime::Runtime;
use windrow::{CancellationToken, Database};
pub use windrow_cluster::{Listen, ListenError, Tls, Token, TokenError};

use crate::budget::Budget;
use crate::metrics::Metrics;
use crate::overload::{Doorway, Gates};
use crate::refusal::Refusal;

/// How long a stop waits for the requests in hand.
const LAST_CALL: Duration = Duration::from_secs(30);
/// A connection that sends no whole request head for this long is closed.
const IDLE: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServerError {
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(
        "--no-auth is for a loopback address with no proxy in front; leave it out, and use the token"
    )]
    Unguarded,
    #[error("the two tokens are the same, so the read-only one could write; change one")]
    SameTokens,
    #[error("--allow-folder {0} is not a folder")]
    NoFolder(std::path::PathBuf),
    #[error("the server failed: {0}")]
    Io(#[from] io::Error),
}

/// What all requests share.
struct Service {
    database: Arc<Database>,
    settings: Settings,
    gates: Gates,
    budget: Budget,
    metrics: Metrics,
    /// `None` tells the loader to end.
    loads: mpsc::Sender<Option<ingest::Load>>,
    /// The parent of every query's own token.
    stopping: CancellationToken,
}

/// A server that has its address, and answers once it is [run](Self::run).
pub struct Server {
    service: Arc<Service>,
    loads: mpsc::Receiver<Option<ingest::Load>>,
    socket: TcpListener,
    url: String,
    tls: Option<RustlsConfig>,
    runtime: Runtime,
}

impl Server {
    /// Refuses settings that would leave the database open to others.
    pub fn bind(database: Arc<Database>, settings: Settings) -> Result<Self, ServerError> {
        settings.check()?;
        // Each connection and each snapshot is an open file. Failing to get more is no reason to stop.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(database.options().threads())
            .thread_name("windrow-server")
            // Planning and running a query recurse through it.
            .thread_stack_size(64 << 20)
            .enable_all()
            .build()?;
        let pems = settings.listen.tls.as_ref().map(Tls::read).transpose()?;
        let tls = pems
            .map(|[certificates, key]| runtime.block_on(RustlsConfig::from_pem(certificates, key)));
        let tls = tls.transpose().map_err(|cause| ListenError::Tls(cause.to_string()))?;
        let ((socket, url), (sender, loads)) = (settings.listen.bind()?, mpsc::channel());
        let service = Service {
            gates: Gates::new(&settings.limits, database.options().threads()),
            budget: Budget::new(settings.limits.partition_budget),
            metrics: Metrics::default(),
            loads: sender,
            stopping: CancellationToken::new(),
            database,
            settings,
        };
        Ok(Self { service: Arc::new(service), loads, socket, url, tls, runtime })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Serves until `stop` gets a message or is closed. It then takes no more connections, and finishes
    /// the requests and the maintenance in hand.
    pub fn run(self, stop: &mpsc::Receiver<()>) -> Result<(), ServerError> {
        let Self { service, loads, socket, tls, runtime, .. } = self;
        let (handle, _registers_sockets) = (Handle::new(), runtime.enter());
        let mut server =
            axum_server::from_tcp(socket)?.handle(handle.clone()).first_request_timeout(IDLE);
        server.http_builder().http1().header_read_timeout(IDLE);
        let (doorway, routes) =
            (Doorway(handle.clone()), routes(&service, &handle).into_make_service());
        let serving = match tls {
            Some(tls) => runtime
                .spawn(server.acceptor(RustlsAcceptor::new(tls).acceptor(doorway)).serve(routes)),
            None => runtime.spawn(server.acceptor(doorway).serve(routes)),
        };
        let service = &*service;
        std::thread::scope(|scope| {
            let (keep_maintaining, ended) = mpsc::channel();
            scope.spawn(move || maintain(service, &ended));
            scope.spawn(move || ingest::commit_all(service, &loads));
            let _ = stop.recv();
            tracing::info!("stopping");
            drop(keep_maintaining);
            handle.graceful_shutdown(Some(LAST_CALL));
            let served = runtime.block_on(serving);
            service.stopping.cancel();
            let _ = service.loads.send(None);
            Ok(served.map_err(io::Error::other)??)
        })
    }
}

fn routes(service: &Arc<Service>, handle: &Handle<std::net::SocketAddr>) -> Router {
    let guard =
        axum::middleware::from_fn_with_state((service.clone(), handle.clone()), guard::guard);
    Router::new()
        .route("/v1/rest/mgmt", post(query::management))
        .route("/v1/rest/query", get(query::v1).post(query::v1))
        .route("/v2/rest/query", get(query::v2).post(query::v2))
        .route("/v1/rest/ingest/{database}/{table}", post(ingest::ingest))
        .route("/metrics", get(metrics::scrape))
        .route("/healthz", get(metrics::health))
        .merge(page::routes())
        .fallback(async || Refusal::no_route())
        .layer(guard)
        .with_state(service.clone())
}

/// A catalog that cannot be read now may be readable later, so this goes on until `ended` is closed.
fn maintain(service: &Service, ended: &mpsc::Receiver<()>) {
    let report = |done: Vec<windrow::Operation>, setbacks: Vec<windrow::Setback>| {
        done.iter()
            .for_each(|operation| service.metrics.count_operation(operation.kind, operation.rows));
        for alike in done.chunk_by(|a, b| (&a.table, a.kind) == (&b.table, b.kind)) {
            let rows: u64 = alike.iter().map(|operation| operation.rows).sum();
            tracing::info!(
                table = alike[0].table,
                kind = alike[0].kind.name(),
                rows,
                "maintenance"
            );
        }
        for setback in setbacks {
            service.metrics.setbacks.inc();
            tracing::error!(error = %setback, "maintenance");
        }
    };
    while let Err(error) = service.database.maintainer().run(None, ended, report) {
        tracing::error!(%error, "maintenance");
        if ended.recv_timeout(Duration::from_secs(10)) != Err(mpsc::RecvTimeoutError::Timeout) {
            return;
        }
    }
}
