-- A session with its successors. A fork has a lineage of its own, and can read its parent's archive.
CREATE TABLE lineages (
    id INTEGER PRIMARY KEY,
    parent INTEGER REFERENCES lineages ON DELETE SET NULL,
    first_item TEXT,
    project TEXT,
    created INTEGER NOT NULL
);
CREATE INDEX lineages_by_first_item ON lineages (first_item);

CREATE TABLE sessions (
    agent TEXT NOT NULL,
    id TEXT NOT NULL,
    path TEXT NOT NULL,
    lineage INTEGER NOT NULL REFERENCES lineages ON DELETE CASCADE,
    -- What the agent told a hook.
    stated_window INTEGER,
    PRIMARY KEY (id, agent)
) WITHOUT ROWID;

-- Sessions whose agent has told a hook that it is compacting them.
CREATE TABLE compacting (
    agent TEXT NOT NULL,
    session TEXT NOT NULL,
    time INTEGER NOT NULL,
    cause TEXT,
    PRIMARY KEY (session, agent)
) WITHOUT ROWID;

CREATE TABLE marks (
    lineage INTEGER NOT NULL REFERENCES lineages ON DELETE CASCADE,
    item TEXT NOT NULL,
    mark TEXT NOT NULL,
    PRIMARY KEY (lineage, item)
) WITHOUT ROWID;

-- Texts, compressed with zstd. Identical ones are stored once.
CREATE TABLE bodies (
    id INTEGER PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    text BLOB NOT NULL
);

-- What left a context, and a copy of each pin and note. `rest` is the item without its text, as compressed JSON.
CREATE TABLE archive (
    id INTEGER PRIMARY KEY,
    item TEXT NOT NULL,
    lineage INTEGER NOT NULL REFERENCES lineages ON DELETE CASCADE,
    body INTEGER NOT NULL REFERENCES bodies,
    rest BLOB NOT NULL,
    UNIQUE (item, lineage)
);
CREATE INDEX archive_by_body ON archive (body);

-- Our compactions, by the id of their digest. `record` is JSON; `decisions` is compressed JSON.
CREATE TABLE compactions (
    id TEXT PRIMARY KEY,
    lineage INTEGER NOT NULL REFERENCES lineages ON DELETE CASCADE,
    time INTEGER NOT NULL,
    record TEXT NOT NULL,
    digest TEXT,
    decisions BLOB
);
CREATE INDEX compactions_by_lineage ON compactions (lineage, time);

-- The ids that a compaction handed over, as compressed JSON. They hold no text, so they can outlive its record.
CREATE TABLE journals (
    id      TEXT PRIMARY KEY,
    lineage INTEGER NOT NULL REFERENCES lineages ON DELETE CASCADE,
    journal BLOB NOT NULL
);

-- One row for each run of a summarizer or a judge. `dollars` is null where the price is unknown.
CREATE TABLE spending (
    lineage INTEGER NOT NULL REFERENCES lineages ON DELETE CASCADE,
    dollars REAL
);

-- Compactions that wait for a running agent. `work` is compressed JSON, which `quotes` the session or does not.
CREATE TABLE waiting (
    agent TEXT NOT NULL,
    session TEXT NOT NULL,
    id TEXT NOT NULL UNIQUE,
    expires INTEGER NOT NULL,
    quotes INTEGER NOT NULL,
    work BLOB NOT NULL,
    PRIMARY KEY (session, agent)
);

-- Previews that can still be applied.
CREATE TABLE plans (
    id TEXT PRIMARY KEY,
    time INTEGER NOT NULL,
    plan BLOB NOT NULL
);

-- What an agent's output stream said of a session's newest compaction, until the transcript says it too.
CREATE TABLE relayed (
    session TEXT NOT NULL,
    agent TEXT NOT NULL,
    time INTEGER NOT NULL,
    process INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (session, agent)
) WITHOUT ROWID;

-- Fingerprints of values that the user said are not secrets.
CREATE TABLE cleared (
    project TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    PRIMARY KEY (project, fingerprint)
) WITHOUT ROWID;

-- What took long to work out, such as the rows of a listing. Each is valid while its stamp matches.
CREATE TABLE cache (
    key TEXT PRIMARY KEY,
    stamp TEXT NOT NULL,
    answer TEXT NOT NULL
) WITHOUT ROWID;

-- The search index, by `archive.id`. It holds terms and no text, is filled at search time, and is emptied by any erasure.
CREATE VIRTUAL TABLE words USING fts5 (
    terms, content = '', contentless_delete = 1, detail = none, tokenize = "ascii tokenchars '_'"
);
CREATE TABLE unindexed (id INTEGER PRIMARY KEY REFERENCES archive ON DELETE CASCADE);
CREATE INDEX archive_by_lineage ON archive (lineage);

-- `pack` is compressed JSON. A pack keeps the archive of the lineage that it was saved from.
CREATE TABLE packs (
    name TEXT PRIMARY KEY,
    lineage INTEGER REFERENCES lineages ON DELETE CASCADE,
    pack BLOB NOT NULL
);

-- A lineage that took in a pack can read the archive that the pack's digest refers to.
CREATE TABLE loans (
    lineage INTEGER NOT NULL REFERENCES lineages ON DELETE CASCADE,
    lender INTEGER NOT NULL REFERENCES lineages ON DELETE CASCADE,
    PRIMARY KEY (lineage, lender)
) WITHOUT ROWID;

-- When a sweep first found that nothing refers to a lineage any more.
CREATE TABLE orphans (
    lineage INTEGER PRIMARY KEY REFERENCES lineages ON DELETE CASCADE,
    since INTEGER NOT NULL
);

-- A session's own settings for automatic compaction, and the trigger's counters, as JSON.
CREATE TABLE triggers (
    agent TEXT NOT NULL,
    session TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (session, agent)
) WITHOUT ROWID;
