//! Text inside the scan: dictionary codes where the file has them, and views otherwise.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, DictionaryArray, Int32Array, StringArray, StringViewArray,
    UInt32Array,
};
use arrow::compute::{cast, concat, take};
use arrow::datatypes::{DataType, Int32Type};
use arrow::error::ArrowError;

/// Its entries are distinct, as the extent writer made them.
pub(super) type Coded = DictionaryArray<Int32Type>;

/// Gives every row of a coded column a code, by adding an entry for null, and turns null into the
/// empty string if `null_is_empty`.
pub(crate) fn settle_nulls(array: ArrayRef, null_is_empty: bool) -> Result<ArrayRef, ArrowError> {
    if let Some(coded) = array.as_dictionary_opt::<Int32Type>().filter(|_| array.null_count() > 0) {
        // Entries ascend, so one for the empty string would be first. Two would make two groups.
        let entries = coded.values().as_string::<i32>();
        let (of_null, entries) = match entries.iter().next() {
            Some(Some("")) if null_is_empty => (0, coded.values().clone()),
            _ => (
                entries.len() as i32,
                concat(&[entries, &StringArray::from(vec![null_is_empty.then_some("")])])?,
            ),
        };
        let codes =
            Int32Array::from_iter_values(coded.keys().iter().map(|code| code.unwrap_or(of_null)));
        return Ok(Arc::new(Coded::try_new(codes, entries)?));
    } else if array.null_count() > 0 && null_is_empty {
        let has_value = arrow::compute::is_not_null(&array)?;
        let empty = StringViewArray::new_scalar("");
        return arrow::compute::kernels::zip::zip(
            &has_value,
            &cast(&array, &DataType::Utf8View)?,
            &empty,
        );
    }
    // A column that the extent lacks arrives as plain nulls.
    if *array.data_type() == DataType::Utf8 { cast(&array, &DataType::Utf8View) } else { Ok(array) }
}

/// Any column in the type that the rest of the plan expects.
pub(super) fn decoded(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let Some(coded) = array.as_dictionary_opt::<Int32Type>() else { return Ok(array.clone()) };
    if coded.len() < coded.values().len() {
        cast(&take(coded.values(), coded.keys(), None)?, &DataType::Utf8View)
    } else {
        take(&cast(coded.values(), &DataType::Utf8View)?, coded.keys(), None)
    }
}

/// Some rows of a column, [`decoded`], in buffers of their own but for a dictionary.
pub(super) fn detached(
    array: &ArrayRef,
    start: usize,
    length: usize,
) -> Result<ArrayRef, ArrowError> {
    let rows = UInt32Array::from_iter_values(start as u32..(start + length) as u32);
    let taken = take(array, &rows, None)?;
    taken.as_string_view_opt().map_or_else(|| decoded(&taken), |text| Ok(Arc::new(text.gc())))
}
