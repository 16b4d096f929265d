//! The footer of a user's Parquet file, mended where the decoder would otherwise lose values.

use std::fs::File;
use std::sync::Arc;

use parquet::basic::{ConvertedType, Type as Physical};
use parquet::errors::Result;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

/// The footer, and the columns as the file declares them.
pub(super) fn read(file: &File) -> Result<(ParquetMetaData, TypePtr)> {
    let mut footer = ParquetMetaDataReader::new().parse_and_finish(file)?.into_builder();
    let groups = footer.take_row_groups();
    let built = footer.build();
    let said = built.file_metadata();
    let declared = said.schema_descr().root_schema_ptr();
    // Some writers leave the total at zero, and the decoder then reads nothing.
    let rows = groups.iter().fold(0_i64, |rows, group| rows.saturating_add(group.num_rows()));
    let fields = declared.get_fields().iter().map(interval_as_bytes).collect::<Result<_>>()?;
    let root = Type::group_type_builder(declared.name()).with_fields(fields).build()?;
    let mended = FileMetaData::new(
        said.version(),
        rows,
        said.created_by().map(str::to_owned),
        said.key_value_metadata().cloned(),
        Arc::new(SchemaDescriptor::new(Arc::new(root))),
        said.column_orders().cloned(),
    );
    Ok((ParquetMetaData::new(mended, groups), declared))
}

/// The decoder drops the months of an interval.
fn interval_as_bytes(field: &TypePtr) -> Result<TypePtr> {
    let info = field.get_basic_info();
    if info.converted_type() != ConvertedType::INTERVAL || !info.has_repetition() {
        return Ok(field.clone());
    }
    let bytes = Type::primitive_type_builder(field.name(), Physical::FIXED_LEN_BYTE_ARRAY);
    Ok(Arc::new(bytes.with_length(12).with_repetition(info.repetition()).build()?))
}
