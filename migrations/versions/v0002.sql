-- Earlier rows keep format 1, and so the keys under which they were signed.
ALTER TABLE worlddoor.action_log
    ADD COLUMN format        smallint NOT NULL DEFAULT 1,
    ADD COLUMN settled_at    timestamptz,
    ADD COLUMN answered_at   timestamptz,
    ADD COLUMN unnamed_parts jsonb;
ALTER TABLE worlddoor.action_log ALTER COLUMN format SET DEFAULT 2;

ALTER TABLE worlddoor.trials ADD COLUMN server text;

CREATE TABLE worlddoor.abandoned_calls (
    action_id bigint PRIMARY KEY,
    trial_id  text NOT NULL REFERENCES worlddoor.trials ON DELETE CASCADE
);


CREATE OR REPLACE FUNCTION worlddoor.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- An answer that is held back goes out after its row has settled.
    IF OLD.answered_at IS NULL AND to_jsonb(NEW) - 'answered_at' = to_jsonb(OLD) - 'answered_at' THEN
        RETURN NEW;
    END IF;
    RAISE 'row % of the action log is settled, and is never changed again', OLD.id;
END $$;


-- Decide one call by the database's clock, and write its row. The sidecar has made the parts of the decision that
-- need no state: `screened` comes ahead of the trial's state, and `judged` after it. If the sidecar knew an older
-- revision of the world, nothing is written and the answer is the world as it is now.
CREATE OR REPLACE FUNCTION worlddoor.admit(sidecar jsonb, world_id text, call jsonb)
RETURNS jsonb LANGUAGE plpgsql AS $$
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
        argument_conflicts, flags, traceparent, unnamed_parts, request_body, outcome, refusal_code, refusal, fault,
        status)
    SELECT moment, here.name, trial, c.*, decode(call ->> 'request_body', 'base64'),
           CASE WHEN refusal IS NOT NULL THEN 'refused' WHEN NOT fault.reaches_world THEN 'faulted' ELSE 'pending' END,
           refusal ->> 'code', refusal ->> 'detail', fault.mode,
           CASE WHEN NOT fault.reaches_world THEN fault.status ELSE (refusal ->> 'status')::integer END
    FROM jsonb_to_record(call) AS c (
        caller text, worker_id text, actor_id text, parent_id bigint, method text, path text, query text, route text,
        agent_tool text, arguments jsonb, argument_conflicts text[], flags text[], traceparent text,
        unnamed_parts jsonb)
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


-- Write how a call ended, and claim the actor steps that it sets off. Null if its trial has frozen the row.
CREATE OR REPLACE FUNCTION worlddoor.settle(ending jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    moment  timestamptz := clock_timestamp();
    row_id  bigint := ending ->> 'id';
    trial   text;
    claimed jsonb;
BEGIN
    UPDATE worlddoor.action_log a
    SET outcome = e.outcome, status = e.status, world_status = e.world_status, served_by = e.served_by,
        duration_ms = e.duration_ms, result = e.result, flags = a.flags || e.flags,
        response_body = decode(e.response_body, 'base64'),
        settled_at = moment, answered_at = CASE WHEN e.answered THEN moment END
    FROM jsonb_to_record(ending) AS e (
        outcome text, status integer, world_status integer, served_by text, duration_ms double precision,
        result jsonb, flags text[], response_body text, answered boolean)
    -- `|| ''` keeps the planner off the index of pending rows, which it takes to be empty and would read whole.
    WHERE a.id = row_id AND a.outcome || '' = 'pending'
    RETURNING a.trial_id INTO trial;

    IF NOT FOUND THEN
        -- Too late for its own trial, but later ones need not wait for this call any more.
        DELETE FROM worlddoor.abandoned_calls WHERE action_id = row_id AND NOT ending ? 'abandoned';
        RETURN NULL;
    ELSIF ending ? 'abandoned' AND trial IS NOT NULL THEN
        INSERT INTO worlddoor.abandoned_calls VALUES (row_id, trial);
    ELSIF ending ? 'steps' THEN
        WITH step AS (
            UPDATE worlddoor.actor_steps SET parent_id = row_id
            WHERE trial_id = trial AND parent_id IS NULL AND ending -> 'steps' @> to_jsonb(position)
            RETURNING position)
        SELECT jsonb_agg(position ORDER BY position) INTO claimed FROM step;
    END IF;
    RETURN coalesce(claimed, '[]');
END $$;


-- Write that an answer which was held back is now going to its caller, unless its trial has frozen the row.
CREATE FUNCTION worlddoor.mark_answered(row_id bigint) RETURNS jsonb LANGUAGE sql AS $$
    UPDATE worlddoor.action_log a SET answered_at = clock_timestamp()
    WHERE a.id = row_id AND a.answered_at IS NULL
      AND EXISTS (SELECT FROM worlddoor.trials t WHERE t.id = a.trial_id AND t.frozen_at IS NULL FOR SHARE)
    RETURNING to_jsonb(a.id);
$$;


-- Admit and settle a batch of calls in one commit, and answer each entry in order.
--
-- Whatever changes a trial holds its world's row lock, as this does. So no call is admitted across a close, faults
-- count exactly, and one trial's rows commit in the order of their ids.
CREATE OR REPLACE FUNCTION worlddoor.record(sidecar jsonb, world_ids text[], entries jsonb)
RETURNS json LANGUAGE plpgsql AS $$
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
            WHEN entry ? 'answer_of' THEN worlddoor.mark_answered((entry ->> 'answer_of')::bigint)
            WHEN entry ->> 'world' = 'default' THEN worlddoor.admit(sidecar, bare, entry)
            ELSE worlddoor.admit(sidecar, entry ->> 'world', entry)
        END;
    END LOOP;
    RETURN array_to_json(answers);
END $$;
