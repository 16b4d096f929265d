//! Numbering the groups of an aggregation. A key in dictionary codes is looked up once for each code
//! or each run, and not once for each row.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::kernels::cmp::neq;
use arrow::compute::take;
use arrow::datatypes::{Int32Type, SchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::text::decoded;

/// Runs that are this long on average are worth summing one by one.
const LONG_RUN: usize = 128;

pub(super) struct Groups {
    known: Box<dyn GroupValues>,
    /// The first morsel's distinct keys, which are hashed only if another morsel follows.
    unhashed: Option<ArrayRef>,
}

impl Groups {
    pub(super) fn new(keys: SchemaRef) -> Result<Self> {
        Ok(Self { known: new_group_values(keys, &GroupOrdering::None)?, unhashed: None })
    }

    pub(super) fn len(&self) -> usize {
        self.unhashed.as_ref().map_or(self.known.len(), |keys| keys.len())
    }

    pub(super) fn size(&self) -> usize {
        self.known.size() + self.unhashed.as_ref().map_or(0, |keys| keys.get_array_memory_size())
    }

    pub(super) fn into_keys(mut self) -> Result<Vec<ArrayRef>> {
        self.unhashed.map_or_else(|| self.known.emit(EmitTo::All), |keys| Ok(vec![keys]))
    }

    /// The group of each row of `keys`.
    pub(super) fn assign(&mut self, keys: &[ArrayRef]) -> Result<Vec<usize>> {
        let mut groups = Vec::new();
        if let Some(earlier) = self.unhashed.take() {
            self.known.intern(&[earlier], &mut groups)?;
        }
        let Some((codes, combinations)) = combined_codes(keys) else {
            self.known
                .intern(&keys.iter().map(decoded).collect::<Result<Vec<_>, _>>()?, &mut groups)?;
            return Ok(groups);
        };
        // One row stands for all that have the same codes.
        let mut row_of = vec![u32::MAX; combinations];
        codes.iter().zip(0..).for_each(|(&code, row)| row_of[code as usize] = row);
        let samples =
            UInt32Array::from_iter_values(row_of.iter().copied().filter(|row| *row != u32::MAX));
        let distinct = keys.iter().map(|key| decoded(&take(key, &samples, None)?));
        match &distinct.collect::<Result<Vec<_>, _>>()?[..] {
            [only] if self.known.is_empty() => {
                groups.extend(0..only.len());
                self.unhashed = Some(only.clone());
            }
            distinct => self.known.intern(distinct, &mut groups)?,
        }
        let mut group_of = row_of;
        samples
            .values()
            .iter()
            .zip(groups)
            .for_each(|(&row, group)| group_of[codes[row as usize] as usize] = group as u32);
        Ok(codes.iter().map(|&code| group_of[code as usize] as usize).collect())
    }
}

/// One code for each row and how many there can be, if all `keys` are coded and that is not many.
fn combined_codes(keys: &[ArrayRef]) -> Option<(ScalarBuffer<i32>, usize)> {
    let coded: Vec<_> =
        keys.iter().map(|key| key.as_dictionary_opt::<Int32Type>()).collect::<Option<_>>()?;
    let combinations =
        coded.iter().try_fold(1_usize, |all, key| all.checked_mul(key.values().len()))?;
    (combinations <= 4 * coded[0].len() + 256).then(|| {
        let codes = coded[1..].iter().fold(coded[0].keys().values().clone(), |codes, key| {
            let entries = key.values().len() as i32;
            codes.iter().zip(key.keys().values()).map(|(high, low)| high * entries + low).collect()
        });
        (codes, combinations)
    })
}

/// The first row of each run of equal keys, if `keys` is one coded column in long runs.
pub(super) fn long_runs(keys: &[ArrayRef]) -> Option<UInt32Array> {
    let [key] = keys else { return None };
    let codes = key.as_dictionary_opt::<Int32Type>()?.keys();
    let changes = |rows: usize| {
        let changed: BooleanBuffer =
            neq(&codes.slice(0, rows - 1), &codes.slice(1, rows - 1)).ok()?.into_parts().0;
        Some(changed)
    };
    // A glance at the start spares the rest when rows are in no order.
    let glance = codes.len().min(8 * LONG_RUN);
    changes(glance).filter(|changed| changed.count_set_bits() <= glance / 8)?;
    let changed =
        changes(codes.len()).filter(|changed| changed.count_set_bits() < codes.len() / LONG_RUN)?;
    Some([0].into_iter().chain(changed.set_indices_u32().map(|last| last + 1)).collect())
}
