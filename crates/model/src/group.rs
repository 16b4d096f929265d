//! Groups: the sets of extents whose rows may share an extent.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{ExtentMeta, TimeRange, Timespan};

/// Splits `extents` into groups with the same `drop-by:` tags whose ages span at most `range`, so
/// that combining a group neither mixes what is dropped separately nor renews a row by more than
/// `range`. Each group is oldest first, and the order of `extents` does not matter.
pub fn group_by_age(
    extents: &[Arc<ExtentMeta>],
    range: Timespan,
    age: impl Fn(&ExtentMeta) -> TimeRange,
) -> Vec<Vec<Arc<ExtentMeta>>> {
    let mut by_tags: BTreeMap<Vec<&String>, Vec<&Arc<ExtentMeta>>> = BTreeMap::new();
    for extent in extents {
        let tags = extent.lineage.tags.iter().filter(|tag| tag.starts_with("drop-by:"));
        by_tags.entry(tags.collect()).or_default().push(extent);
    }
    let mut groups: Vec<Vec<Arc<ExtentMeta>>> = Vec::new();
    for mut peers in by_tags.into_values() {
        peers.sort_by_key(|extent| (age(extent).min, extent.lineage.first_commit, extent.id));
        let mut covered: Option<TimeRange> = None;
        for extent in peers {
            let joined = covered.map(|covered| covered.union(age(extent)));
            match (joined.filter(|joined| joined.max - joined.min <= range), groups.last_mut()) {
                (Some(joined), Some(group)) => {
                    covered = Some(joined);
                    group.push(extent.clone());
                }
                _ => {
                    covered = Some(age(extent));
                    groups.push(vec![extent.clone()]);
                }
            }
        }
    }
    groups
}
