//! The write path, in rows a second.

use divan::Bencher;
use serde_json::json;
use windrow::{Policy, PolicyKind};

use crate::fixture::{Input, PARTITION_COUNTS, ROWS, Scratch, TABLE, by_tenant};

/// Times `work` on a new database from `prepare` each time.
fn measure(bencher: Bencher, prepare: impl Fn() -> Scratch, work: impl Fn(&Scratch)) {
    bencher.counter(ROWS).with_inputs(prepare).bench_local_refs(|scratch| work(scratch));
}

fn merge(scratch: &Scratch) {
    assert!(!scratch.database.merge(None).expect("merging succeeds").is_empty());
}

#[divan::bench(sample_count = 5, sample_size = 1)]
fn ingest_time_ordered(bencher: Bencher) {
    let input = Input::new(1);
    measure(bencher, Scratch::new, |scratch| scratch.load(&input, None));
}

#[divan::bench(args = PARTITION_COUNTS, sample_count = 5, sample_size = 1)]
fn ingest_partitioned(bencher: Bencher, count: u32) {
    let input = Input::new(1);
    measure(bencher, Scratch::new, |scratch| scratch.load(&input, Some(count)));
}

#[divan::bench(args = PARTITION_COUNTS, sample_count = 5, sample_size = 1)]
fn partition(bencher: Bencher, count: u32) {
    let input = Input::new(1);
    let prepare = || Scratch::loaded(&input, None).with_policy(&by_tenant(count));
    measure(bencher, prepare, |scratch| {
        assert!(
            !scratch.database.partition(Some(TABLE)).expect("partitioning succeeds").is_empty()
        );
    });
}

#[divan::bench(args = PARTITION_COUNTS, sample_count = 3, sample_size = 1)]
fn merge_by_rebuilding(bencher: Bencher, count: u32) {
    let input = Input::new(4);
    measure(bencher, || Scratch::loaded(&input, Some(count)), merge);
}

#[divan::bench(args = PARTITION_COUNTS, sample_count = 3, sample_size = 1)]
fn merge_by_joining(bencher: Bencher, count: u32) {
    let input = Input::new(4);
    let policy = Policy::from_json(PolicyKind::Merge, &json!({"AllowRebuild": false}))
        .expect("the policy is valid");
    measure(bencher, || Scratch::loaded(&input, Some(count)).with_policy(&policy), merge);
}
