CREATE TABLE usher_schema (version integer NOT NULL);
INSERT INTO usher_schema VALUES (0);

-- One row. Every commit updates it, so its lock puts commits and changes of leader in one order.
CREATE TABLE usher_log (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    id bytea NOT NULL,
    -- The record that the log starts after: 0, or that of a checkpoint in usher_snapshots.
    first_seq bigint NOT NULL,
    first_cycle bigint NOT NULL,
    first_time bigint NOT NULL,
    first_hash bytea NOT NULL,
    -- The head.
    seq bigint NOT NULL,
    cycle bigint NOT NULL,
    time bigint NOT NULL,
    hash bytea NOT NULL,
    -- The size of all frames.
    bytes bigint NOT NULL DEFAULT 0,
    -- Rises with each new leader.
    epoch bigint NOT NULL DEFAULT 0,
    -- Rises with each sign of the leader's life.
    beat bigint NOT NULL DEFAULT 0,
    -- The leader's URL.
    leader text
);

-- A frame as a segment file holds it, under the point that it follows.
CREATE TABLE usher_frames (
    seq bigint PRIMARY KEY,
    cycle bigint NOT NULL,
    time bigint NOT NULL,
    hash bytea NOT NULL,
    frame bytea NOT NULL
);
-- Compressing would put its cost into every commit.
ALTER TABLE usher_frames ALTER frame SET STORAGE EXTERNAL;
CREATE INDEX ON usher_frames (cycle, seq);
CREATE INDEX ON usher_frames (time, seq);

-- The bytes of a snapshot file, in parts.
CREATE TABLE usher_snapshots (
    seq bigint,
    part integer,
    bytes bytea NOT NULL,
    PRIMARY KEY (seq, part)
);
ALTER TABLE usher_snapshots ALTER bytes SET STORAGE EXTERNAL;
