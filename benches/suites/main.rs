//! `cargo bench`: loading, partitioning, merging, and what pruning gains, on a million rows of the
//! reference data. Syncs and commits are inside the times.

mod catalog;
mod fixture;
mod layout;
mod pruning;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    divan::main();
}
