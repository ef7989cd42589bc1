-- Each step reads its pipeline's unfinished jobs, in this order.

CREATE INDEX jobs_open ON jobs (pipeline_id, id) WHERE finished_at IS NULL;
