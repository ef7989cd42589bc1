-- migrations/sqlite explains these changes.

CREATE INDEX labels_by_label ON labels (label, pipeline_id);

ALTER TABLE pipelines ADD COLUMN account_id text COLLATE "C";
CREATE INDEX pipelines_by_account ON pipelines (account_id, id);

CREATE TABLE credential_labels (
    credential_id text COLLATE "C" NOT NULL REFERENCES credentials ON DELETE CASCADE,
    label text COLLATE "C" NOT NULL,
    PRIMARY KEY (credential_id, label)
);

CREATE TABLE deleted_pipelines (
    id text COLLATE "C" PRIMARY KEY,
    label_set text NOT NULL,
    created_at bigint NOT NULL,
    deleted_at bigint NOT NULL
);
