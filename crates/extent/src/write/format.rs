//! What all extent files of one schema and sort order have in common.

use std::sync::Arc;

use arrow::datatypes::Schema as ArrowSchema;
use parquet::arrow::{ArrowSchemaConverter, add_encoded_arrow_schema_to_metadata};
use parquet::file::metadata::SortingColumn;
use parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use parquet::schema::types::TypePtr;
use windrow_model::{Column, ColumnType, ORIGIN_COLUMN, Schema};

use crate::Result;
use crate::encode::Target;

/// The writer's name in the footer of every extent, in the form that Parquet readers parse.
pub const CREATED_BY: &str = concat!("windrow version ", env!("CARGO_PKG_VERSION"), " (build 0)");

/// The columns of a file: the visible ones, then the origin.
pub(crate) fn file_columns(schema: &Schema) -> Vec<Column> {
    schema.columns.iter().cloned().chain([Column::new(ORIGIN_COLUMN, ColumnType::Long)]).collect()
}

pub(crate) struct FileFormat {
    pub(crate) schema: Arc<Schema>,
    pub(crate) sort_columns: Vec<String>,
    pub(crate) columns: Vec<Column>,
    /// One for each of `columns`.
    pub(crate) targets: Vec<Target>,
    pub(super) root: TypePtr,
    pub(super) properties: WriterPropertiesPtr,
}

impl FileFormat {
    pub(crate) fn new(schema: &Arc<Schema>, sort_columns: &[String]) -> Result<Self> {
        let columns = file_columns(schema);
        let arrow = ArrowSchema::new(columns.iter().map(Column::field).collect::<Vec<_>>());
        let parquet = ArrowSchemaConverter::new().convert(&arrow)?;
        let mut targets: Vec<Target> = columns
            .iter()
            .map(|column| Target {
                column: column.clone(),
                leaves: Vec::new(),
                is_sort_column: sort_columns.contains(&column.name),
                has_bloom_filter: false,
            })
            .collect();
        for (index, leaf) in parquet.columns().iter().enumerate() {
            targets[parquet.get_column_root_idx(index)].leaves.push(leaf.clone());
        }
        let sorting = sort_columns.iter().filter_map(|name| {
            let leaf =
                parquet.columns().iter().position(|leaf| leaf.path().parts() == [name.as_str()])?;
            Some(SortingColumn { column_idx: leaf as i32, descending: false, nulls_first: true })
        });
        let mut properties = WriterProperties::builder()
            .set_created_by(CREATED_BY.to_owned())
            .set_sorting_columns((!sort_columns.is_empty()).then(|| sorting.collect()))
            .build();
        // Parquet has no type for a duration, so other readers need Arrow's schema to see one.
        if columns.iter().any(|c| matches!(c.kind, ColumnType::Timespan(_)) || c.kind.is_dynamic())
        {
            add_encoded_arrow_schema_to_metadata(&arrow, &mut properties);
        }
        Ok(Self {
            schema: schema.clone(),
            sort_columns: sort_columns.to_vec(),
            columns,
            targets,
            root: parquet.root_schema_ptr(),
            properties: Arc::new(properties),
        })
    }
}
