"""Format version 1. A released revision is never edited: a change is a new one."""

from pathlib import Path

from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    for part in ("tables", "functions"):
        script = Path(__file__).with_name(f"v0001_{part}.sql").read_text(encoding="utf-8")
        op.get_bind().exec_driver_sql(script, execution_options={"no_parameters": True})
