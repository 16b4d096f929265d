//! Whether a column makes a good key, and why.

use windrow_model::text::{percent, thousands};
use windrow_model::{ColumnType, TimeRange};

use crate::findings::{share, skew};
use crate::survey::ColumnSurvey;

/// With fewer values than this, most of 128 partitions are empty.
const LEAST_DISTINCT: u64 = 100;
/// A key with this share has 25 times the rows of an even partition of 128.
pub(super) const DOMINANT_SHARE: f64 = 0.2;
/// A key that serves fewer of the queries than this is not worth its cost.
const LEAST_USE: f64 = 0.1;
const ID_WORDS: &str =
    "id key no nr num number code uid account customer tenant user device org client";

/// The shares of the workload that a key would help.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Usage {
    pub(super) pruned: f64,
    /// Queries that it would not prune, but that group or join by it.
    pub(super) grouped: f64,
}

pub(super) struct Candidate<'a> {
    pub(super) survey: &'a ColumnSurvey,
    pub(super) rows: u64,
    /// `None` without a workload.
    pub(super) usage: Option<Usage>,
    pub(super) lands_on_one_value: bool,
    /// For a datetime, where nearly all of its times lie, and how far they are out of order.
    pub(super) usual: Option<TimeRange>,
    pub(super) disorder: Option<f64>,
    /// A good key that this column determines.
    pub(super) coarser: Option<&'a str>,
}

impl Candidate<'_> {
    pub(super) fn name(&self) -> &str {
        &self.survey.column.name
    }

    pub(super) fn is_time(&self) -> bool {
        self.survey.column.kind.is_datetime()
    }

    pub(super) fn distinct(&self) -> u64 {
        self.survey.sketch.distinct()
    }

    pub(super) fn blank_share(&self) -> f64 {
        share(self.survey.sketch.nulls + self.survey.sketch.empties, self.rows)
    }

    /// The most frequent value and its share. Null and empty count as one, since they hash alike.
    pub(super) fn largest(&self) -> (String, f64) {
        match self.survey.sketch.heaviest(1).first() {
            Some(&(label, _, rows)) if share(rows, self.rows) > self.blank_share() => {
                (format!("{label:?}"), share(rows, self.rows).min(1.0))
            }
            _ => ("null or empty".to_owned(), self.blank_share()),
        }
    }

    pub(super) fn skew(&self) -> f64 {
        skew(self.survey.sketch.partition_rows(128))
    }

    pub(super) fn use_share(&self) -> f64 {
        self.usage.map_or(0.0, |usage| usage.pruned + usage.grouped)
    }

    pub(super) fn has_many_values(&self) -> bool {
        self.distinct() >= LEAST_DISTINCT
    }

    /// Whether it looks like an id with no dominant value, whatever the queries use.
    pub(super) fn is_spread(&self) -> bool {
        self.has_many_values() && self.largest().1 < DOMINANT_SHARE && self.doubt().is_none()
    }

    pub(super) fn is_good(&self) -> bool {
        self.faults().is_empty()
    }

    fn faults(&self) -> Vec<String> {
        let (mut faults, (largest, largest_share)) = (Vec::new(), self.largest());
        let mut fault = |applies: bool, text: String| faults.extend(applies.then_some(text));
        let is_unused = self.usage.is_some() && self.use_share() < LEAST_USE;
        let lands = "new rows all land on one value, so one partition takes every write";
        fault(self.lands_on_one_value && largest_share < 0.8, lands.to_owned());
        if self.is_time() {
            fault(
                self.disorder.is_none(),
                "it arrives in time order, so extents' bounds already prune it".to_owned(),
            );
        } else {
            fault(
                !self.has_many_values(),
                format!("too few values ({}) to spread over partitions", self.distinct()),
            );
            let dominant =
                format!("one dominant value: {largest} has {} of the rows", percent(largest_share));
            fault(self.has_many_values() && largest_share >= DOMINANT_SHARE, dominant);
            if let Some(doubt) =
                self.doubt().filter(|_| self.usage.is_none() && self.has_many_values())
            {
                fault(true, format!("{doubt}, so it helps only if your queries filter on it"));
            }
        }
        fault(
            is_unused,
            format!(
                "not in your filters: it would prune {} of the queries",
                percent(self.usage.unwrap_or_default().pruned)
            ),
        );
        faults
    }

    /// Why a column is unlikely to be filtered on, for when no queries say.
    fn doubt(&self) -> Option<&'static str> {
        let ColumnSurvey { column, sketch, .. } = self.survey;
        let labels = sketch.heaviest(20);
        let is_prose = labels.iter().filter(|(label, ..)| label.split(' ').count() > 3).count() * 2
            > labels.len();
        let name = column.name.to_lowercase();
        let is_id = ID_WORDS
            .split(' ')
            .any(|word| name.ends_with(word) || (word.len() > 3 && name.contains(word)));
        match column.kind {
            _ if self.distinct() * 2 > self.rows => Some("nearly every row has its own value"),
            ColumnType::String if is_prose => Some("it looks like free text"),
            ColumnType::Int | ColumnType::Long if !is_id => {
                Some("it looks like a measurement and not an id")
            }
            _ => None,
        }
    }

    pub(super) fn reason(&self) -> String {
        let mut reasons = self.faults();
        if reasons.is_empty() {
            reasons.push(match self.disorder {
                Some(overlap) => format!(
                    "as a range key: rows arrive out of order, so any moment is in {} of the input",
                    percent(overlap)
                ),
                None if self.skew() < 4.0 => {
                    format!("{} values, well spread", thousands(self.distinct()))
                }
                None => format!(
                    "{} values, unevenly spread but none dominant",
                    thousands(self.distinct())
                ),
            });
            let Usage { pruned, grouped } = self.usage.unwrap_or_default();
            reasons.extend(
                (pruned > 0.0).then(|| format!("would prune {} of your queries", percent(pruned))),
            );
            reasons.extend(
                (grouped > 0.0)
                    .then(|| format!("{} of your queries group by it", percent(grouped))),
            );
        }
        reasons.extend(self.coarser.map(|coarser| {
            format!("it determines {coarser}, so a key on that keeps its rows together too")
        }));
        reasons.join("; ")
    }
}
