-- Finding pipelines by label and by account, and what tokens with a selector may see.

CREATE INDEX labels_by_label ON labels (label, pipeline_id);

-- Empty if the source names none. NULL until it has been read from the sealed document.
ALTER TABLE pipelines ADD COLUMN account_id TEXT;
CREATE INDEX pipelines_by_account ON pipelines (account_id, id);

CREATE TABLE credential_labels (
    credential_id TEXT NOT NULL REFERENCES credentials ON DELETE CASCADE,
    label TEXT NOT NULL,
    PRIMARY KEY (credential_id, label)
) STRICT, WITHOUT ROWID;

-- The last pipeline that had each id. Its labels say who may read its history and leftovers.
CREATE TABLE deleted_pipelines (
    id TEXT PRIMARY KEY,
    label_set TEXT NOT NULL, -- a JSON object
    created_at INTEGER NOT NULL,
    deleted_at INTEGER NOT NULL
) STRICT;
