-- Tells which extents a commit has without reading their rows, which a process may know already.
DROP INDEX extents_by_partition;
CREATE INDEX extents_by_partition ON extents (table_id, definition_id, hash_partition, added, removed, id);

-- The URL of the object store that has the extents, or null if they are in the folder.
ALTER TABLE head ADD COLUMN store TEXT;

-- A table that has a Delta Lake log.
CREATE TABLE publications (
    table_id INTEGER PRIMARY KEY REFERENCES tables,
    folder TEXT NOT NULL UNIQUE,
    delta_id TEXT NOT NULL,
    -- How long a file outlives the last version that names it.
    grace INTEGER NOT NULL,
    -- The newest version, whether or not it is written yet, and its schema.
    version INTEGER NOT NULL,
    schema_id INTEGER NOT NULL REFERENCES schemas,
    -- The log is to be removed, and then this row.
    is_stopped INTEGER NOT NULL
) STRICT;

-- A version is recorded with its commit, and stays here until its file is written.
CREATE TABLE unwritten_versions (
    table_id INTEGER NOT NULL REFERENCES publications,
    version INTEGER NOT NULL,
    actions TEXT NOT NULL,
    PRIMARY KEY (table_id, version)
) STRICT;

-- The files of removed extents that a published version names.
CREATE TABLE held_files (
    id BLOB PRIMARY KEY,
    table_id INTEGER NOT NULL REFERENCES tables,
    path TEXT NOT NULL,
    until INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX held_files_by_time ON held_files (until);
