-- Every pair of id and content that the campaign has met. Rows are never removed.
CREATE TABLE images (
    id TEXT NOT NULL,
    digest TEXT NOT NULL,
    picture TEXT NOT NULL, -- the digest it had at first, so the same after a re-save
    split TEXT NOT NULL CHECK (split IN ('pool', 'test')),
    path TEXT NOT NULL,
    lesion TEXT NOT NULL,
    query TEXT NOT NULL, -- the query whose answer covers it, or ''
    seen INTEGER NOT NULL, -- the last enrolment that listed it
    PRIMARY KEY (id, digest)
);
CREATE INDEX images_by_query ON images (query);
CREATE INDEX images_by_digest ON images (digest);

CREATE TABLE queries (
    query TEXT PRIMARY KEY,
    round INTEGER NOT NULL,
    position INTEGER NOT NULL,
    id TEXT NOT NULL, -- with digest: the image that was asked about
    digest TEXT NOT NULL,
    asked TEXT NOT NULL,
    UNIQUE (round, position)
);

CREATE TABLE answers (
    serial INTEGER PRIMARY KEY,
    query TEXT NOT NULL REFERENCES queries,
    answer TEXT NOT NULL, -- '' withdraws the one before
    replaces INTEGER NOT NULL, -- the serial of the query's answer before this one, or 0
    who TEXT NOT NULL,
    time TEXT NOT NULL,
    via TEXT NOT NULL,
    UNIQUE (query, replaces)
);
CREATE TRIGGER answers_stay BEFORE DELETE ON answers
BEGIN SELECT RAISE(ABORT, 'answers are append-only'); END;
CREATE TRIGGER answers_stay_as_given BEFORE UPDATE ON answers
BEGIN SELECT RAISE(ABORT, 'answers are append-only'); END;

-- Each query with its latest answer.
CREATE VIEW standing AS
SELECT q.*, coalesce(a.answer, '') AS answer, coalesce(a.serial, 0) AS serial,
    coalesce(a.who, '') AS who, coalesce(a.time, '') AS time
FROM queries AS q
LEFT JOIN answers AS a ON a.serial = (SELECT max(serial) FROM answers WHERE query = q.query);

CREATE TABLE command (
    one INTEGER PRIMARY KEY CHECK (one = 1),
    argv TEXT NOT NULL, -- a JSON list
    cwd TEXT NOT NULL
);
