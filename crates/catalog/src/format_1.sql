-- Times are microseconds since 1970 UTC.

CREATE TABLE head (
    last_commit INTEGER NOT NULL,
    -- The last commit that removed an extent. Snapshots pin this number.
    generation INTEGER NOT NULL
) STRICT;
INSERT INTO head VALUES (0, 0);

-- Each distinct list of columns is one schema version.
CREATE TABLE schemas (
    id INTEGER PRIMARY KEY,
    json TEXT NOT NULL UNIQUE
) STRICT;

CREATE TABLE tables (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    schema_id INTEGER NOT NULL REFERENCES schemas,
    time_column TEXT
) STRICT;

CREATE TABLE policies (
    table_id INTEGER NOT NULL REFERENCES tables,
    kind TEXT NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (table_id, kind)
) STRICT, WITHOUT ROWID;

CREATE TABLE key_definitions (
    id INTEGER PRIMARY KEY,
    table_id INTEGER NOT NULL REFERENCES tables,
    json TEXT NOT NULL,
    UNIQUE (table_id, json)
) STRICT;

CREATE TABLE extents (
    id BLOB NOT NULL UNIQUE,
    table_id INTEGER NOT NULL REFERENCES tables,
    -- Visible from commit `added` until just before commit `removed`.
    added INTEGER NOT NULL,
    removed INTEGER,
    path TEXT NOT NULL,
    row_count INTEGER NOT NULL,
    size INTEGER NOT NULL,
    min_created INTEGER NOT NULL,
    max_created INTEGER NOT NULL,
    min_loaded INTEGER NOT NULL,
    max_loaded INTEGER NOT NULL,
    first_commit INTEGER NOT NULL,
    last_commit INTEGER NOT NULL,
    schema_id INTEGER NOT NULL REFERENCES schemas,
    -- Null unless the extent is homogeneous.
    definition_id INTEGER REFERENCES key_definitions,
    hash_partition INTEGER,
    -- Null under a range key means outliers.
    range_start INTEGER,
    -- Tags, sorted runs, column statistics and checksums: see `Details` in stored.rs.
    details BLOB NOT NULL
) STRICT;
CREATE INDEX extents_by_partition ON extents (table_id, definition_id, hash_partition);
CREATE INDEX extents_removed ON extents (removed) WHERE removed IS NOT NULL;

-- Maps the origin id in each row to its load.
CREATE TABLE loads (
    origin INTEGER PRIMARY KEY,
    table_id INTEGER NOT NULL REFERENCES tables,
    commit_number INTEGER NOT NULL,
    time INTEGER NOT NULL,
    row_count INTEGER NOT NULL,
    load_id TEXT
) STRICT;
CREATE UNIQUE INDEX loads_by_id ON loads (table_id, load_id) WHERE load_id IS NOT NULL;

CREATE TABLE loaded_files (
    table_id INTEGER NOT NULL REFERENCES tables,
    path BLOB NOT NULL,
    digest BLOB NOT NULL,
    origin INTEGER NOT NULL REFERENCES loads,
    PRIMARY KEY (table_id, path, digest)
) STRICT, WITHOUT ROWID;

CREATE TABLE operations (
    id INTEGER PRIMARY KEY,
    table_name TEXT NOT NULL,
    kind TEXT NOT NULL,
    state TEXT NOT NULL,
    started INTEGER NOT NULL,
    finished INTEGER NOT NULL,
    row_count INTEGER NOT NULL,
    extents_in INTEGER NOT NULL,
    extents_out INTEGER NOT NULL
) STRICT;
