-- Running jobs with the same lane share one connection to their destination.

ALTER TABLE jobs ADD COLUMN lane text;
