-- Every SQL function of worlddoor, as it is today. `entries.py` has the types of what they take and return.
-- This file is run after the last migration, so a change to it needs a new revision, even an empty one.

CREATE OR REPLACE FUNCTION worlddoor.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- An answer that is held back goes out after its row has settled.
    IF OLD.answered_at IS NULL AND to_jsonb(NEW) - 'answered_at' = to_jsonb(OLD) - 'answered_at' THEN
        RETURN NEW;
    END IF;
    RAISE 'row % of the action log is settled, and is never changed again', OLD.id;
END $$;


CREATE OR REPLACE FUNCTION worlddoor.look_up(world_id text) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object(
        'id', w.id, 'trial_id', w.trial_id, 'revision', w.revision, 'url', w.url, 'headers', w.headers,
        'operations', w.operations, 'services', w.services, 'secrets', w.secrets, 'seal_digest', t.seal_digest,
        'scenario', coalesce(t.scenario - 'checks' - 'input' - 'turns' - 'fixture', '{}'))
    FROM worlddoor.worlds w LEFT JOIN worlddoor.trials t ON t.id = w.trial_id
    WHERE w.id = look_up.world_id
$$;


-- Count one call against the faults that match it, and return the first whose turn has come.
CREATE OR REPLACE FUNCTION worlddoor.count_call(trial text, positions integer[])
RETURNS worlddoor.faults LANGUAGE sql AS $$
    UPDATE worlddoor.faults SET calls = calls + 1 WHERE trial_id = trial AND position = ANY (positions);

    -- Whether an answer can be altered is known only when it has come.
    UPDATE worlddoor.faults SET applied = applied OR mode <> 'altered_answer'
    WHERE trial_id = trial AND position = (
        SELECT min(position) FROM worlddoor.faults
        WHERE trial_id = trial AND position = ANY (positions) AND (on_call IS NULL OR calls = ANY (on_call)))
    RETURNING *;
$$;


-- Apply one `Change` of `door/rules/claims.py`. Here and below, a plain statement for each of a few keys is quicker
-- than one that joins them.
CREATE OR REPLACE FUNCTION worlddoor.add_to_counters(trial text, keys jsonb, amount integer, act text, calls integer)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    of_act bigint;
BEGIN
    IF act IS NOT NULL THEN
        INSERT INTO worlddoor.counters AS c VALUES (trial, act, calls)
        ON CONFLICT (trial_id, key) DO UPDATE SET used = c.used + calls RETURNING used INTO of_act;
    END IF;
    IF act IS NULL OR of_act = greatest(calls, 0) THEN
        FOR n IN 0..jsonb_array_length(keys) - 1 LOOP
            INSERT INTO worlddoor.counters AS c VALUES (trial, keys ->> n, amount)
            ON CONFLICT (trial_id, key) DO UPDATE SET used = c.used + amount;
        END LOOP;
    END IF;
END $$;


CREATE OR REPLACE FUNCTION worlddoor.apply_changes(trial text, changes jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM worlddoor.add_to_counters(trial, c.keys, c.by, c.act, c.calls)
    FROM jsonb_to_recordset(changes) AS c (keys jsonb, by integer, act text, calls integer);
END $$;


-- Finish a `Ruling`: mark the rule of each claim that is not met, and list the positions of those that are.
CREATE OR REPLACE FUNCTION worlddoor.test_claims(trial text, INOUT ruling jsonb, OUT met integer[])
LANGUAGE plpgsql AS $$
DECLARE
    claim   jsonb;
    look    text;
    counted bigint;
    total   bigint;
    is_met  boolean;
BEGIN
    FOR position IN 0..jsonb_array_length(ruling -> 'claims') - 1 LOOP
        claim := ruling -> 'claims' -> position;
        total := 0;
        FOR n IN 0..jsonb_array_length(claim -> 'looks') - 1 LOOP
            look := claim -> 'looks' ->> n;
            SELECT used INTO counted FROM worlddoor.counters WHERE trial_id = trial AND key = look;
            total := total + coalesce(counted, 0);
        END LOOP;
        is_met := total < (claim ->> 'limit')::integer;
        IF NOT is_met AND claim ->> 'act' IS NOT NULL THEN
            -- A retry is safe until the world has given its act two different answers.
            SELECT bool_or(key = claim ->> 'act' AND used > 0) AND bool_and(key = claim ->> 'act' OR used < 2)
            INTO is_met FROM worlddoor.counters
            WHERE trial_id = trial AND key IN (claim ->> 'act', (claim ->> 'act') || ' answers');
        END IF;
        IF is_met THEN
            met := met || position;
        ELSIF ruling -> 'states' ->> (claim ->> 'rule') IN ('kept', 'in_doubt') THEN
            ruling := jsonb_set(ruling, ARRAY['states', claim ->> 'rule'], claim -> 'unmet');
            ruling := jsonb_set(ruling, ARRAY['reasons', claim ->> 'rule'], claim -> 'reason');
        END IF;
    END LOOP;
END $$;


-- Decide one call by the database's clock, and write its row. The sidecar has made the parts of the decision that
-- need no state, and this puts them in order with those that do. If the sidecar knew an older revision of the world,
-- nothing is written and the answer is the world as it is now.
CREATE OR REPLACE FUNCTION worlddoor.admit(sidecar jsonb, world_id text, call jsonb)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    moment  timestamptz := clock_timestamp();
    here    record;
    trial   text;
    caller  text := call #>> '{row,caller}';
    worker  text := call #>> '{row,worker_id}';
    refusal jsonb := nullif(call -> 'request_refusal', 'null');
    notice  jsonb := nullif(call -> 'notice', 'null');
    fault   worlddoor.faults;
    stub    integer;
    ruling  jsonb;
    tested  record;
    rule    text;
    met     integer[];
    claim   jsonb;
    row_id  bigint;
BEGIN
    SELECT w.name, w.revision, t.id AS trial_id, t.turn, d.at AS deadline,
           t.status = 'open' AND moment < coalesce(t.expires_at, 'infinity') AS open,
           t.seal_digest = sidecar ->> 'seal_digest'
               AND t.manifest_digest IS NOT DISTINCT FROM sidecar ->> 'manifest_digest' AS same_seal
    INTO here
    FROM worlddoor.worlds w
    LEFT JOIN worlddoor.trials t ON t.id = w.trial_id
    LEFT JOIN worlddoor.deadlines d ON d.trial_id = t.id AND d.worker_id = worker
    WHERE w.id = admit.world_id;

    IF call ->> 'revision' IS NOT NULL AND here.revision IS DISTINCT FROM call ->> 'revision' THEN
        RETURN worlddoor.look_up(world_id);
    END IF;
    trial := CASE WHEN here.open THEN here.trial_id END;

    IF refusal IS NOT NULL OR caller = 'harness' THEN
        NULL;
    ELSIF trial IS NULL THEN
        refusal := '{"code": "no_active_trial", "status": 403, "detail": "the world has no open trial"}';
    ELSIF NOT here.same_seal THEN
        refusal := '{"code": "no_active_trial", "status": 403,
                     "detail": "the open trial was started under another seal or manifest"}';
        notice := '["seal_changed", "a sidecar with another seal or manifest refused a call"]';
    ELSIF here.deadline <= moment THEN
        refusal := jsonb_build_object('code', 'deadline_passed', 'status', 403, 'detail', concat_ws(
            '; ', worker || ' is past its action deadline', call #>> '{permission_refusal,detail}'));
    ELSIF call -> 'permission_refusal' <> 'null' THEN
        refusal := call -> 'permission_refusal';
    ELSIF call -> 'ruling' <> 'null' THEN
        ruling := call -> 'ruling';
        IF ruling -> 'claims' <> '[]' THEN
            tested := worlddoor.test_claims(trial, ruling);
            ruling := tested.ruling;
            met := tested.met;
        END IF;
        IF ruling -> 'reasons' <> '{}' THEN
            SELECT (array_agg(id ORDER BY state <> 'refused', state <> 'broken', id))[1],
                   CASE WHEN bool_or(state = 'refused') THEN jsonb_build_object(
                       'code', 'rule_violated', 'status', 403,
                       'detail', string_agg(format('the rule %s: %s', id, why), '; ' ORDER BY id)
                                 FILTER (WHERE state = 'refused')) END
            INTO rule, refusal
            FROM jsonb_each_text(ruling -> 'reasons') AS r (id, why),
                 LATERAL (SELECT ruling -> 'states' ->> id) AS s (state);
        END IF;
    END IF;
    IF call -> 'faults' <> 'null' AND refusal IS NULL THEN
        fault := worlddoor.count_call(trial, ARRAY(SELECT jsonb_array_elements_text(call -> 'faults')::integer));
    END IF;
    IF refusal IS NOT NULL OR NOT fault.reaches_world THEN
        met := NULL;
    END IF;
    FOR n IN 1..coalesce(cardinality(met), 0) LOOP
        claim := ruling -> 'claims' -> met[n];
        PERFORM worlddoor.add_to_counters(trial, claim -> 'takes', 1, claim ->> 'act', 1);
    END LOOP;
    IF call -> 'stubs' <> 'null' AND refusal IS NULL AND fault.reaches_world IS NOT false THEN
        WITH counted AS (
            UPDATE worlddoor.stubs SET calls = calls + 1
            WHERE trial_id = trial AND call -> 'stubs' @> to_jsonb(position) RETURNING *)
        SELECT min(position) INTO stub FROM counted WHERE on_call IS NULL OR calls = ANY (on_call);
    END IF;

    INSERT INTO worlddoor.action_log (
        at, world, trial_id, caller, worker_id, actor_id, parent_id, method, path, query, route, agent_tool, arguments,
        argument_conflicts, flags, traceparent, unnamed_parts, service, idempotency_key, request_body, outcome,
        refusal_code, refusal, fault, status, fault_position, turn, rule, rules, rule_reasons)
    SELECT moment, here.name, trial, c.*, decode(call #>> '{row,request_body}', 'base64'),
           CASE WHEN refusal IS NOT NULL THEN 'refused' WHEN NOT fault.reaches_world THEN 'faulted' ELSE 'pending' END,
           refusal ->> 'code', refusal ->> 'detail', fault.mode,
           CASE WHEN NOT fault.reaches_world THEN fault.status ELSE (refusal ->> 'status')::integer END,
           fault.position, CASE WHEN here.open THEN here.turn END,
           rule, ruling -> 'states', nullif(ruling -> 'reasons', '{}')
    FROM jsonb_to_record(call -> 'row') AS c (
        caller text, worker_id text, actor_id text, parent_id bigint, method text, path text, query text, route text,
        agent_tool text, arguments jsonb, argument_conflicts text[], flags text[], traceparent text,
        unnamed_parts jsonb, service text, idempotency_key text)
    RETURNING id INTO row_id;

    IF call -> 'step' <> 'null' THEN
        UPDATE worlddoor.actor_steps SET action_id = row_id
        WHERE trial_id = trial AND position = (call ->> 'step')::integer;
    END IF;
    IF notice IS NOT NULL THEN
        -- A call of no world could have been meant for any trial that is open.
        INSERT INTO worlddoor.notices (trial_id, code, detail)
        SELECT t.id, notice ->> 0, notice ->> 1 FROM worlddoor.trials t
        WHERE t.scope = sidecar ->> 'scope' AND t.frozen_at IS NULL AND t.status = 'open'
          AND (t.id = trial OR admit.world_id IS NULL)
        ON CONFLICT DO NOTHING;
    END IF;
    IF caller IS NULL THEN
        INSERT INTO worlddoor.notices (trial_id, code, detail)
        SELECT t.id, 'harness_failed', 'a sidecar with another WORLDDOOR_SECRET refused a channel that it did not know'
        FROM worlddoor.trials t
        WHERE t.scope = sidecar ->> 'scope' AND t.frozen_at IS NULL AND t.status = 'open'
          AND t.key_id <> sidecar ->> 'key_id'
        ON CONFLICT DO NOTHING;
    END IF;
    RETURN jsonb_build_object('id', row_id, 'trial_id', trial, 'refusal', refusal, 'fault', fault.position,
                              'stub', stub, 'claims', met);
END $$;


-- Write how a call ended, and claim the actor steps that it sets off. Null if its trial has frozen the row.
CREATE OR REPLACE FUNCTION worlddoor.settle(entry jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    moment  timestamptz := clock_timestamp();
    row_id  bigint := entry ->> 'id';
    trial   text;
    altered integer;
    claimed jsonb;
BEGIN
    UPDATE worlddoor.action_log a
    SET outcome = e.outcome, status = e.status, world_status = e.world_status, served_by = e.served_by,
        duration_ms = e.duration_ms, result = e.result, flags = a.flags || e.flags,
        response_body = decode(e.response_body, 'base64'),
        fault = CASE WHEN e.altered IS NOT false THEN a.fault END,
        fault_position = CASE WHEN e.altered IS NOT false THEN a.fault_position END,
        settled_at = moment, answered_at = CASE WHEN e.answered THEN moment END
    FROM jsonb_to_record(entry) AS e (
        outcome text, status integer, world_status integer, served_by text, duration_ms double precision,
        result jsonb, flags text[], response_body text, answered boolean, altered boolean)
    -- `|| ''` keeps the planner off the index of pending rows, which it takes to be empty and would read whole.
    WHERE a.id = row_id AND a.outcome || '' = 'pending'
    RETURNING a.trial_id, CASE WHEN e.altered THEN a.fault_position END INTO trial, altered;

    IF NOT FOUND THEN
        -- Too late for its own trial, but later ones need not wait for this call any more.
        DELETE FROM worlddoor.abandoned_calls WHERE action_id = row_id AND entry -> 'abandoned' = 'false';
        RETURN NULL;
    END IF;
    IF entry -> 'changes' <> 'null' THEN
        PERFORM worlddoor.apply_changes(trial, entry -> 'changes');
    END IF;
    IF altered IS NOT NULL THEN
        UPDATE worlddoor.faults SET applied = true WHERE trial_id = trial AND position = altered;
    END IF;
    IF entry -> 'abandoned' = 'true' AND trial IS NOT NULL THEN
        INSERT INTO worlddoor.abandoned_calls VALUES (row_id, trial);
    ELSIF entry -> 'steps' <> 'null' THEN
        WITH step AS (
            UPDATE worlddoor.actor_steps SET parent_id = row_id
            WHERE trial_id = trial AND parent_id IS NULL AND entry -> 'steps' @> to_jsonb(position)
            RETURNING position)
        SELECT jsonb_agg(position ORDER BY position) INTO claimed FROM step;
    END IF;
    RETURN coalesce(claimed, '[]');
END $$;


-- Write that an answer which was held back is now going to its caller, unless its trial has frozen the row.
CREATE OR REPLACE FUNCTION worlddoor.mark_answered(row_id bigint, changes jsonb) RETURNS jsonb LANGUAGE sql AS $$
    WITH answered AS (
        UPDATE worlddoor.action_log a SET answered_at = clock_timestamp()
        WHERE a.id = row_id AND a.answered_at IS NULL
          AND EXISTS (SELECT FROM worlddoor.trials t WHERE t.id = a.trial_id AND t.frozen_at IS NULL FOR SHARE)
        RETURNING a.trial_id)
    SELECT to_jsonb(count(worlddoor.apply_changes(trial_id, changes))) FROM answered
$$;


-- Whether a call that a fault holds back must go now, because a snapshot or the trial's end is waiting for it.
CREATE OR REPLACE FUNCTION worlddoor.is_released(row_id bigint) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT to_jsonb(t.status <> 'open' OR t.released_at >= a.at)
    FROM worlddoor.action_log a JOIN worlddoor.trials t ON t.id = a.trial_id WHERE a.id = row_id
$$;


-- Admit and settle a batch of calls in one commit, and answer each entry in order.
--
-- Whatever changes a trial holds its world's row lock, as this does. So no call is admitted across a close, faults
-- and rules count exactly, and one trial's rows commit in the order of their ids.
CREATE OR REPLACE FUNCTION worlddoor.record(sidecar jsonb, world_ids text[], entries jsonb)
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    bare    text;
    entry   jsonb;
    world   text;
    answers jsonb[] := '{}';
    only_outcomes boolean := true;
BEGIN
    IF 'default' = ANY (world_ids) THEN
        SELECT id INTO bare FROM worlddoor.worlds WHERE scope = sidecar ->> 'scope' AND name = 'default';
    END IF;
    PERFORM FROM worlddoor.worlds WHERE id = ANY (world_ids || bare) ORDER BY id FOR NO KEY UPDATE;

    FOR turn IN 1..jsonb_array_length(entries) LOOP
        entry := entries -> (turn - 1);
        world := CASE entry ->> 'world' WHEN 'default' THEN bare ELSE entry ->> 'world' END;
        only_outcomes := only_outcomes AND entry ->> 'kind' = 'settle';
        answers[turn] := CASE entry ->> 'kind'
            WHEN 'admit' THEN worlddoor.admit(sidecar, world, entry)
            WHEN 'settle' THEN worlddoor.settle(entry)
            WHEN 'mark_answered' THEN worlddoor.mark_answered((entry ->> 'id')::bigint, entry -> 'changes')
            WHEN 'is_released' THEN worlddoor.is_released((entry ->> 'id')::bigint)
            WHEN 'look_up' THEN worlddoor.look_up(world)
        END;
    END LOOP;
    -- Outcomes alone need not wait for the disk. If a crash loses one, its row is pending again: see `closing.py`.
    IF only_outcomes THEN
        SET LOCAL synchronous_commit = off;
    END IF;
    RETURN array_to_json(answers);
END $$;


-- A sidecar's word that every call which reached it before `up_to` has a row, apart from these losses.
CREATE OR REPLACE FUNCTION worlddoor.heartbeat(sidecar jsonb, up_to timestamptz, losses jsonb)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO worlddoor.notices (trial_id, code, detail)
    SELECT t.id, 'log_incomplete', 'a call could not be logged: ' || loss.cause
    FROM jsonb_to_recordset(losses)
        AS loss (world text, cause text, first timestamptz, last timestamptz, if_ended boolean)
    JOIN worlddoor.trials t ON loss.world IS NULL OR loss.world = t.world_id
                               OR (loss.world = 'default' AND t.world = 'default')
    WHERE t.scope = sidecar ->> 'scope' AND t.frozen_at IS NULL
      AND t.started_at <= loss.last AND loss.first <= coalesce(t.ended_at, 'infinity')
      AND (t.ended_at IS NOT NULL OR NOT loss.if_ended)
    ON CONFLICT DO NOTHING;

    INSERT INTO worlddoor.sidecars (id, scope, host, process, started_at, vouched_at)
    SELECT id, scope, host, process, up_to, up_to FROM jsonb_populate_record(NULL::worlddoor.sidecars, sidecar)
    ON CONFLICT (id) DO UPDATE SET vouched_at = greatest(sidecars.vouched_at, up_to), gone_at = NULL;
$$;
