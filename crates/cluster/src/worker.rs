//! A process that runs the tasks of any coordinator that has its token.

use std::convert::Infallible;
use std::net::TcpListener;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion_distributed::{DistributedCodec, DistributedExt, WorkerQueryContext};
use parking_lot::Mutex;
use rayon::ThreadPool;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::{HeaderMap, HeaderValue, Request};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tower::ServiceExt;
use windrow_query::{CancellationToken, Engine, Receiver};
use windrow_store::Storage;

use crate::links::{Links, VERSION, VERSION_HEADER};
use crate::parcel::{Message, ParcelCodec, Plan};
use crate::{ClusterError, Listen, ListenError, Token};

pub(crate) const WRONG_TOKEN: &str = "it has another token; give both the same $WINDROW_TOKEN";
pub(crate) const WRONG_VERSION: &str = "it runs another version of Windrow";
/// How long a stop waits for the tasks in hand.
const LAST_CALL: Duration = Duration::from_secs(30);
/// How often the cache loses what has left the store, such as purged rows.
const CACHE_REVIEW: Duration = Duration::from_secs(600);

pub struct WorkerOptions {
    pub listen: Listen,
    pub token: Token,
    /// All that it reads or writes.
    pub storage: Storage,
    /// For queries.
    pub engine: Engine,
    /// For maintenance.
    pub pool: ThreadPool,
}

/// What tasks run on.
pub(crate) struct Station {
    pub(crate) receiver: Receiver,
    /// Locked by the one order that may use the memory.
    pub(crate) pool: Mutex<ThreadPool>,
}

impl Station {
    pub(crate) fn open(self: &Arc<Self>, message: Message, task: &TaskContext) -> Result<Plan> {
        match message {
            Message::Order(order) => order.into_plan(self.clone()),
            Message::Stage { folder, packed } => {
                let storage =
                    self.receiver.storage.within(&folder).map_err(crate::links::external)?;
                Receiver { storage, ..self.receiver.clone() }.unpack(
                    &packed,
                    task,
                    Arc::new(DistributedCodec {}),
                )
            }
        }
    }
}

/// A worker that has its address, and takes tasks once it is [run](Self::run).
pub struct Worker {
    station: Arc<Station>,
    links: Links,
    token: Token,
    server: Server,
    socket: TcpListener,
    url: String,
}

impl Worker {
    pub fn bind(
        WorkerOptions { listen, token, storage, engine, pool }: WorkerOptions,
    ) -> Result<Self, ClusterError> {
        let mut server = Server::builder()
            .http2_adaptive_window(Some(true))
            .http2_keepalive_interval(Some(LAST_CALL));
        if let Some(tls) = &listen.tls {
            let [certificates, key] = tls.read()?;
            let config = ServerTlsConfig::new().identity(Identity::from_pem(certificates, key));
            server =
                server.tls_config(config).map_err(|cause| ListenError::Tls(cause.to_string()))?;
        }
        let (links, (socket, url)) =
            (Links::new(token.clone(), pool.current_num_threads())?, listen.bind()?);
        let station = Station {
            receiver: Receiver { engine: Arc::new(engine), storage },
            pool: Mutex::new(pool),
        };
        Ok(Self { station: Arc::new(station), links, token, server, socket, url })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Works until `stop` gets a message or is closed, and then finishes the tasks in hand.
    pub fn run(self, stop: &mpsc::Receiver<()>) -> Result<(), ClusterError> {
        let Self { station, links, token, server, socket, .. } = self;
        let (network, computing) =
            (links.threads.clone(), station.receiver.engine.threads().handle().clone());
        let storage = station.receiver.storage.clone();
        let sessions = move |context: WorkerQueryContext| {
            let session = station.receiver.engine.for_stage(context.builder);
            let session = session.with_distributed_user_codec(ParcelCodec(Some(station.clone())));
            std::future::ready(Ok(session.with_distributed_channel_resolver(links.clone()).build()))
        };
        let tasks =
            datafusion_distributed::Worker::from_session_builder(sessions).into_worker_server();
        let service = tower::service_fn(move |request: Request<Body>| {
            let started = admit(&token, request.headers())
                .map(|()| computing.spawn(tasks.clone().oneshot(request)));
            async move {
                let answer = async {
                    started?.await.map_err(|_| Status::internal("this is a bug in Windrow"))
                };
                answer.await.unwrap_or_else(|refusal| Ok::<_, Infallible>(refusal.into_http()))
            }
        });

        let (_registers_sockets, stopping) = (network.handle().enter(), CancellationToken::new());
        let failed = |cause: &dyn std::error::Error| ClusterError::Serve(cause.to_string());
        let incoming = TcpIncoming::from(
            tokio::net::TcpListener::from_std(socket).map_err(|cause| failed(&cause))?,
        )
        .with_nodelay(Some(true));
        let serving = tokio::spawn(server.serve_with_incoming_shutdown(
            service,
            incoming,
            stopping.clone().cancelled_owned(),
        ));
        while stop.recv_timeout(CACHE_REVIEW) == Err(mpsc::RecvTimeoutError::Timeout) {
            let _ = storage.forget_removed().map_err(|error| tracing::warn!(%error, "cache"));
        }
        stopping.cancel();
        match network.wait(tokio::time::timeout(LAST_CALL, serving)) {
            Ok(Ok(Err(cause))) => Err(failed(&cause)),
            _ => Ok(()),
        }
    }
}

fn admit(token: &Token, headers: &HeaderMap) -> Result<(), Status> {
    let value = |name: &str| headers.get(name).map_or(&[][..], HeaderValue::as_bytes);
    if !token.is_in(value(AUTHORIZATION.as_str())) {
        return Err(Status::unauthenticated(WRONG_TOKEN));
    }
    (value(VERSION_HEADER) == VERSION.as_bytes())
        .then_some(())
        .ok_or_else(|| Status::failed_precondition(WRONG_VERSION))
}
