-- Calls of the refresh route. The pipeline's run, on any daemon, fills in the result.

CREATE TABLE refreshes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    pipeline_id TEXT NOT NULL REFERENCES pipelines ON DELETE CASCADE,
    expires_at INTEGER NOT NULL,
    request TEXT NOT NULL,
    result TEXT
) STRICT;
CREATE INDEX refreshes_by_expiry ON refreshes (pipeline_id, expires_at);
CREATE INDEX refreshes_unanswered ON refreshes (pipeline_id, id) WHERE result IS NULL;

-- When the last of its unanswered refreshes expires.
ALTER TABLE pipelines ADD COLUMN refresh_until INTEGER NOT NULL DEFAULT 0;

-- A job that changes no row, such as an export, runs beside the job that answers refreshes.
ALTER TABLE jobs ADD COLUMN only_reads INTEGER NOT NULL DEFAULT 0;
DROP INDEX jobs_one_writer;
CREATE UNIQUE INDEX jobs_one_writer ON jobs (pipeline_id, only_reads)
    WHERE state IN ('running', 'stopping');
