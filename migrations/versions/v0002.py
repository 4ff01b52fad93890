"""Row format 2, services, stubs, rules, turns, and the writes that outlive their trial."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.execute("""
        -- Earlier rows keep format 1, and so the keys under which they were signed.
        ALTER TABLE worlddoor.action_log
            ADD COLUMN format          smallint NOT NULL DEFAULT 1,
            ADD COLUMN settled_at      timestamptz,
            ADD COLUMN answered_at     timestamptz,
            ADD COLUMN unnamed_parts   jsonb,
            ADD COLUMN service         text,
            ADD COLUMN turn            integer,
            ADD COLUMN idempotency_key text,
            ADD COLUMN fault_position  integer,
            ADD COLUMN rule            text,
            ADD COLUMN rules           jsonb,
            ADD COLUMN rule_reasons    jsonb;
        ALTER TABLE worlddoor.action_log ALTER COLUMN format SET DEFAULT 2;
        ALTER TABLE worlddoor.trials
            ADD COLUMN servers jsonb, ADD COLUMN turn integer, ADD COLUMN released_at timestamptz;
        ALTER TABLE worlddoor.faults ADD COLUMN optional boolean NOT NULL DEFAULT false;
        ALTER TABLE worlddoor.worlds ADD COLUMN services jsonb NOT NULL DEFAULT '{}', ADD COLUMN secrets text;
        CREATE TABLE worlddoor.stubs (
            trial_id text REFERENCES worlddoor.trials ON DELETE CASCADE,
            position integer,
            on_call  bigint[],
            calls    bigint NOT NULL DEFAULT 0,
            PRIMARY KEY (trial_id, position)
        );
        CREATE TABLE worlddoor.counters (
            trial_id text,
            key      text COLLATE "C",
            used     bigint NOT NULL,
            PRIMARY KEY (trial_id, key)
        );
        CREATE TABLE worlddoor.abandoned_calls (
            action_id bigint PRIMARY KEY,
            trial_id  text NOT NULL REFERENCES worlddoor.trials ON DELETE CASCADE
        );
        DROP FUNCTION worlddoor.settle, worlddoor.view, worlddoor.vouch;
    """)
