//! The partition function, and the key definition that says how an extent was cut.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh64::xxh64;

use crate::{Timespan, Timestamp};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum HashFunction {
    XxHash64,
}

/// How a key's values become the bytes that are hashed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyType {
    /// UTF-8 bytes; a guid is its lower-case text.
    Text,
    /// Eight little-endian bytes whatever the column's width, so that widening moves no row.
    Integer,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HashKey {
    pub column: String,
    /// The further columns of a hierarchical key. They order rows, and do not pick the partition.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub levels: Vec<String>,
    #[serde(rename = "type")]
    pub key_type: KeyType,
    pub function: HashFunction,
    pub count: u32,
    pub seed: u64,
}

impl HashKey {
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        [&self.column].into_iter().chain(&self.levels)
    }

    /// Whether both give every row the same partition.
    pub fn partitions_alike(&self, other: &Self) -> bool {
        let facts = |key: &Self| (key.key_type, key.function, key.count, key.seed);
        self.column == other.column && facts(self) == facts(other)
    }

    #[inline]
    pub fn of_text(&self, utf8: &[u8]) -> u32 {
        let hash = match self.function {
            HashFunction::XxHash64 => xxh64(utf8, self.seed),
        };
        (hash % u64::from(self.count)) as u32
    }

    #[inline]
    pub fn of_integer(&self, value: i64) -> u32 {
        self.of_text(&value.to_le_bytes())
    }

    pub fn of_null(&self) -> u32 {
        self.of_text(b"")
    }
}

/// A uniform range key. Its times are whole microseconds since 1970.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RangeKey {
    pub column: String,
    pub reference: i64,
    pub size: i64,
    /// Times before this are outliers.
    pub window_start: i64,
    /// This time and later ones are outliers.
    pub window_end: i64,
}

impl RangeKey {
    pub fn of(&self, time: Option<Timestamp>) -> RangeValue {
        let window = self.window_start..self.window_end;
        match time.filter(|time| window.contains(&time.micros())) {
            Some(time) => {
                RangeValue::Start(time.bin_at(self.span(), Timestamp::from_micros(self.reference)))
            }
            None => RangeValue::Outlier,
        }
    }

    pub fn span(&self) -> Timespan {
        Timestamp::from_micros(self.size) - Timestamp::UNIX_EPOCH
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum RangeValue {
    Start(Timestamp),
    /// Null, or outside the key's window. One value for them all keeps stray dates from making
    /// an extent each.
    Outlier,
}

/// Everything that decides which partition a row is in. The assignment mode does not, so changing
/// it rewrites nothing. The JSON form is stored in the catalog.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct KeyDefinition {
    pub hash: Option<HashKey>,
    pub range: Option<RangeKey>,
}

impl KeyDefinition {
    /// The columns that a homogeneous extent is sorted by: the key, then the time.
    pub fn sort_columns(&self, time_column: Option<&str>) -> Vec<String> {
        let hash = self.hash.iter().flat_map(HashKey::columns).map(String::as_str);
        let range = self.range.as_ref().map(|key| key.column.as_str());
        let mut columns: Vec<String> = hash
            .chain(range.filter(|_| self.hash.is_none()))
            .chain(time_column.or(range))
            .map(str::to_owned)
            .collect();
        columns.dedup();
        columns
    }
}

impl fmt::Display for KeyDefinition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hash = self.hash.iter().map(|key| {
            format!("hash({}, {})", Vec::from_iter(key.columns().cloned()).join("/"), key.count)
        });
        let range = self.range.iter().map(|key| format!("range({}, {})", key.column, key.span()));
        f.write_str(&hash.chain(range).collect::<Vec<_>>().join(" and "))
    }
}

/// A value for each key of a definition.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct PartitionValue {
    pub hash: Option<u32>,
    pub range: Option<RangeValue>,
}

impl PartitionValue {
    /// One number for the first key: the hash partition, or else the range's start in microseconds.
    /// Outliers of a range key have the least number.
    pub fn leading(self) -> i64 {
        match (self.hash, self.range) {
            (Some(hash), _) => hash.into(),
            (None, Some(RangeValue::Start(start))) => start.micros(),
            (None, _) => i64::MIN,
        }
    }
}

/// What all rows of a homogeneous extent share.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    pub definition: Arc<KeyDefinition>,
    pub value: PartitionValue,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::RangePolicy;

    fn key(count: u32, seed: u64) -> HashKey {
        let function = HashFunction::XxHash64;
        HashKey {
            column: "k".into(),
            levels: Vec::new(),
            key_type: KeyType::Text,
            function,
            count,
            seed,
        }
    }

    #[test]
    fn the_hash_matches_the_reference_vectors() {
        for (text, seed0_mod128, seed0_mod100, seed1_mod128) in [
            ("", 25, 21, 75),
            ("a", 91, 55, 70),
            ("World", 79, 51, 55),
            ("é", 120, 48, 85),
            ("f83a65e0-da2b-42be-b59b-a8e25ea3954c", 79, 91, 10),
        ] {
            assert_eq!(key(128, 0).of_text(text.as_bytes()), seed0_mod128);
            assert_eq!(key(100, 0).of_text(text.as_bytes()), seed0_mod100);
            assert_eq!(key(128, 1).of_text(text.as_bytes()), seed1_mod128);
        }
        assert_eq!(key(128, 1).of_null(), 75);
    }

    #[test]
    fn an_integer_hashes_as_eight_little_endian_bytes() {
        // Kusto publishes hash(datetime(2015-01-01)), which is the hash of this tick count.
        let published = 1_380_966_698_541_616_202_u64;
        assert_eq!(u64::from(key(2047, 0).of_integer(635_556_672_000_000_000)), published % 2047);
    }

    #[test]
    fn ranges_round_down_and_strays_are_outliers() {
        let key = RangePolicy::new("t", Timespan::days(1)).key();
        let of = |text: &str| key.of(Some(text.parse().unwrap()));
        let start = |text: &str| RangeValue::Start(text.parse().unwrap());
        assert_eq!(of("1970-01-01 00:00:01"), start("1970-01-01"));
        assert_eq!(of("1969-12-31 23:59:59"), start("1969-12-31"));
        assert_eq!(of("1900-01-01"), start("1900-01-01"));
        assert_eq!(of("2100-12-31 23:59:59.999999999"), start("2100-12-31"));
        assert_eq!(of("1899-12-31 23:59:59.999999999"), RangeValue::Outlier);
        assert_eq!(of("2101-01-01"), RangeValue::Outlier);
        assert_eq!(key.of(None), RangeValue::Outlier);
    }
}
