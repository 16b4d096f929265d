-- Lets a load tell that a file has grown. Null for files that were loaded under version 1.
ALTER TABLE loaded_files ADD COLUMN size INTEGER;
