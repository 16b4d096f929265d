//! The memory that running queries share.

use std::fmt;

use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    FairSpillPool, GreedyMemoryPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

/// Keeps operators that can spill to half of the limit. Spilling itself takes memory, to merge what
/// was sorted, and in DataFusion's own pools a large sort leaves none for that and fails.
#[derive(Debug)]
pub(crate) struct QueryMemory {
    all: GreedyMemoryPool,
    spillable: FairSpillPool,
}

impl QueryMemory {
    pub(crate) fn new(bytes: usize) -> Self {
        Self { all: GreedyMemoryPool::new(bytes), spillable: FairSpillPool::new(bytes / 2) }
    }

    fn share_of(&self, consumer: &MemoryConsumer) -> Option<&FairSpillPool> {
        consumer.can_spill().then_some(&self.spillable)
    }
}

impl MemoryPool for QueryMemory {
    fn name(&self) -> &'static str {
        "queries"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.share_of(consumer).inspect(|share| share.register(consumer));
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.share_of(consumer).inspect(|share| share.unregister(consumer));
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.share_of(reservation.consumer()).inspect(|share| share.grow(reservation, bytes));
        self.all.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.share_of(reservation.consumer()).inspect(|share| share.shrink(reservation, bytes));
        self.all.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        self.all.try_grow(reservation, bytes)?;
        let within_share = self
            .share_of(reservation.consumer())
            .map_or(Ok(()), |share| share.try_grow(reservation, bytes));
        within_share.inspect_err(|_| self.all.shrink(reservation, bytes))
    }

    fn reserved(&self) -> usize {
        self.all.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.all.memory_limit()
    }
}

impl fmt::Display for QueryMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.all.fmt(f)
    }
}
