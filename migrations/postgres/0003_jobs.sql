-- migrations/sqlite explains these changes.

ALTER TABLE pipelines ADD COLUMN phase text NOT NULL DEFAULT '';
ALTER TABLE jobs ADD COLUMN retries_owed bigint NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN document text;
ALTER TABLE jobs ADD COLUMN address text;
ALTER TABLE jobs ADD COLUMN destination_id text;

DROP TRIGGER job_is_ending ON jobs;
DROP TRIGGER job_is_due ON jobs;

DROP INDEX jobs_one_writer;
DROP INDEX jobs_one_relist;
UPDATE jobs SET state = 'stopping' WHERE state = 'running' AND interrupted <> 0;
CREATE UNIQUE INDEX jobs_one_writer ON jobs (pipeline_id) WHERE state IN ('running', 'stopping');
CREATE UNIQUE INDEX jobs_one_relist ON jobs (pipeline_id) WHERE state = 'listing';

UPDATE pipelines SET phase = CASE
    WHEN desired_status = 'paused' AND status <> 'paused' THEN 'pausing'
    WHEN status <> 'error' THEN status
    WHEN EXISTS (SELECT 1 FROM jobs WHERE pipeline_id = pipelines.id AND kind = 'setup'
                 AND attended = 0 AND finished_at IS NULL) THEN 'setup_failed'
    ELSE 'sync_failed' END;
UPDATE jobs SET retries_owed = 1 WHERE kind = 'sync' AND finished_at IS NULL
    AND pipeline_id IN (SELECT id FROM pipelines WHERE retry_streams <> 0);

INSERT INTO jobs (pipeline_id, kind, state, attended, heavy, run_at, created_at, document)
    SELECT id, 'release_destination', 'waiting', 0, 0, updated_at, updated_at, former_document
    FROM pipelines WHERE former_document IS NOT NULL;
INSERT INTO jobs (pipeline_id, kind, state, attended, heavy, run_at, created_at, request)
    SELECT id, 'resync', 'waiting', 0, 1, updated_at, updated_at, '{"owed":true}'
    FROM pipelines WHERE owes_resync <> 0 AND desired_status <> 'deleted';

ALTER TABLE jobs DROP COLUMN interrupted;
ALTER TABLE pipelines DROP COLUMN former_document;
ALTER TABLE pipelines DROP COLUMN owes_resync;
ALTER TABLE pipelines DROP COLUMN retry_streams;
ALTER TABLE pipelines DROP COLUMN reset_generation;

CREATE TRIGGER job_is_due AFTER INSERT OR UPDATE OF run_at, state ON jobs FOR EACH ROW
    WHEN (NEW.state = 'queued' AND NEW.run_at <= date_part('epoch', clock_timestamp()) * 1000 + 1)
    EXECUTE FUNCTION call_all();
CREATE TRIGGER job_is_ending AFTER UPDATE ON jobs FOR EACH ROW
    WHEN (OLD.state IN ('running', 'stopping') AND NEW.state <> OLD.state)
    EXECUTE FUNCTION call_owners();
