-- Lets a load tell that a file has grown. Null for files that were loaded under version 1.
ALTER TABLE loaded_files ADD COLUMN size INTEGER;

ALTER TABLE tables ADD COLUMN folder TEXT;
ALTER TABLE tables ADD COLUMN docstring TEXT;
-- A dropped table keeps its row, under a name that cannot be typed, for extents that are still read.
ALTER TABLE tables ADD COLUMN is_dropped INTEGER NOT NULL DEFAULT 0;

CREATE TABLE functions (
    name TEXT PRIMARY KEY,
    parameters TEXT NOT NULL,
    body TEXT NOT NULL,
    folder TEXT,
    docstring TEXT
) STRICT;

-- A materialized view is a table with a row here.
CREATE TABLE views (
    table_id INTEGER PRIMARY KEY REFERENCES tables,
    source_id INTEGER NOT NULL REFERENCES tables,
    query TEXT NOT NULL,
    -- Its extents account for the source's loads up to this commit.
    cursor INTEGER NOT NULL,
    compacted_rows INTEGER NOT NULL,
    last_run INTEGER,
    is_copy INTEGER NOT NULL,
    -- A deletion in the source empties it, and takes the cursor back to the first.
    first_cursor INTEGER NOT NULL,
    reset_at INTEGER NOT NULL
) STRICT;
CREATE INDEX loads_by_commit ON loads (table_id, commit_number);

-- The rows that were dropped on purpose, so that a check can account for all that were loaded.
CREATE TABLE removals (
    table_id INTEGER NOT NULL REFERENCES tables,
    commit_number INTEGER NOT NULL,
    row_count INTEGER NOT NULL,
    PRIMARY KEY (table_id, commit_number)
) STRICT;

-- A removed extent can be restored until this time, and its file stays meanwhile.
ALTER TABLE extents ADD COLUMN kept_until INTEGER;
-- The first and last sort key: see `StoredKeys` in stored.rs.
ALTER TABLE extents ADD COLUMN key_range BLOB;

-- The capacity policy's JSON, or null for the default.
ALTER TABLE head ADD COLUMN capacity TEXT;

-- Null for operations that ran under version 1.
ALTER TABLE operations ADD COLUMN cpu INTEGER;
ALTER TABLE operations ADD COLUMN peak_memory INTEGER;
