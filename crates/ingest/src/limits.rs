//! The limits that docs/loading.md states. Each is far above real use.

/// Kusto's limit too.
pub(crate) const MOST_COLUMNS: usize = 10_000;
/// Of lists, structs and maps in a Parquet or Arrow column. The catalog's JSON reader needs three
/// of its 128 levels for each.
pub(crate) const MOST_TYPE_DEPTH: usize = 32;

/// Of one row of text, and so of a field. Kusto's limit is the same 64 MiB.
pub(crate) fn most_record_bytes(memory: u64) -> usize {
    (memory / 8).min(64 << 20) as usize
}

/// What a compressed file of `size` bytes may expand to. Logs shrink 10 to 50 times.
pub(crate) fn most_expanded_bytes(size: u64) -> u64 {
    size.saturating_mul(500).max(256 << 20)
}
