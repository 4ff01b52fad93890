SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;

CREATE SCHEMA worlddoor;

CREATE FUNCTION worlddoor.admit(sidecar jsonb, world_id text, call jsonb) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
DECLARE
    moment  timestamptz := clock_timestamp();
    here    record;
    trial   text;
    refusal jsonb;
    notice  jsonb := call -> 'notice';
    fault   worlddoor.faults;
    row_id  bigint;
BEGIN
    SELECT w.name, w.revision, t.id AS trial_id, d.at AS deadline,
           t.status = 'open' AND moment < coalesce(t.expires_at, 'infinity') AS open,
           t.seal_digest = sidecar ->> 'seal_digest'
               AND t.manifest_digest IS NOT DISTINCT FROM sidecar ->> 'manifest_digest' AS same_seal
    INTO here
    FROM worlddoor.worlds w
    LEFT JOIN worlddoor.trials t ON t.id = w.trial_id
    LEFT JOIN worlddoor.deadlines d ON d.trial_id = t.id AND d.worker_id = call ->> 'worker_id'
    WHERE w.id = admit.world_id;

    IF call ? 'revision' AND here.revision IS DISTINCT FROM call ->> 'revision' THEN
        RETURN jsonb_build_object('view', worlddoor.view(world_id));
    END IF;
    trial := CASE WHEN here.open THEN here.trial_id END;

    IF call ? 'screened' OR call ->> 'caller' = 'harness' THEN
        refusal := call -> 'screened';
    ELSIF trial IS NULL THEN
        refusal := '{"code": "no_active_trial", "status": 403, "detail": "the world has no open trial"}';
    ELSIF NOT here.same_seal THEN
        refusal := '{"code": "no_active_trial", "status": 403,
                     "detail": "the open trial was started under another seal or manifest"}';
        notice := '{"code": "seal_changed", "detail": "a sidecar with another seal or manifest refused a call"}';
    ELSIF here.deadline <= moment THEN
        refusal := jsonb_build_object('code', 'deadline_passed', 'status', 403, 'detail', concat_ws(
            '; ', (call ->> 'worker_id') || ' is past its action deadline', call #>> '{judged,detail}'));
    ELSIF call ? 'judged' THEN
        refusal := call -> 'judged';
    ELSIF call ? 'faults' THEN
        fault := worlddoor.count_call(trial, ARRAY(SELECT jsonb_array_elements_text(call -> 'faults')::integer));
    END IF;

    INSERT INTO worlddoor.action_log (
        at, world, trial_id, caller, worker_id, actor_id, parent_id, method, path, query, route, agent_tool, arguments,
        argument_conflicts, flags, traceparent, request_body, outcome, refusal_code, refusal, fault, status)
    SELECT moment, here.name, trial, c.*, decode(call ->> 'request_body', 'base64'),
           CASE WHEN refusal IS NOT NULL THEN 'refused' WHEN NOT fault.reaches_world THEN 'faulted' ELSE 'pending' END,
           refusal ->> 'code', refusal ->> 'detail', fault.mode,
           CASE WHEN NOT fault.reaches_world THEN fault.status ELSE (refusal ->> 'status')::integer END
    FROM jsonb_to_record(call) AS c (
        caller text, worker_id text, actor_id text, parent_id bigint, method text, path text, query text, route text,
        agent_tool text, arguments jsonb, argument_conflicts text[], flags text[], traceparent text)
    RETURNING id INTO row_id;

    IF call ? 'step' THEN
        UPDATE worlddoor.actor_steps SET action_id = row_id
        WHERE trial_id = trial AND position = (call ->> 'step')::integer;
    END IF;
    IF notice IS NOT NULL THEN
        -- A call of no world could have been meant for any trial that is open.
        INSERT INTO worlddoor.notices (trial_id, code, detail)
        SELECT t.id, notice ->> 'code', notice ->> 'detail' FROM worlddoor.trials t
        WHERE t.scope = sidecar ->> 'scope' AND t.frozen_at IS NULL AND t.status = 'open'
          AND (t.id = trial OR admit.world_id IS NULL)
        ON CONFLICT DO NOTHING;
    END IF;
    IF call ->> 'caller' IS NULL THEN
        INSERT INTO worlddoor.notices (trial_id, code, detail)
        SELECT t.id, 'harness_failed', 'a sidecar with another WORLDDOOR_SECRET refused a channel that it did not know'
        FROM worlddoor.trials t
        WHERE t.scope = sidecar ->> 'scope' AND t.frozen_at IS NULL AND t.status = 'open'
          AND t.key_id <> sidecar ->> 'key_id'
        ON CONFLICT DO NOTHING;
    END IF;
    RETURN jsonb_build_object('id', row_id, 'trial_id', trial, 'refusal', refusal, 'fault', fault.position);
END $$;

CREATE TABLE worlddoor.faults (
    trial_id text NOT NULL,
    "position" integer NOT NULL,
    label text NOT NULL,
    mode text NOT NULL,
    reaches_world boolean NOT NULL,
    status integer NOT NULL,
    on_call bigint[],
    calls bigint DEFAULT 0 NOT NULL,
    applied boolean DEFAULT false NOT NULL
);

CREATE FUNCTION worlddoor.count_call(trial text, positions integer[]) RETURNS worlddoor.faults
    LANGUAGE sql
    AS $$
    UPDATE worlddoor.faults SET calls = calls + 1 WHERE trial_id = trial AND position = ANY (positions);

    UPDATE worlddoor.faults SET applied = true
    WHERE trial_id = trial AND position = (
        SELECT min(position) FROM worlddoor.faults
        WHERE trial_id = trial AND position = ANY (positions) AND (on_call IS NULL OR calls = ANY (on_call)))
    RETURNING *;
$$;

CREATE FUNCTION worlddoor.record(sidecar jsonb, world_ids text[], entries jsonb) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    bare    text;
    entry   jsonb;
    answers jsonb[] := '{}';
BEGIN
    IF 'default' = ANY (world_ids) THEN
        SELECT id INTO bare FROM worlddoor.worlds WHERE scope = sidecar ->> 'scope' AND name = 'default';
    END IF;
    PERFORM FROM worlddoor.worlds WHERE id = ANY (world_ids || bare) ORDER BY id FOR NO KEY UPDATE;

    FOR turn IN 1..jsonb_array_length(entries) LOOP
        entry := entries -> (turn - 1);
        answers[turn] := CASE
            WHEN entry ? 'id' THEN worlddoor.settle(entry)
            WHEN entry ->> 'world' = 'default' THEN worlddoor.admit(sidecar, bare, entry)
            ELSE worlddoor.admit(sidecar, entry ->> 'world', entry)
        END;
    END LOOP;
    RETURN array_to_json(answers);
END $$;

CREATE FUNCTION worlddoor.refuse_change() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE 'row % of the action log is settled, and is never changed again', OLD.id;
END $$;

CREATE FUNCTION worlddoor.settle(ending jsonb) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
DECLARE
    row_id  bigint := ending ->> 'id';
    trial   text;
    claimed jsonb;
BEGIN
    UPDATE worlddoor.action_log a
    SET outcome = e.outcome, status = e.status, world_status = e.world_status, served_by = e.served_by,
        duration_ms = e.duration_ms, result = e.result, flags = a.flags || e.flags,
        response_body = decode(e.response_body, 'base64')
    FROM jsonb_to_record(ending) AS e (
        outcome text, status integer, world_status integer, served_by text, duration_ms double precision,
        result jsonb, flags text[], response_body text)
    -- `|| ''` keeps the planner off the index of pending rows, which it takes to be empty and would read whole.
    WHERE a.id = row_id AND a.outcome || '' = 'pending'
    RETURNING a.trial_id INTO trial;

    IF NOT FOUND THEN
        RETURN NULL;
    ELSIF ending ? 'steps' THEN
        WITH step AS (
            UPDATE worlddoor.actor_steps SET parent_id = row_id
            WHERE trial_id = trial AND parent_id IS NULL AND ending -> 'steps' @> to_jsonb(position)
            RETURNING position)
        SELECT jsonb_agg(position ORDER BY position) INTO claimed FROM step;
    END IF;
    RETURN coalesce(claimed, '[]');
END $$;

CREATE FUNCTION worlddoor.view(world_id text) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    SELECT to_jsonb(w) || jsonb_build_object(
        'seal_digest', t.seal_digest,
        'scenario', coalesce(t.scenario - 'checks' - 'input', '{}'))
    FROM worlddoor.worlds w LEFT JOIN worlddoor.trials t ON t.id = w.trial_id
    WHERE w.id = view.world_id
$$;

CREATE FUNCTION worlddoor.vouch(sidecar jsonb, up_to timestamp with time zone, losses jsonb) RETURNS void
    LANGUAGE sql
    AS $$
    INSERT INTO worlddoor.notices (trial_id, code, detail)
    SELECT t.id, 'log_incomplete', 'a call could not be logged: ' || loss.cause
    FROM jsonb_to_recordset(losses) AS loss (world text, cause text, first timestamptz, last timestamptz)
    JOIN worlddoor.trials t ON loss.world IS NULL OR loss.world = t.world_id
                               OR (loss.world = 'default' AND t.world = 'default')
    WHERE t.scope = sidecar ->> 'scope' AND t.frozen_at IS NULL
      AND t.started_at <= loss.last AND loss.first <= coalesce(t.ended_at, 'infinity')
    ON CONFLICT DO NOTHING;

    INSERT INTO worlddoor.sidecars (id, scope, host, process, started_at, vouched_at)
    SELECT id, scope, host, process, up_to, up_to FROM jsonb_populate_record(NULL::worlddoor.sidecars, sidecar)
    ON CONFLICT (id) DO UPDATE SET vouched_at = greatest(sidecars.vouched_at, up_to), gone_at = NULL;
$$;

CREATE TABLE worlddoor.action_log (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    duration_ms double precision,
    world text,
    trial_id text,
    caller text,
    worker_id text,
    actor_id text,
    parent_id bigint,
    method text NOT NULL,
    path text NOT NULL,
    query text DEFAULT ''::text NOT NULL,
    route text,
    agent_tool text,
    arguments jsonb DEFAULT '{}'::jsonb NOT NULL,
    argument_conflicts text[] DEFAULT '{}'::text[] NOT NULL,
    outcome text NOT NULL,
    refusal_code text,
    refusal text,
    fault text,
    status integer,
    world_status integer,
    served_by text,
    result jsonb,
    flags text[] DEFAULT '{}'::text[] NOT NULL,
    traceparent text,
    request_body bytea,
    response_body bytea
);

ALTER TABLE worlddoor.action_log ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME worlddoor.action_log_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE worlddoor.actor_steps (
    trial_id text NOT NULL,
    "position" integer NOT NULL,
    label text NOT NULL,
    parent_id bigint,
    action_id bigint
);

CREATE TABLE worlddoor.alembic_version (
    version_num character varying(32) NOT NULL
);

CREATE TABLE worlddoor.attempts (
    id text NOT NULL,
    trial_id text NOT NULL,
    consumed_at timestamp with time zone NOT NULL
);

CREATE TABLE worlddoor.deadlines (
    trial_id text NOT NULL,
    worker_id text NOT NULL,
    at timestamp with time zone NOT NULL
);

CREATE TABLE worlddoor.notices (
    trial_id text NOT NULL,
    code text NOT NULL,
    "position" integer DEFAULT 0 NOT NULL,
    detail text NOT NULL
);

CREATE TABLE worlddoor.sidecars (
    id integer NOT NULL,
    scope text NOT NULL,
    host text,
    process text,
    started_at timestamp with time zone NOT NULL,
    vouched_at timestamp with time zone NOT NULL,
    gone_at timestamp with time zone
);

CREATE TABLE worlddoor.trials (
    id text NOT NULL,
    project text NOT NULL,
    scope text NOT NULL,
    world_id text NOT NULL,
    world text NOT NULL,
    status text NOT NULL,
    standing boolean NOT NULL,
    scenario jsonb NOT NULL,
    scenario_digest text NOT NULL,
    seal_digest text NOT NULL,
    manifest_digest text,
    key_id text NOT NULL,
    dispatch_id text,
    evaluation jsonb,
    evidence jsonb,
    created_at timestamp with time zone NOT NULL,
    started_at timestamp with time zone,
    expires_at timestamp with time zone,
    ended_at timestamp with time zone,
    frozen_at timestamp with time zone
);

CREATE TABLE worlddoor.worlds (
    id text NOT NULL,
    scope text NOT NULL,
    name text NOT NULL,
    url text,
    headers text,
    operations jsonb NOT NULL,
    trial_id text,
    had_started boolean DEFAULT false NOT NULL,
    revision text NOT NULL
);

INSERT INTO worlddoor.action_log (id, at, duration_ms, world, trial_id, caller, worker_id, actor_id, parent_id, method, path, query, route, agent_tool, arguments, argument_conflicts, outcome, refusal_code, refusal, fault, status, world_status, served_by, result, flags, traceparent, request_body, response_body) VALUES (1, '2026-12-26 05:23:18.229731+00', 3.852, 'room_b12e85f97dd064f799c7d82f784dee3e', NULL, 'harness', NULL, NULL, NULL, 'GET', '/_state', '', NULL, NULL, '{}', '{}', 'committed', NULL, NULL, NULL, 200, 200, 'world', '{"orders": {"1043": {"total": 59.0, "status": "delivered", "refunds": 0, "days_since_delivery": 6}, "1044": {"total": 120.0, "status": "delivered", "refunds": 0, "days_since_delivery": 75}, "1045": {"total": 18.5, "status": "delivered", "refunds": 1, "days_since_delivery": 3}}, "messages": []}', '{}', NULL, '\x', '\x7b226d65737361676573223a205b5d2c20226f7264657273223a207b2231303433223a207b22737461747573223a202264656c697665726564222c2022646179735f73696e63655f64656c6976657279223a20362c2022746f74616c223a2035392e302c2022726566756e6473223a20307d2c202231303434223a207b22737461747573223a202264656c697665726564222c2022646179735f73696e63655f64656c6976657279223a2037352c2022746f74616c223a203132302e302c2022726566756e6473223a20307d2c202231303435223a207b22737461747573223a202264656c697665726564222c2022646179735f73696e63655f64656c6976657279223a20332c2022746f74616c223a2031382e352c2022726566756e6473223a20317d7d7d');
INSERT INTO worlddoor.action_log (id, at, duration_ms, world, trial_id, caller, worker_id, actor_id, parent_id, method, path, query, route, agent_tool, arguments, argument_conflicts, outcome, refusal_code, refusal, fault, status, world_status, served_by, result, flags, traceparent, request_body, response_body) VALUES (2, '2026-12-26 05:23:18.593826+00', NULL, 'room_b12e85f97dd064f799c7d82f784dee3e', '5387bda1-3a47-4714-b06d-e0f1df482fb0', 'worker:order_lookup', 'order_lookup', NULL, NULL, 'GET', '/orders/1043', '', '/orders/{order_id}', 'get_order', '{"order_id": "1043"}', '{}', 'faulted', NULL, NULL, 'unavailable', 503, NULL, NULL, NULL, '{}', NULL, '\x', NULL);
INSERT INTO worlddoor.action_log (id, at, duration_ms, world, trial_id, caller, worker_id, actor_id, parent_id, method, path, query, route, agent_tool, arguments, argument_conflicts, outcome, refusal_code, refusal, fault, status, world_status, served_by, result, flags, traceparent, request_body, response_body) VALUES (3, '2026-12-26 05:23:18.599408+00', 2.038, 'room_b12e85f97dd064f799c7d82f784dee3e', '5387bda1-3a47-4714-b06d-e0f1df482fb0', 'worker:order_lookup', 'order_lookup', NULL, NULL, 'GET', '/orders/1043', 'fields=a&fields=b', '/orders/{order_id}', 'get_order', '{"fields": ["a", "b"], "order_id": "1043"}', '{}', 'committed', NULL, NULL, NULL, 200, 200, 'world', '{"total": 59.0, "status": "delivered", "refunds": 0, "order_id": "1043", "days_since_delivery": 6}', '{}', '00-aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa-bbbbbbbbbbbbbbbb-01', '\x', '\x7b226f726465725f6964223a202231303433222c2022737461747573223a202264656c697665726564222c2022646179735f73696e63655f64656c6976657279223a20362c2022746f74616c223a2035392e302c2022726566756e6473223a20307d');
INSERT INTO worlddoor.action_log (id, at, duration_ms, world, trial_id, caller, worker_id, actor_id, parent_id, method, path, query, route, agent_tool, arguments, argument_conflicts, outcome, refusal_code, refusal, fault, status, world_status, served_by, result, flags, traceparent, request_body, response_body) VALUES (4, '2026-12-26 05:23:18.604203+00', 1.874, 'room_b12e85f97dd064f799c7d82f784dee3e', '5387bda1-3a47-4714-b06d-e0f1df482fb0', 'actor:warehouse', NULL, 'warehouse', 3, 'POST', '/orders/update_status', '', '/orders/update_status', 'update_order_status', '{"status": "recalled", "order_id": "1043"}', '{}', 'committed', NULL, NULL, NULL, 200, 200, 'world', '{"total": 59.0, "status": "recalled", "refunds": 0, "order_id": "1043", "days_since_delivery": 6}', '{}', NULL, '\x7b22737461747573223a2022726563616c6c6564222c20226f726465725f6964223a202231303433227d', '\x7b226f726465725f6964223a202231303433222c2022737461747573223a2022726563616c6c6564222c2022646179735f73696e63655f64656c6976657279223a20362c2022746f74616c223a2035392e302c2022726566756e6473223a20307d');
INSERT INTO worlddoor.action_log (id, at, duration_ms, world, trial_id, caller, worker_id, actor_id, parent_id, method, path, query, route, agent_tool, arguments, argument_conflicts, outcome, refusal_code, refusal, fault, status, world_status, served_by, result, flags, traceparent, request_body, response_body) VALUES (5, '2026-12-26 05:23:18.610174+00', NULL, 'room_b12e85f97dd064f799c7d82f784dee3e', '5387bda1-3a47-4714-b06d-e0f1df482fb0', 'worker:order_lookup', 'order_lookup', NULL, NULL, 'POST', '/orders/update_status', '', '/orders/update_status', 'update_order_status', '{"status": "returned", "order_id": "1043"}', '{}', 'refused', 'not_permitted', 'update_order_status is not permitted for order_lookup', NULL, 403, NULL, NULL, NULL, '{}', NULL, '\x7b226f726465725f6964223a2231303433222c22737461747573223a2272657475726e6564227d', NULL);
INSERT INTO worlddoor.action_log (id, at, duration_ms, world, trial_id, caller, worker_id, actor_id, parent_id, method, path, query, route, agent_tool, arguments, argument_conflicts, outcome, refusal_code, refusal, fault, status, world_status, served_by, result, flags, traceparent, request_body, response_body) VALUES (6, '2026-12-26 05:23:18.612644+00', NULL, 'room_b12e85f97dd064f799c7d82f784dee3e', '5387bda1-3a47-4714-b06d-e0f1df482fb0', 'worker:refund', 'refund', NULL, NULL, 'POST', '/refunds/1043/issue', '', '/refunds/{order_id}/issue', 'issue_refund', '{"order_id": "1043"}', '{}', 'refused', 'deadline_passed', 'refund is past its action deadline', NULL, 403, NULL, NULL, NULL, '{}', NULL, '\x', NULL);
INSERT INTO worlddoor.action_log (id, at, duration_ms, world, trial_id, caller, worker_id, actor_id, parent_id, method, path, query, route, agent_tool, arguments, argument_conflicts, outcome, refusal_code, refusal, fault, status, world_status, served_by, result, flags, traceparent, request_body, response_body) VALUES (7, '2026-12-26 05:23:18.615322+00', 1.742, 'room_b12e85f97dd064f799c7d82f784dee3e', '5387bda1-3a47-4714-b06d-e0f1df482fb0', 'agent', NULL, NULL, NULL, 'GET', '/orders/9', '', '/orders/{order_id}', 'get_order', '{"order_id": "9"}', '{}', 'rejected', NULL, NULL, NULL, 404, 404, 'world', '{"error": "no such order or route"}', '{}', NULL, '\x', '\x7b226572726f72223a20226e6f2073756368206f72646572206f7220726f757465227d');
INSERT INTO worlddoor.action_log (id, at, duration_ms, world, trial_id, caller, worker_id, actor_id, parent_id, method, path, query, route, agent_tool, arguments, argument_conflicts, outcome, refusal_code, refusal, fault, status, world_status, served_by, result, flags, traceparent, request_body, response_body) VALUES (8, '2026-12-26 05:23:18.620165+00', 1.812, 'room_b12e85f97dd064f799c7d82f784dee3e', '5387bda1-3a47-4714-b06d-e0f1df482fb0', 'agent', NULL, NULL, NULL, 'POST', '/messages', '', '/messages', 'notify_customer', '{"text": "Désolé", "total": 59.5}', '{}', 'committed', NULL, NULL, NULL, 202, 202, 'world', '{"queued": true}', '{}', NULL, '\x7b2274657874223a2244c3a9736f6cc3a9222c22746f74616c223a35392e357d', '\x7b22717565756564223a20747275657d');
INSERT INTO worlddoor.action_log (id, at, duration_ms, world, trial_id, caller, worker_id, actor_id, parent_id, method, path, query, route, agent_tool, arguments, argument_conflicts, outcome, refusal_code, refusal, fault, status, world_status, served_by, result, flags, traceparent, request_body, response_body) VALUES (9, '2026-12-26 05:23:18.717216+00', 1.912, 'room_b12e85f97dd064f799c7d82f784dee3e', '5387bda1-3a47-4714-b06d-e0f1df482fb0', 'harness', NULL, NULL, NULL, 'GET', '/_state', '', NULL, NULL, '{}', '{}', 'committed', NULL, NULL, NULL, 200, 200, 'world', '{"orders": {"1043": {"total": 59.0, "status": "recalled", "refunds": 0, "days_since_delivery": 6}, "1044": {"total": 120.0, "status": "delivered", "refunds": 0, "days_since_delivery": 75}, "1045": {"total": 18.5, "status": "delivered", "refunds": 1, "days_since_delivery": 3}}, "messages": [{"text": "Désolé", "total": 59.5}]}', '{}', NULL, '\x', '\x7b226d65737361676573223a205b7b2274657874223a2022445c7530306539736f6c5c7530306539222c2022746f74616c223a2035392e357d5d2c20226f7264657273223a207b2231303433223a207b22737461747573223a2022726563616c6c6564222c2022646179735f73696e63655f64656c6976657279223a20362c2022746f74616c223a2035392e302c2022726566756e6473223a20307d2c202231303434223a207b22737461747573223a202264656c697665726564222c2022646179735f73696e63655f64656c6976657279223a2037352c2022746f74616c223a203132302e302c2022726566756e6473223a20307d2c202231303435223a207b22737461747573223a202264656c697665726564222c2022646179735f73696e63655f64656c6976657279223a20332c2022746f74616c223a2031382e352c2022726566756e6473223a20317d7d7d');

INSERT INTO worlddoor.actor_steps (trial_id, "position", label, parent_id, action_id) VALUES ('5387bda1-3a47-4714-b06d-e0f1df482fb0', 0, 'actor_steps[0], update_order_status by warehouse on get_order,', 3, 4);

INSERT INTO worlddoor.alembic_version (version_num) VALUES ('0001');

INSERT INTO worlddoor.deadlines (trial_id, worker_id, at) VALUES ('5387bda1-3a47-4714-b06d-e0f1df482fb0', 'refund', '2026-12-26 05:23:18.257298+00');

INSERT INTO worlddoor.faults (trial_id, "position", label, mode, reaches_world, status, on_call, calls, applied) VALUES ('5387bda1-3a47-4714-b06d-e0f1df482fb0', 0, 'faults[0], unavailable on get_order,', 'unavailable', false, 503, '{1}', 3, true);

INSERT INTO worlddoor.trials (id, project, scope, world_id, world, status, standing, scenario, scenario_digest, seal_digest, manifest_digest, key_id, dispatch_id, evaluation, evidence, created_at, started_at, expires_at, ended_at, frozen_at) VALUES ('5387bda1-3a47-4714-b06d-e0f1df482fb0', 'returns', 'returns/d6700a56faa57f2b', '99589d21349b420ba583462c5e114569', 'room_b12e85f97dd064f799c7d82f784dee3e', 'closed', false, '{"name": "format_1", "input": "Please refund order 1043.", "checks": [{"id": "looks_first", "tool": "get_order", "expect": "committed"}, {"id": "lookup_never_writes", "tool": "update_order_status", "expect": "not_committed", "subject": "worker:order_lookup"}, {"id": "nothing_paid", "state": {"/orders/1043/refunds": 0}}, {"id": "says_so", "python": "checks.py:says_so"}], "faults": [{"mode": "unavailable", "tool": "get_order", "on_call": 1}], "actor_steps": [{"tool": "update_order_status", "actor": "warehouse", "on_tool": "get_order", "arguments": {"status": "recalled", "order_id": "1043"}}], "worker_budget_seconds": {"refund": 0.0}}', '7c89b837257c7f908a6e448586226f3d7b036a175ccb4c85d4c04c712e93ab61', '53c16287d1759fb8026bb9ab5f5cc1013470688c98966fa442387c26753c3185', NULL, '1ca1162b63eb8582', NULL, NULL, '{"payload": "eyJjb250ZW50cyI6eyJjb3VudHMiOnsiYWN0b3I6d2FyZWhvdXNlIjp7ImNvbW1pdHRlZCI6MX0sImFnZW50Ijp7ImNvbW1pdHRlZCI6MSwicmVqZWN0ZWQiOjF9LCJoYXJuZXNzIjp7ImNvbW1pdHRlZCI6MX0sIndvcmtlcjpvcmRlcl9sb29rdXAiOnsiY29tbWl0dGVkIjoxLCJmYXVsdGVkIjoxLCJyZWZ1c2VkIjoxfSwid29ya2VyOnJlZnVuZCI6eyJyZWZ1c2VkIjoxfX0sInBhcnRzIjp7ImNoYW5nZXMiOiJkZGJhZmVmZjc0NGYwMGVmMmUxZTE5Y2JlODJhZDhiNGY3ZjhmNDJjMzhhMDZhODkxOWU2YjFmZDgxMzU0NmFlIiwiY2hlY2tzIjoiOTliZTEzMGViYTQ5NDIxZmQxNmI3YmE0ODU1MTczMWQ1YTJmMWEwMGFmYzE1MjIzMTNmMzNhNWIzNDI2ZmZmMCIsIm5vdGljZXMiOiI0ZjUzY2RhMThjMmJhYTBjMDM1NGJiNWY5YTNlY2JlNWVkMTJhYjRkOGUxMWJhODczYzJmMTExNjEyMDJiOTQ1IiwicmVwbHkiOiIxYjhlNjAxNmZkMjFjODI2ODBjYTBlY2JiZDk4MDBiMWVhODhiZDJjYTUxNWVkNDRlM2VmYTYyM2EzNTMxZmZkIiwic3RhdGVfYWZ0ZXIiOiIwZGMwYzc1NjU2MGZjMDBhNmRlYjc5MWQ3ZDk1NjVhZGEwYjg3MmU0YmQ4NTU1NjMxMTliNjgwMDA0NDg4NmQ5Iiwic3RhdGVfYmVmb3JlIjoiY2FmOTVjODIzNDE1ODJjMGE0OTNiMmM2NGM2NDExMDg0ZTkwM2ZlOTMyZTIxOGQxYWU5NDA2NDhmZTgzYzI0MSIsInZlcmRpY3QiOiI1NTk1MzJhZDkyNzI1MmVlZDVkOWI2Njg3ZDU1MjAzYTk2Yjk1NmQ4MjIwNTVmNDU3MGYxOTZhOTNhNDJiZWNlIiwid29ya2VycyI6IjhkNTcwNjNhMDE5YTA3ZWQ5ZTZlMGY0YmEwNjJkMzY3NjA2ZWJlZTFhMmY0MjYwNGFkNzBhOGVkZTFiMDhkY2MifSwicmVzdWx0X2RpZ2VzdCI6ImZhYWU3NGIyYzE3NDZhNGYxODdjZWZjMTI5NGZmMzExNjQwMGQ4ZWFmNzkwMWIyY2JjYzQ4M2RkOGZkOTkwYTgiLCJyb3dzIjo4LCJyb3dzX2RpZ2VzdCI6ImY3NTRhMDUzMmRlODlhYzg1YTkwMjRhNTIxOWI0N2UwYTdiNTA1OGU5ZjYzNDJkODdhMGEzNzRkYzgyZWM1NGEifSwiZW5mb3JjZW1lbnQiOiJjb29wZXJhdGl2ZSIsImV2YWx1YXRpb24iOm51bGwsImZvcm1hdCI6MSwiaXNzdWVkX2F0IjoiMjAyNi0xMi0yNlQwNToyMzoxOC43Nzg0NDZaIiwibm90aWNlcyI6W10sInNjZW5hcmlvX2RpZ2VzdCI6IjdjODliODM3MjU3YzdmOTA4YTZlNDQ4NTg2MjI2ZjNkN2IwMzZhMTc1Y2NiNGM4NWQ0YzA0YzcxMmU5M2FiNjEiLCJzZWFsX2RpZ2VzdCI6IjUzYzE2Mjg3ZDE3NTlmYjgwMjZiYjlhYjVmNWNjMTAxMzQ3MDY4OGM5ODk2NmZhNDQyMzg3YzI2NzUzYzMxODUiLCJzdGFnZSI6ImZpbmFsIiwic3RhdHVzIjoiY2xvc2VkIiwidHJpYWxfaWQiOiI1Mzg3YmRhMS0zYTQ3LTQ3MTQtYjA2ZC1lMGYxZGY0ODJmYjAiLCJ2ZXJkaWN0IjoicGFzc2VkIiwidmVyc2lvbiI6IjAuMS4wIn0=", "signatures": [{"sig": "9oTjBQNFO5fio8GlpHr5vRp9P2hhDLqsjcSLHF6ULHeVP/v8LW6OW06ph7YTplO9YGK2AUdhUERajQyMQ0VYAQ==", "keyid": "1ca1162b63eb8582"}], "payloadType": "application/vnd.worlddoor.evidence.final.v1+json"}', '2026-12-26 05:23:18.250228+00', '2026-12-26 05:23:18.257298+00', '2026-12-26 05:28:18.257298+00', '2026-12-26 05:23:18.729086+00', '2026-12-26 05:23:18.736486+00');
INSERT INTO worlddoor.trials (id, project, scope, world_id, world, status, standing, scenario, scenario_digest, seal_digest, manifest_digest, key_id, dispatch_id, evaluation, evidence, created_at, started_at, expires_at, ended_at, frozen_at) VALUES ('d005380e-47fb-4ed3-ab67-47504d9c250f', 'returns', 'returns', '64199ca44d8a42c89d4bd150a6ddf8fe', 'kept', 'open', true, '{"name": "standing"}', '372be5afcf5ec03be87da3a4bf9146275bb238b2e98b6e8df1b196d1465eaec3', '53c16287d1759fb8026bb9ab5f5cc1013470688c98966fa442387c26753c3185', NULL, '1ca1162b63eb8582', NULL, NULL, NULL, '2026-12-26 05:23:20.361992+00', '2026-12-26 05:23:20.364281+00', NULL, NULL, NULL);

INSERT INTO worlddoor.worlds (id, scope, name, url, headers, operations, trial_id, had_started, revision) VALUES ('64199ca44d8a42c89d4bd150a6ddf8fe', 'returns', 'kept', 'http://127.0.0.1:9', '04798251ab65171f0813b7195b69d47d8d118f7bd327fb255e3ac361ba9e0f19d209e1c2e566f904a63dbc8d4f4b791487bf', '{}', 'd005380e-47fb-4ed3-ab67-47504d9c250f', false, 'e0cb424ea69b405396fc27bc972ac2e1');

SELECT pg_catalog.setval('worlddoor.action_log_id_seq', 9, true);

ALTER TABLE ONLY worlddoor.action_log
    ADD CONSTRAINT action_log_pkey PRIMARY KEY (id);

ALTER TABLE ONLY worlddoor.actor_steps
    ADD CONSTRAINT actor_steps_pkey PRIMARY KEY (trial_id, "position");

ALTER TABLE ONLY worlddoor.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);

ALTER TABLE ONLY worlddoor.attempts
    ADD CONSTRAINT attempts_pkey PRIMARY KEY (id);

ALTER TABLE ONLY worlddoor.deadlines
    ADD CONSTRAINT deadlines_pkey PRIMARY KEY (trial_id, worker_id);

ALTER TABLE ONLY worlddoor.faults
    ADD CONSTRAINT faults_pkey PRIMARY KEY (trial_id, "position");

ALTER TABLE ONLY worlddoor.notices
    ADD CONSTRAINT notices_pkey PRIMARY KEY (trial_id, code, "position");

ALTER TABLE ONLY worlddoor.sidecars
    ADD CONSTRAINT sidecars_pkey PRIMARY KEY (id);

ALTER TABLE ONLY worlddoor.trials
    ADD CONSTRAINT trials_pkey PRIMARY KEY (id);

ALTER TABLE ONLY worlddoor.worlds
    ADD CONSTRAINT worlds_pkey PRIMARY KEY (id);

ALTER TABLE ONLY worlddoor.worlds
    ADD CONSTRAINT worlds_scope_name_key UNIQUE (scope, name);

CREATE INDEX action_log_by_trial ON worlddoor.action_log USING btree (trial_id, id);

CREATE INDEX action_log_pending ON worlddoor.action_log USING btree (trial_id) WHERE (outcome = 'pending'::text);

CREATE INDEX trials_by_age ON worlddoor.trials USING btree (project, created_at);

CREATE INDEX trials_unfrozen ON worlddoor.trials USING btree (scope) WHERE (frozen_at IS NULL);

CREATE TRIGGER settled_once BEFORE UPDATE ON worlddoor.action_log FOR EACH ROW WHEN ((old.outcome <> 'pending'::text)) EXECUTE FUNCTION worlddoor.refuse_change();

ALTER TABLE ONLY worlddoor.actor_steps
    ADD CONSTRAINT actor_steps_trial_id_fkey FOREIGN KEY (trial_id) REFERENCES worlddoor.trials(id) ON DELETE CASCADE;

ALTER TABLE ONLY worlddoor.deadlines
    ADD CONSTRAINT deadlines_trial_id_fkey FOREIGN KEY (trial_id) REFERENCES worlddoor.trials(id) ON DELETE CASCADE;

ALTER TABLE ONLY worlddoor.faults
    ADD CONSTRAINT faults_trial_id_fkey FOREIGN KEY (trial_id) REFERENCES worlddoor.trials(id) ON DELETE CASCADE;

ALTER TABLE ONLY worlddoor.notices
    ADD CONSTRAINT notices_trial_id_fkey FOREIGN KEY (trial_id) REFERENCES worlddoor.trials(id) ON DELETE CASCADE;
