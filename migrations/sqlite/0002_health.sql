-- What status needs to be true, who may write a destination, and what deletions leave behind.

-- Names this store to the pipeline's destination.
ALTER TABLE pipelines ADD COLUMN store_id TEXT NOT NULL DEFAULT '';
-- Its next run takes the destination from any other writer.
ALTER TABLE pipelines ADD COLUMN takes_over INTEGER NOT NULL DEFAULT 1;
-- The epoch that its other runs show the destination; see workflows/takeover.h.
ALTER TABLE pipelines ADD COLUMN fence INTEGER NOT NULL DEFAULT 0;
-- NULL until the present destination is set up, and empty if that holds no id.
ALTER TABLE pipelines ADD COLUMN destination_id TEXT;
-- When it last released a destination, and left its rows there.
ALTER TABLE pipelines ADD COLUMN moved_at INTEGER;

-- By how much `synced_through` may trail when all is well.
ALTER TABLE pipelines ADD COLUMN source_interval_ms INTEGER NOT NULL DEFAULT 0;
-- Since when it is behind, while it has loaded and has no `synced_through`.
ALTER TABLE pipelines ADD COLUMN unsynced_since INTEGER;
ALTER TABLE pipelines ADD COLUMN owed_count INTEGER NOT NULL DEFAULT 0;
ALTER TABLE pipelines ADD COLUMN drift_rows INTEGER NOT NULL DEFAULT 0;
ALTER TABLE pipelines ADD COLUMN drift_found_at INTEGER;
ALTER TABLE pipelines ADD COLUMN drift_streams TEXT;
ALTER TABLE pipelines ADD COLUMN source_warning TEXT;
ALTER TABLE pipelines ADD COLUMN setup_warning TEXT;
ALTER TABLE pipelines ADD COLUMN webhook_warning TEXT;
ALTER TABLE pipelines ADD COLUMN webhook_refused_at INTEGER;

UPDATE pipelines SET store_id = lower(hex(randomblob(16))), fence = epoch;
UPDATE pipelines SET takes_over = 0 WHERE set_up <> 0;
UPDATE pipelines SET destination_id = '' WHERE set_up <> 0 AND former_document IS NULL;

-- These outlive their pipeline.
CREATE TABLE leftovers (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    pipeline_id TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    cause TEXT NOT NULL -- an error, as shown
) STRICT;
CREATE INDEX leftovers_by_pipeline ON leftovers (pipeline_id, id);
