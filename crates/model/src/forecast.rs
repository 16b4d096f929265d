//! What a partitioning policy will do to a table, told before the work is done.

use std::fmt;

use crate::text::{counted, size, thousands};
use crate::{KeyDefinition, Totals};

/// Below this, opening an extent costs a query more than reading it.
const TINY_ROWS: u64 = 10_000;
/// The size that advice aims for: a dozen pages, so that the page index has something to skip.
const ADVISED_ROWS: u64 = 50_000;

/// The extents that partitioning will make, which prints with advice if they would be tiny.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Forecast {
    /// The keys that they will be cut by.
    pub definition: KeyDefinition,
    /// The extents expected, and the rows and bytes that they will share.
    pub totals: Totals,
}

impl Forecast {
    /// What to change, if the extents would be tiny.
    pub fn advice(&self) -> Option<String> {
        let Totals { extents, rows, .. } = self.totals;
        if extents <= 1 || rows / extents >= TINY_ROWS {
            return None;
        }
        let affordable = rows / ADVISED_ROWS;
        let remedy = match (&self.definition.hash, &self.definition.range) {
            _ if affordable < 2 => "a table this small is faster without partitioning".to_owned(),
            (Some(_), None) => {
                format!("use about {} partitions (MaxPartitionCount)", 1_u64 << affordable.ilog2())
            }
            (None, _) => format!("use a RangeSize about {} times as long", extents / affordable),
            (Some(_), Some(_)) => format!(
                "lower MaxPartitionCount or lengthen RangeSize to get about {} extents",
                thousands(affordable)
            ),
        };
        Some(format!(
            "These extents are tiny, which slows every query that cannot prune. \
             Unless much more data is coming, {remedy}."
        ))
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Totals { extents, rows, bytes } = self.totals;
        if extents == 0 {
            return write!(f, "No stored rows need partitioning by {}.", self.definition);
        }
        write!(
            f,
            "Expect {} of about {} and {} each, by {}.",
            counted(extents, "extent"),
            counted(rows / extents, "row"),
            size(bytes / extents),
            self.definition
        )?;
        self.advice().map_or(Ok(()), |advice| write!(f, "\n{advice}"))
    }
}
