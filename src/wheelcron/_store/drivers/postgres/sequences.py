"""Keeps each queue's sequence ahead of the numbers that the store has used.

Logical replication copies rows but not sequences. Numbers that began again would put new rows
before old ones, and the fold would take new rows of the journal for folded. A trigger sees to it,
since a process behind a pooler does not notice that its database has moved.
"""

from wheelcron._store.drivers.database import Connection

# It runs as the schema's owner, since those who may insert need have no rights to the sequence.
# Serializable transactions would fail each other if each read the table, so they do so only while
# the sequence has never been used.
# Every write to a queue pays for the first test, so each queue has a function whose plan is kept.
# It names no schema, which may be renamed.
_FUNCTION = """
CREATE OR REPLACE FUNCTION @move_{table}_sequence_on() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    path text := set_config(
        'search_path', 'pg_catalog, ' || quote_ident(TG_TABLE_SCHEMA) || ', pg_temp', true);
    counter regclass := '{table}_seq_seq'::text;
    used bigint := pg_sequence_last_value(counter);
BEGIN
    IF used IS NOT NULL AND current_setting('transaction_isolation') = 'serializable' THEN
        RETURN NULL;
    END IF;
    SELECT max(seq) INTO used FROM {numbers} WHERE seq > (SELECT coalesce(used, 0));
    IF used > coalesce(pg_sequence_last_value(counter), 0) THEN
        PERFORM pg_advisory_xact_lock(counter::oid::bigint);
        IF used > coalesce(pg_sequence_last_value(counter), 0) THEN
            PERFORM setval(counter, used);
        END IF;
    END IF;
    RETURN NULL;
END $$
"""
_NUMBERS_USED = {
    "journal": "(SELECT seq FROM journal UNION ALL SELECT seq FROM folded) AS numbers",
    "changes": "changes",
    "returns": "returns",
}


def guard(db: Connection) -> None:
    for table, numbers in _NUMBERS_USED.items():
        function = f"@move_{table}_sequence_on()"
        db.execute(_FUNCTION.format(table=table, numbers=numbers))
        db.execute(f"REVOKE ALL ON FUNCTION {function} FROM PUBLIC")
        db.execute(f"DROP TRIGGER IF EXISTS move_sequence_on ON @{table}")
        db.execute(
            f"CREATE TRIGGER move_sequence_on BEFORE INSERT ON @{table}"
            f" FOR EACH STATEMENT EXECUTE FUNCTION {function}"
        )
