//! What a piece of work may use, and whom it tells how far it is. Threads are those of the rayon
//! pool that the caller runs it in.

use parking_lot::Mutex;
use rayon::prelude::*;

use crate::Crew;

/// Receives news of long work, from any thread.
pub trait Progress: Sync {
    /// A task of `steps` steps begins, and replaces the one before it.
    fn start(&self, _task: &str, _steps: u64) {}
    fn advance(&self, _steps: u64) {}
    /// Something that the user should read before the work is over.
    fn note(&self, _text: &str) {}
}

/// Reports nothing.
pub struct Silent;

impl Progress for Silent {}

#[derive(Clone, Copy)]
pub struct Resources<'a> {
    /// Bytes that all threads together may hold.
    pub memory: u64,
    pub progress: &'a dyn Progress,
    /// Those who partition and merge, if not this process.
    pub crew: Option<&'a dyn Crew>,
}

impl<'a> Resources<'a> {
    pub fn new(memory: u64, progress: &'a dyn Progress) -> Self {
        Self { memory, progress, crew: None }
    }

    /// How many operations that each take all of the memory can run at once.
    pub fn at_once(&self) -> usize {
        self.crew.map_or(1, Crew::size)
    }

    /// How many pieces of work can run at once if each needs `bytes`, and what each then has.
    pub(crate) fn shared(self, bytes: u64) -> (u64, Self) {
        let at_once = (self.memory / bytes.max(1)).clamp(1, rayon::current_num_threads() as u64);
        (at_once, Self { memory: self.memory / at_once, ..self })
    }
}

/// Maps `items` in parallel, at most `limit` at a time, and stops at the first error. They start in
/// the order given, so putting the largest first evens out the end.
pub fn map_limited<I: Send, T: Send, E: Send>(
    items: impl IntoIterator<Item = I, IntoIter: Send>,
    limit: u64,
    work: impl Fn(I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let queue = Mutex::new(Some(items.into_iter().enumerate()));
    let next = || queue.lock().as_mut()?.next();
    let worker = |_| {
        let results = std::iter::from_fn(next).map(|(index, item)| Ok((index, work(item)?)));
        results.collect::<Result<Vec<_>, E>>().inspect_err(|_| *queue.lock() = None)
    };
    let workers = limit.clamp(1, rayon::current_num_threads() as u64);
    let done: Vec<Vec<_>> = (0..workers).into_par_iter().map(worker).collect::<Result<_, E>>()?;
    let mut done: Vec<_> = done.into_iter().flatten().collect();
    done.sort_unstable_by_key(|(index, _)| *index);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}
