//! One tenant's errors by day. The speed-up at a partition count is the time in arrival order, or
//! the time without pruning, over the pruned time.

use divan::Bencher;
use windrow::{Query, Sample};

use crate::fixture::{Input, PARTITION_COUNTS, Scratch, TABLE};

fn measure(bencher: Bencher, partitions: Option<u32>, prune: bool) {
    let scratch = Scratch::loaded(&Input::new(1), partitions);
    let mut ranks = (1..=10_000).step_by(97).cycle();
    let text = || {
        let tenant = Sample::default().tenant_id(ranks.next().unwrap_or(1));
        format!(
            "{TABLE} | where TenantId == '{tenant}' and Severity == 'Error' | summarize count() by bin(Timestamp, 1d)"
        )
    };
    bencher.with_inputs(text).bench_local_refs(|text| {
        let rows = scratch
            .database
            .query(Query { prune, ..Query::kql(text) })
            .expect("the query is valid");
        rows.collect::<Result<Vec<_>, _>>().expect("the query runs")
    });
}

#[divan::bench(sample_count = 50)]
fn arrival_order(bencher: Bencher) {
    measure(bencher, None, true);
}

#[divan::bench(args = PARTITION_COUNTS, sample_count = 200)]
fn pruned(bencher: Bencher, count: u32) {
    measure(bencher, Some(count), true);
}

#[divan::bench(args = PARTITION_COUNTS, sample_count = 20)]
fn not_pruned(bencher: Bencher, count: u32) {
    measure(bencher, Some(count), false);
}
