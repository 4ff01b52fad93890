"""The kinds of round. Each does its harm while the callers are at work, and may close the trial itself."""

import time

from tests.chaos.scenario import MCP_TOOLS
from tests.harness.commands import eventually


def kill_sidecar(scene):
    scene.kill()


def stop_postgres(scene):
    with scene.crash():
        scene.callers.wait_for(scene.random.randint(1, 30), _unlogged)


def freeze_postgres(scene):
    """For less than the door's patience, or for longer."""
    scene.record.outage = True
    with scene.rig.postgres.frozen():
        if scene.random.random() < 0.5:
            time.sleep(scene.random.uniform(0.1, 1))
        else:
            scene.callers.wait_for(1, _unlogged)


def cut_connections(scene):
    scene.record.outage = True
    for _ in range(scene.random.randint(1, 4)):
        scene.rig.postgres.cut_connections()
        scene.callers.wait_for(5)


def kill_during_outage(scene):
    """Only the victim takes calls, so all knowledge of the calls that were refused dies with it."""
    scene.callers.keep_to(scene.victim)
    with scene.crash():
        scene.callers.wait_for(1, _unlogged)
        scene.kill()


def drain_sidecar(scene):
    scene.world.delay = 0.05
    scene.callers.wait_for(8)
    scene.victim.process.terminate()
    assert scene.victim.process.wait(60) == 0, scene.victim.output()
    scene.world.delay = 0


def world_hangs(scene):
    scene.world.awake.clear()
    _linger(scene)
    scene.world.awake.set()


def world_resets(scene):
    scene.world.resetting = True
    scene.callers.wait_for(10, lambda call: call.status == 502)
    scene.world.resetting = False


def mcp_server_dies(scene):
    """Just after it has received a call. The door must then open new sessions by itself."""
    desk, world = scene.rig.desk, scene.door.world.name
    before = desk.received(world)
    eventually(lambda: desk.received(world) != before)
    with desk.killed():
        scene.callers.wait_for(scene.random.randint(1, 10), lambda call: call.status == 502)
    scene.callers.wait_for(5, lambda call: call.tool in MCP_TOOLS and call.body.get("ok"))


def mcp_server_hangs(scene):
    with scene.rig.desk.frozen():
        _linger(scene)


def callers_leave(scene):
    scene.world.delay, scene.callers.leaving = 0.01, True
    scene.callers.wait_for(60, lambda call: call.status is None)
    scene.world.delay, scene.callers.leaving = 0, False


def close_in_flight(scene):
    scene.world.delay = scene.random.uniform(0.02, 0.2)
    scene.callers.wait_for(12)
    scene.close()


def _linger(scene):
    """For a moment, or until after the trial has closed."""
    time.sleep(0.3)
    if scene.random.random() < 0.5:
        scene.close()


def _unlogged(call):
    return call.refusal == "limits_unreadable"


UPSETS = {
    upset.__name__: upset
    for upset in (
        kill_sidecar,
        world_resets,
        stop_postgres,
        callers_leave,
        freeze_postgres,
        cut_connections,
        kill_during_outage,
        close_in_flight,
        drain_sidecar,
        world_hangs,
        mcp_server_dies,
        mcp_server_hangs,
    )
}
