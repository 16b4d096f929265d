//! Connections to workers. Each request bears the token and Windrow's version.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::error::{DataFusionError, Result};
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{ChannelResolver, GetWorkerInfoRequest, WorkerChannel};
use parking_lot::Mutex;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::{HeaderValue, Request};
use tonic::transport::{ClientTlsConfig, Endpoint};
use tower::ServiceExt;
use url::Url;
use windrow_query::Threads;

use crate::Token;

pub(crate) const VERSION_HEADER: &str = "x-windrow-version";
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A worker that answers neither a connection nor a ping within this is down.
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

#[derive(Clone)]
pub(crate) struct Links {
    /// Apart from those that run plans, so that a busy process still answers pings.
    pub(crate) threads: Arc<Threads>,
    token: Token,
    open: Arc<Mutex<HashMap<Url, BoxCloneSyncChannel>>>,
}

impl Links {
    pub(crate) fn new(token: Token, threads: usize) -> Result<Self, windrow_query::QueryError> {
        Ok(Self {
            threads: Arc::new(Threads::for_network(threads.div_ceil(4))?),
            token,
            open: Arc::default(),
        })
    }

    /// It connects at each request for which it has no connection.
    fn channel(&self, url: &Url) -> Result<BoxCloneSyncChannel> {
        let mut endpoint = Endpoint::from_shared(url.to_string())
            .map_err(external)?
            .connect_timeout(PATIENCE)
            .http2_keep_alive_interval(PATIENCE / 2)
            .keep_alive_timeout(PATIENCE)
            .http2_adaptive_window(true);
        if url.scheme() == "https" {
            endpoint = endpoint
                .tls_config(ClientTlsConfig::new().with_native_roots().timeout(PATIENCE))
                .map_err(external)?;
        }
        let mut bearer = HeaderValue::try_from(self.token.header()).map_err(external)?;
        bearer.set_sensitive(true);
        let _runs_the_connection = self.threads.handle().enter();
        Ok(BoxCloneSyncChannel::new(endpoint.connect_lazy().map_request(
            move |mut request: Request<_>| {
                request.headers_mut().insert(AUTHORIZATION, bearer.clone());
                request.headers_mut().insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
                request
            },
        )))
    }

    pub(crate) fn client(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let mut open = self.open.lock();
        if !open.contains_key(url) {
            open.insert(url.clone(), self.channel(url)?);
        }
        Ok(create_worker_client(open[url].clone()))
    }

    /// Why the worker cannot be used, if it cannot.
    pub(crate) async fn probe(&self, url: &Url) -> Option<String> {
        // A new connection, since the old one may not know yet that it is broken.
        self.open.lock().remove(url);
        let ask = async { self.client(url)?.get_worker_info(GetWorkerInfoRequest {}).await };
        let error = ask.await.err()?.to_string();
        let mut known = [crate::worker::WRONG_TOKEN, crate::worker::WRONG_VERSION].into_iter();
        Some(
            known
                .find(|reason| error.contains(reason))
                .map_or_else(|| format!("it does not answer: {}", gist(&error)), str::to_owned),
        )
    }
}

/// The library wraps the cause in the `Debug` of a status.
fn gist(error: &str) -> &str {
    let message =
        error.rsplit_once("message: \"").map(|(_, rest)| rest.split('"').next().unwrap_or(rest));
    message.unwrap_or(error.lines().next().unwrap_or_default())
}

#[async_trait]
impl ChannelResolver for Links {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        self.client(url)
    }
}
