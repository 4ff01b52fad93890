"""The tables, as the migrations leave them."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
    false,
    func,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

REVISION = "0002"

metadata = MetaData(schema="worlddoor")

Instant = DateTime(timezone=True)
# Not now(), which stands still while a transaction waits for a lock.
clock = func.clock_timestamp(type_=Instant)


def _of_trial() -> Column[Any]:
    return Column("trial_id", ForeignKey("trials.id", ondelete="CASCADE"), primary_key=True)


worlds = Table(
    "worlds",
    metadata,
    Column("id", Text, primary_key=True),
    Column("scope", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("url", Text),
    Column("headers", Text),  # encrypted
    Column("operations", JSONB, nullable=False),
    Column("trial_id", Text),  # the latest that occupied it
    Column("had_started", Boolean, nullable=False, server_default=false()),
    Column("revision", Text, nullable=False),  # new with every change, so that a sidecar's copy cannot go stale
    Column("services", JSONB, nullable=False, server_default="{}"),
    Column("secrets", Text),  # encrypted
    UniqueConstraint("scope", "name"),
)

trials = Table(
    "trials",
    metadata,
    Column("id", Text, primary_key=True),
    Column("project", Text, nullable=False),
    Column("scope", Text, nullable=False),
    Column("world_id", Text, nullable=False),
    Column("world", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("standing", Boolean, nullable=False),
    Column("scenario", JSONB, nullable=False),
    Column("scenario_digest", Text, nullable=False),
    Column("seal_digest", Text, nullable=False),
    Column("manifest_digest", Text),
    Column("key_id", Text, nullable=False),
    Column("dispatch_id", Text),
    Column("evaluation", JSONB),
    Column("evidence", JSONB),  # once a result has been posted
    Column("created_at", Instant, nullable=False),
    Column("started_at", Instant),
    Column("expires_at", Instant),
    Column("ended_at", Instant),
    Column("frozen_at", Instant),
    Column("servers", JSONB),  # where each service's calls go, so that trials which share a server can be found
    Column("turn", Integer),
    Column("released_at", Instant),  # calls that a fault has held since before this are to be sent at once
    Index("trials_by_age", "project", "created_at"),
    Index("trials_unfrozen", "scope", postgresql_where=text("frozen_at IS NULL")),
)

deadlines = Table(
    "deadlines",
    metadata,
    _of_trial(),
    Column("worker_id", Text, primary_key=True),
    Column("at", Instant, nullable=False),
)

faults = Table(
    "faults",
    metadata,
    _of_trial(),
    Column("position", Integer, primary_key=True),
    Column("label", Text, nullable=False),
    Column("mode", Text, nullable=False),
    Column("reaches_world", Boolean, nullable=False),
    Column("status", Integer, nullable=False),
    Column("on_call", ARRAY(BigInteger)),
    Column("calls", BigInteger, nullable=False, server_default=text("0")),
    Column("applied", Boolean, nullable=False, server_default=false()),
    Column("optional", Boolean, nullable=False, server_default=false()),
)

# What the rules have counted. `door/rules/claims.py` has the keys.
counters = Table(
    "counters",
    metadata,
    _of_trial(),
    Column("key", Text(collation="C"), primary_key=True),
    Column("used", BigInteger, nullable=False),
)

stubs = Table(
    "stubs",
    metadata,
    _of_trial(),
    Column("position", Integer, primary_key=True),
    Column("on_call", ARRAY(BigInteger)),
    Column("calls", BigInteger, nullable=False, server_default=text("0")),
)

actor_steps = Table(
    "actor_steps",
    metadata,
    _of_trial(),
    Column("position", Integer, primary_key=True),
    Column("label", Text, nullable=False),
    Column("parent_id", BigInteger),  # the call that set it off
    Column("action_id", BigInteger),  # its own call
)

notices = Table(
    "notices",
    metadata,
    _of_trial(),
    Column("code", Text, primary_key=True),
    Column("position", Integer, primary_key=True, server_default="0"),  # of the fault, step or check that it is about
    Column("detail", Text, nullable=False),
)

sidecars = Table(
    "sidecars",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("scope", Text, nullable=False),
    Column("host", Text),
    Column("process", Text),  # its id and start time, by which a sidecar on the same host can tell if it still runs
    Column("started_at", Instant, nullable=False),
    Column("vouched_at", Instant, nullable=False, key="heartbeat_at"),
    Column("gone_at", Instant),
)

attempts = Table(
    "attempts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("trial_id", Text, nullable=False),  # no foreign key: an attempt is remembered after its trial is pruned
    Column("consumed_at", Instant, nullable=False),
)

# Calls that the world may still be working on, although their rows are final.
abandoned_calls = Table(
    "abandoned_calls",
    metadata,
    Column("action_id", BigInteger, primary_key=True, autoincrement=False),
    Column("trial_id", ForeignKey("trials.id", ondelete="CASCADE"), nullable=False),
)

action_log = Table(
    "action_log",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    Column("at", Instant, nullable=False, server_default=clock),
    Column("duration_ms", Double),
    Column("world", Text),
    Column("trial_id", Text),
    Column("caller", Text),
    Column("worker_id", Text),
    Column("actor_id", Text),
    Column("parent_id", BigInteger),
    Column("method", Text, nullable=False),
    Column("path", Text, nullable=False),
    Column("query", Text, nullable=False, server_default=""),
    Column("route", Text),
    Column("agent_tool", Text),
    Column("arguments", JSONB, nullable=False, server_default="{}"),
    Column("argument_conflicts", ARRAY(Text), nullable=False, server_default="{}"),
    Column("outcome", Text, nullable=False),
    Column("refusal_code", Text),
    Column("refusal", Text),
    Column("fault", Text),
    Column("status", Integer),
    Column("world_status", Integer),
    Column("served_by", Text),
    Column("result", JSONB),
    Column("flags", ARRAY(Text), nullable=False, server_default="{}"),
    Column("traceparent", Text),
    Column("request_body", LargeBinary),
    Column("response_body", LargeBinary),
    Column("format", SmallInteger, nullable=False, server_default=text("2")),
    Column("settled_at", Instant),
    Column("answered_at", Instant),
    Column("unnamed_parts", JSONB),
    Column("service", Text),
    Column("turn", Integer),
    Column("idempotency_key", Text),
    Column("fault_position", Integer),
    Column("rule", Text),
    Column("rules", JSONB),
    Column("rule_reasons", JSONB),
    Index("action_log_by_trial", "trial_id", "id"),
    Index("action_log_pending", "trial_id", postgresql_where=text("outcome = 'pending'")),
)

# Spelled out, since a prepared statement can use a partial index only if its condition is no parameter.
is_pending = action_log.c.outcome == text("'pending'")
