-- migrations/sqlite explains this index.

CREATE INDEX jobs_open ON jobs (pipeline_id, id) WHERE finished_at IS NULL;
