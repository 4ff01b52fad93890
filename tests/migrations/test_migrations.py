import secrets

import psycopg
import pytest
from alembic.script import ScriptDirectory

from proxy import packaged
from proxy.store.database import REVISION, Database
from proxy.store.migrating import FUNCTIONS
from sealing.crypto.canonical import sha256
from tests.conftest import CONTRACT
from tests.harness.commands import ROOT, worlddoor
from tests.harness.sidecar import Door

# From the catalogue, since Alembic's own comparison passes over primary keys and the conditions of indexes.
_SHAPE = """
    SELECT concat_ws(' ', table_name, column_name, ordinal_position, udt_name, is_nullable, column_default, is_identity)
    FROM information_schema.columns WHERE table_schema = 'worlddoor' AND table_name <> 'alembic_version'
    UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'worlddoor' AND tablename <> 'alembic_version'
    UNION ALL SELECT conrelid::regclass || ' ' || pg_get_constraintdef(oid) FROM pg_constraint
    WHERE connamespace = 'worlddoor'::regnamespace AND conrelid::regclass::text NOT LIKE '%alembic_version'
"""


def test_the_migrations_build_exactly_the_declared_schema(empty_database):
    database = Database(empty_database)
    database.migrate()
    with database.transaction() as connection:
        migrated = set(connection.values(_SHAPE))
        connection.execute("DROP SCHEMA worlddoor CASCADE; CREATE SCHEMA worlddoor")
        connection.execute(FUNCTIONS.with_name("schema.sql").read_bytes())
        declared = set(connection.values(_SHAPE))
    database.disconnect()

    assert len(declared) > 100
    assert migrated == declared
    assert ScriptDirectory(str(packaged.MIGRATIONS)).get_heads() == [REVISION]


@pytest.mark.parametrize("start", ["", (ROOT / "tests/formats/v1/database.sql").read_text()], ids=["empty", "format 1"])
def test_the_migrations_build_exactly_the_declared_functions(empty_database, start):
    listed = "SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'worlddoor'::regnamespace ORDER BY 1"
    with psycopg.connect(empty_database, autocommit=True) as connection:
        connection.execute(start.encode())
        (database := Database(empty_database)).migrate()
        database.disconnect()
        migrated = connection.execute(listed).fetchall()
        for [name] in connection.execute(listed.replace("pg_get_functiondef(oid)", "oid::regprocedure")).fetchall():
            connection.execute(f"DROP FUNCTION {name} CASCADE")
        connection.execute(FUNCTIONS.read_bytes())

        assert migrated == connection.execute(listed).fetchall()
        assert len(migrated) == FUNCTIONS.read_text().count("CREATE OR REPLACE FUNCTION")


def test_the_functions_change_only_with_a_new_revision():
    """A database that is at the latest revision already would never get them."""
    assert (REVISION, sha256(FUNCTIONS.read_bytes())[:16]) == ("0002", "2e430e41aebea5b2")


def test_a_database_from_a_newer_version_is_refused_and_left_alone(empty_database):
    with psycopg.connect(empty_database, autocommit=True) as connection:
        connection.execute("CREATE SCHEMA worlddoor")
        connection.execute("CREATE TABLE worlddoor.alembic_version AS SELECT '9999' AS version_num")

        done = worlddoor(
            "serve", CONTRACT, "--port", 0, "--control-port", 0, env={"WORLDDOOR_DATABASE_URL": empty_database}
        )

        assert done.returncode == 2
        assert "the database is from a newer worlddoor (revision 9999" in done.stderr
        assert connection.execute("SELECT count(*) FROM pg_tables WHERE schemaname = 'worlddoor'").fetchone() == (1,)


@pytest.mark.parametrize("outcome", ["committed", "refused", "faulted", "unknown"])
@pytest.mark.parametrize("change", ["outcome = 'pending'", "arguments = '{\"a\": 1}'"])
def test_a_settled_row_is_never_changed(sql, outcome, change):
    with sql.transaction(force_rollback=True):
        insert = "INSERT INTO worlddoor.action_log (method, path, outcome) VALUES ('GET', '/', 'pending') RETURNING id"
        [id] = sql.execute(insert).fetchone()
        sql.execute("UPDATE worlddoor.action_log SET outcome = %s WHERE id = %s", [outcome, id])

        with pytest.raises(psycopg.Error, match="is settled, and is never changed again"):
            sql.execute(f"UPDATE worlddoor.action_log SET {change} WHERE id = {id}")


def test_a_migrated_database_is_served_by_a_role_that_may_only_use_its_tables(empty_database, serve, world):
    database, role = Database(empty_database), f"door_{secrets.token_hex(6)}"
    database.migrate()
    with database.transaction() as connection:
        connection.execute(f"CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA worlddoor TO {role}")
        connection.execute(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA worlddoor TO {role}")
    database.disconnect()

    door = Door(serve(CONTRACT, env={"WORLDDOOR_DATABASE_URL": f"{empty_database}&user={role}"}), world.url)
    door.start()

    assert door.call("agent", "GET", "/orders/1").status_code == 200
    assert door.close().notices == []
    assert world.lines == ["GET /orders/1"]
