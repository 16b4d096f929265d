//! The threads that run plans, which may be waited for and dropped from async code too.

use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};

use crate::{QueryError, Result};

pub struct Threads(Option<Runtime>);

impl Threads {
    pub(crate) fn new(count: usize) -> Result<Self> {
        Self::start(
            Builder::new_multi_thread()
                .worker_threads(count)
                .thread_name("windrow-query")
                .enable_time(),
        )
    }

    pub fn for_network(count: usize) -> Result<Self> {
        Self::start(
            Builder::new_multi_thread()
                .worker_threads(count)
                .thread_name("windrow-network")
                .enable_all(),
        )
    }

    fn start(builder: &mut Builder) -> Result<Self> {
        // Running a plan recurses through its steps and their expressions.
        Ok(Self(Some(builder.thread_stack_size(64 << 20).build().map_err(QueryError::Threads)?)))
    }

    pub fn handle(&self) -> &Handle {
        self.0.as_ref().expect("only dropping takes the runtime").handle()
    }

    /// Runs `work` on this thread, unless that is the only one of the caller's own runtime.
    pub fn wait<T: Send>(&self, work: impl Future<Output = T> + Send) -> T {
        let run = || self.handle().block_on(work);
        match Handle::try_current().map(|callers| callers.runtime_flavor()) {
            Ok(RuntimeFlavor::CurrentThread) => std::thread::scope(|scope| scope.spawn(run).join())
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            _ => tokio::task::block_in_place(run),
        }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
