//! The vocabulary that Windrow's crates share: times, schemas, policies, the partition function
//! and extent metadata. Nothing here does I/O, and the current time is always an argument.

mod entity;
mod extent;
mod forecast;
mod group;
pub mod json;
mod partition;
mod placement;
mod policy;
mod schema;
mod table;
pub mod text;
mod time;
mod transfer;
mod widen;

pub use entity::{Notes, StoredFunction, View};
pub use extent::{
    Checksums, ColumnStats, Commit, ExtentId, ExtentMeta, KeyRange, Lineage, OriginId, Totals,
    Value,
};
pub use forecast::Forecast;
pub use group::group_by_age;
pub use partition::{
    HashFunction, HashKey, KeyDefinition, KeyType, Partition, PartitionValue, RangeKey, RangeValue,
};
pub use placement::{node_of_partition, place};
pub use policy::{
    AssignmentMode, CachingPolicy, CapacityPolicy, HashPolicy, IndexPolicy, Lookback, MergePolicy,
    PartitioningPolicy, Policy, PolicyError, PolicyKind, RangePolicy, RetentionPolicy,
    RowOrderPolicy, ShardingPolicy,
};
pub use schema::{Column, ColumnType, ORIGIN_COLUMN, Schema, SchemaError, TimeNeeds, TimeUnit};
pub use table::{Table, TableId};
pub use time::{DateOrder, TimeError, TimeRange, TimeStyle, Timespan, Timestamp, Unread, Zone};
pub use transfer::Extents;
pub use widen::LARGEST_EXACT_INTEGER;
