"""Row format 2, services, stubs, and the writes that outlive their trial."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.execute("""
        -- Earlier rows keep format 1, and so the keys under which they were signed.
        ALTER TABLE worlddoor.action_log
            ADD COLUMN format        smallint NOT NULL DEFAULT 1,
            ADD COLUMN settled_at    timestamptz,
            ADD COLUMN answered_at   timestamptz,
            ADD COLUMN unnamed_parts jsonb,
            ADD COLUMN service       text;
        ALTER TABLE worlddoor.action_log ALTER COLUMN format SET DEFAULT 2;
        ALTER TABLE worlddoor.trials ADD COLUMN servers jsonb;
        ALTER TABLE worlddoor.worlds ADD COLUMN services jsonb NOT NULL DEFAULT '{}', ADD COLUMN secrets text;
        CREATE TABLE worlddoor.stubs (
            trial_id text REFERENCES worlddoor.trials ON DELETE CASCADE,
            position integer,
            on_call  bigint[],
            calls    bigint NOT NULL DEFAULT 0,
            PRIMARY KEY (trial_id, position)
        );
        CREATE TABLE worlddoor.abandoned_calls (
            action_id bigint PRIMARY KEY,
            trial_id  text NOT NULL REFERENCES worlddoor.trials ON DELETE CASCADE
        );
        DROP FUNCTION worlddoor.settle, worlddoor.view, worlddoor.vouch;
    """)
