//! What the pieces of a load know together about each column.

use std::collections::HashMap;

use parking_lot::Mutex;
use windrow_model::TimeUnit;

use super::cell::Trust;
use super::reading::{Question, Reading};
use crate::error::Place;

/// How far a column's reading may widen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Freedom {
    /// The column is new, and becomes text if it has to.
    Any,
    /// The table has the column, which widens only where no stored value changes.
    Lossless,
    /// It keeps the table's type.
    None,
    /// It has the type that the user named.
    Declared,
}

#[derive(Debug, Clone)]
pub(crate) struct Plan {
    pub(crate) reading: Reading,
    pub(crate) freedom: Freedom,
    /// Set once no unit holds all of the column's times, to the one that is kept.
    pub(crate) unit: Option<TimeUnit>,
    /// The value that left a question open, or that made a column of typed values text.
    pub(crate) witness: Option<(Place, String)>,
}

impl Plan {
    pub(crate) fn new(reading: Reading, freedom: Freedom) -> Self {
        let freedom = if reading == Reading::Null { Freedom::Any } else { freedom };
        Self { reading, freedom, unit: None, witness: None }
    }

    pub(super) fn trust(&self) -> Trust {
        match self.freedom {
            Freedom::Any => Trust::Guess,
            Freedom::Lossless | Freedom::None => Trust::Known,
            Freedom::Declared => Trust::Asked,
        }
    }

    /// The reading that also takes a value that is `found` by itself, if there may be one.
    pub(super) fn widened(&self, found: Reading, from_json: bool) -> Option<Reading> {
        let wider = match (self.reading, self.reading.join(found, from_json)) {
            // A long that no real holds.
            (Reading::Real(_), same) if same == self.reading => Reading::Digits,
            (Reading::Guid, _) | (Reading::Json, Reading::Json) => Reading::Text,
            (_, wider) => wider,
        };
        let (old, new) = (self.reading.kind(), wider.kind());
        let is_allowed = match self.freedom {
            Freedom::Any => true,
            Freedom::Lossless => old.widen(&new) == Some(new),
            Freedom::None | Freedom::Declared => old == new,
        };
        (is_allowed && wider != self.reading).then_some(wider)
    }

    /// The option that answers the column's open question, if it has one.
    pub(crate) fn open_question(&self) -> Option<&'static str> {
        match self.reading {
            Reading::Datetime(Question::Open) => Some(
                "may have its day or its month first, and no other value tells; \
                 give --date-order dmy or mdy",
            ),
            Reading::Real(Question::Open) => Some(
                "may be a fraction or thousands, and no other value tells; \
                 give --decimal point or comma",
            ),
            _ => None,
        }
    }
}

pub(crate) struct Plans {
    pub(crate) by_name: Mutex<HashMap<String, Plan>>,
    /// Whether some input is JSON.
    pub(crate) from_json: bool,
}

impl Plans {
    /// Adds what one piece has found.
    pub(super) fn learn(&self, name: &str, found: &Plan) {
        if let Some(plan) = self.by_name.lock().get_mut(name) {
            let joined = plan.reading.join(found.reading, self.from_json);
            let witnesses =
                [&*plan, found].map(|of| of.witness.clone().filter(|_| of.reading == joined));
            plan.witness = witnesses
                .into_iter()
                .flatten()
                .min()
                .or(found.witness.clone())
                .or(plan.witness.take());
            // Two pieces may have answered a question differently, and then one of them must fail.
            if plan.freedom == Freedom::Any
                || plan.widened(found.reading, self.from_json) == Some(joined)
            {
                plan.reading = joined;
            }
        }
    }
}
