//! The planner on pretend extents, whose merges only add up their rows.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use windrow_model::{Checksums, ExtentId, KeyDefinition, Lineage, PartitionValue, Totals};

use super::*;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn extent(rows: u64, lineage: Lineage, partition: Option<Partition>) -> Arc<ExtentMeta> {
    Arc::new(ExtentMeta {
        id: ExtentId(uuid::Uuid::now_v7()),
        path: String::new(),
        rows,
        size: rows,
        lineage,
        schema: Arc::default(),
        columns: Vec::new(),
        partition,
        sort_columns: Vec::new(),
        runs: vec![rows],
        key_range: None,
        checksums: Checksums::default(),
    })
}

/// Merges until nothing is planned, and returns the rows rewritten.
fn settle(table: &Table, extents: &mut Vec<Arc<ExtentMeta>>) -> u64 {
    let plans = plan_merges(table, extents, u64::MAX, NOW);
    let mut rewritten = 0;
    for MergePlan { sources, .. } in &plans {
        let rows = Totals::of(sources).rows;
        extents.retain(|extent| !sources.contains(extent));
        extents.push(extent(rows, Lineage::of(sources), sources[0].partition.clone()));
        rewritten += rows;
    }
    if plans.is_empty() { 0 } else { rewritten + settle(table, extents) }
}

#[test]
fn a_trickle_of_loads_rewrites_each_row_a_logarithmic_number_of_times() {
    for loads in [100_u64, 1_000, 10_000] {
        let (mut extents, mut rewritten) = (Vec::new(), 0);
        for _ in 0..loads {
            extents.push(extent(10, Lineage::new(NOW), None));
            rewritten += settle(&Table::default(), &mut extents);
            assert!(extents.len() as u32 <= loads.ilog(3) + 1);
        }
        let per_row = rewritten as f64 / (10 * loads) as f64;
        assert!(
            per_row <= 1.25 * (loads as f64).log2(),
            "{per_row} rewrites a row after {loads} loads"
        );
    }
}

fn any_extent() -> impl Strategy<Value = Arc<ExtentMeta>> {
    (1..900_u64, 0..60_i64, 0..3_usize, proptest::option::of(0..2_u32)).prop_map(
        |(rows, hour, tag, hash)| {
            let tags = [["drop-by:a", "drop-by:b", "other"][tag].to_owned()].into();
            let definition = Arc::new(KeyDefinition { hash: None, range: None });
            let partition = hash.map(|hash| Partition {
                definition,
                value: PartitionValue { hash: Some(hash), range: None },
            });
            extent(rows, Lineage { tags, ..Lineage::new(NOW + Timespan::hours(hour)) }, partition)
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn plans_keep_to_their_group_and_caps_in_any_order(mut extents in vec(any_extent(), 0..120)) {
        let mut table = Table::default();
        (table.sharding.max_rows, table.merge.max_rows, table.merge.max_extents) = (1000, 2500, 4);
        let ids = |extents: &[Arc<ExtentMeta>]| {
            let plans = plan_merges(&table, extents, u64::MAX, NOW);
            plans.iter().map(|plan| plan.sources.iter().map(|source| source.id).collect()).collect::<Vec<Vec<_>>>()
        };
        let planned = ids(&extents);
        prop_assert_eq!(planned.concat().len(), planned.iter().flatten().collect::<BTreeSet<_>>().len());
        extents.reverse();
        prop_assert_eq!(ids(&extents), planned);

        for MergePlan { kind, sources } in plan_merges(&table, &extents, u64::MAX, NOW) {
            let Lineage { created, tags, .. } = Lineage::of(&sources);
            let cap = if kind == Work::Join && sources[0].partition.is_none() { 2500 } else { 1000 };
            prop_assert!((2..=4).contains(&sources.len()) && Totals::of(&sources).rows <= cap);
            prop_assert!(tags.len() == 1 && created.max - created.min <= Timespan::hours(24));
            prop_assert!(sources.iter().all(|source| source.partition == sources[0].partition));
        }
        let rows = Totals::of(&extents).rows;
        settle(&table, &mut extents);
        prop_assert_eq!(Totals::of(&extents).rows, rows);
    }
}
