//! Advice on the table as a whole: the policy to set, or that none is wanted.

use windrow_model::text::{counted, percent, thousands};
use windrow_model::{AssignmentMode, HashPolicy, PartitioningPolicy, RangePolicy, Timespan};

use super::patterns::strays;
use super::verdict::{Candidate, DOMINANT_SHARE};

/// One extent's worth. A query reads all of it in a few milliseconds.
const SMALL_TABLE_ROWS: u64 = 1_000_000;
/// The share of queries on recent rows above which partitioning is for nothing.
const MOSTLY: f64 = 0.9;
const ROWS_PER_EXTENT: u64 = 50_000;
const KEYS_PER_PARTITION: u64 = 8;

/// The best policy that `candidates`, which are best first, allow.
pub(super) fn best_policy(candidates: &[Candidate]) -> Option<PartitioningPolicy> {
    let good =
        |is_time: bool| candidates.iter().find(|key| key.is_good() && key.is_time() == is_time);
    let (range, ranges) = good(true).and_then(range_policy).unzip();
    let giant = candidates.iter().find_map(|key| Some((key, second_level(key, candidates)?)));
    // A giant is no fault in a key that the queries use, once a second level divides it.
    let giant =
        giant.filter(|(key, _)| key.use_share() > good(false).map_or(0.0, Candidate::use_share));
    let hash = giant.map(|(key, _)| key).or(good(false)).map(|key| {
        let affordable = (key.rows / ranges.unwrap_or(1) / ROWS_PER_EXTENT)
            .min(key.distinct() / KEYS_PER_PARTITION);
        // More than Kusto's 128 pays only once each partition would fill a whole extent.
        let wanted = (key.rows / ranges.unwrap_or(1) / SMALL_TABLE_ROWS)
            .clamp(128, *HashPolicy::COUNTS.end());
        let mostly_grouped = key.usage.is_some_and(|usage| usage.grouped > usage.pruned);
        let mode =
            if mostly_grouped { AssignmentMode::ByPartition } else { AssignmentMode::Uniform };
        let levels = giant.iter().map(|(_, level)| level.name().to_owned()).collect();
        HashPolicy {
            levels,
            ..HashPolicy::new(key.name(), 1 << affordable.min(wanted).max(2).ilog2(), mode)
        }
    });
    (hash.is_some() || range.is_some()).then(|| PartitioningPolicy::new(hash, range))
}

/// If `key` has one giant value, the best column to divide that by.
fn second_level<'a>(key: &Candidate, candidates: &'a [Candidate<'a>]) -> Option<&'a Candidate<'a>> {
    let share = key.largest().1;
    let has_giant = !key.is_time()
        && key.has_many_values()
        && share >= DOMINANT_SHARE
        && key.blank_share() < share;
    let divides = |other: &&Candidate| {
        !other.is_time() && other.is_spread() && other.distinct() > key.distinct()
    };
    candidates.iter().find(divides).filter(|_| has_giant)
}

/// The shortest usual range that fills extents, and about how many ranges that makes.
fn range_policy(key: &Candidate) -> Option<(RangePolicy, u64)> {
    let usual = key.usual?;
    let ranges = |size: Timespan| ((usual.max - usual.min).0 / size.0 + 1) as u64;
    let sizes = [1, 7, 30, 365].map(Timespan::days).into_iter().filter(|size| ranges(*size) > 1);
    let size = sizes
        .clone()
        .find(|size| key.rows / ranges(*size) >= ROWS_PER_EXTENT)
        .or_else(|| sizes.max())?;
    let mut policy =
        RangePolicy { override_creation_time: true, ..RangePolicy::new(key.name(), size) };
    policy.window_start =
        strays(key.survey, &usual).window.map_or(policy.window_start, |window| window.min);
    Some((policy, ranges(size)))
}

/// `recent` is the share of the queries that read only the last few minutes.
pub(super) fn notes(
    candidates: &[Candidate],
    rows: u64,
    recent: f64,
    policy: Option<&PartitioningPolicy>,
) -> Vec<String> {
    let against = if rows < SMALL_TABLE_ROWS {
        Some(format!(
            "with {}, under {}, the table is small enough to read whole",
            counted(rows, "row"),
            thousands(SMALL_TABLE_ROWS)
        ))
    } else if recent >= MOSTLY {
        Some(format!(
            "{} of your queries read only the last 30 minutes, which time order already finds",
            percent(recent)
        ))
    } else {
        policy.is_none().then(|| "no column makes a good key".to_owned())
    };
    let mut notes = vec![match (against, policy.map(describe)) {
        (Some(why), Some(policy)) => {
            format!("Advice: do not partition: {why}. Should that change, use {policy}.")
        }
        (Some(why), None) => format!("Advice: do not partition: {why}."),
        (None, policy) => format!(
            "Advice: partition with {}. `windrow tune` measures it.",
            policy.unwrap_or_default()
        ),
    }];

    for key in candidates {
        let ((value, share), name) = (key.largest(), key.name());
        if let Some(overlap) = key.disorder {
            notes.push(format!(
                "Out-of-order arrival: any moment of {name} is in {} of the input. A UniformRange key puts it in one range, \
                 and OverrideCreationTime then ages each extent by its rows.",
                percent(overlap)
            ));
        }
        if let Some(strays) =
            key.usual.map(|usual| strays(key.survey, &usual)).filter(|strays| strays.rows > 0)
        {
            let remedy = strays.window.map_or_else(String::new, |window| {
                format!(", given a WindowStart of {}", window.min)
            });
            notes.push(format!(
                "Stray dates: {name} is years away from the rest in {}. A range key keeps those outside its window in one extent{remedy}.",
                counted(strays.rows, "row")
            ));
        }
        if !key.is_time()
            && key.has_many_values()
            && share >= DOMINANT_SHARE
            && key.blank_share() < share
        {
            notes.push(format!(
                "Giant key: {value} has {} of the rows of {name}. Keyed on it, the other values would still prune well, but that \
                 one's partition would be {:.0} times the mean.",
                percent(share),
                key.skew()
            ));
            notes.extend(second_level(key, candidates).map(|level| {
                format!("A MultiHash key splits it into extents that prune too: --key {name} --subkey {}.", level.name())
            }));
        }
        if let Some(coarser) = key.coarser.filter(|_| key.is_good()) {
            notes.push(format!(
                "{name} determines {coarser}. Key on the coarser {coarser}, and name it too when you filter on {name}: then both prune."
            ));
        }
    }
    notes
}

fn describe(policy: &PartitioningPolicy) -> String {
    let hash = policy.hash.iter().map(|key| {
        let kind = if key.levels.is_empty() { "Hash" } else { "MultiHash" };
        let columns = [std::slice::from_ref(&key.column), &key.levels].concat().join(" and ");
        format!("a {kind} key on {columns} (MaxPartitionCount {}, {:?})", key.count, key.mode)
    });
    let range = policy.range.iter().map(|key| {
        format!(
            "a UniformRange key on {} (RangeSize {}, OverrideCreationTime)",
            key.column, key.size
        )
    });
    hash.chain(range).collect::<Vec<_>>().join(" and ")
}
