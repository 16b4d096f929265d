-- Tells which extents a commit has without reading their rows, which a process may know already.
DROP INDEX extents_by_partition;
CREATE INDEX extents_by_partition ON extents (table_id, definition_id, hash_partition, added, removed, id);
