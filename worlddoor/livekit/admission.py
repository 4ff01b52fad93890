"""How a job finds its attempt, and consumes it. Whatever cannot be confirmed with the server refuses."""

import asyncio
from collections.abc import Iterable

import httpx
from livekit import api
from livekit.protocol.agent import Job

from sealing.errors import EvidenceError, UnavailableError, WorlddoorError
from sealing.formats.attempts import CLAIM_PATH, Admission, Authority, Claim
from sealing.formats.evidence import LIVEKIT_DISPATCH

_POLL_SECONDS = 0.1
_DOOR_SECONDS = 30


class TakenError(WorlddoorError):
    """Another job has consumed the attempt, or its trial is over."""


async def find_claim(
    server: api.LiveKitAPI, job: Job, authority: Authority, tools: Iterable[str], wait: float
) -> Claim:
    # Given an empty id, `get_dispatch` would return any dispatch of the room.
    if not job.dispatch_id.startswith(LIVEKIT_DISPATCH):
        raise EvidenceError(f'the job has no dispatch id: "{job.dispatch_id}" does not begin with {LIVEKIT_DISPATCH}')
    try:
        async with asyncio.timeout(wait):
            room = await _room_with_attempt(server, job.room.name)
    except TimeoutError as error:
        raise EvidenceError(f"no attempt came into the room's metadata in {wait:g} s") from error
    try:
        attempt = authority.read_dispatch(room.metadata.encode())
    except EvidenceError as error:
        cure = "The worker and the runner need the same WORLDDOOR_EVALUATION_SECRET."
        raise EvidenceError(f"the room's metadata is no valid attempt: {error}. {cure}") from error
    if (attempt.room_id, attempt.dispatch_id) != (room.name, job.dispatch_id):
        raise EvidenceError("the attempt in the room's metadata is for another room or dispatch than this job's")
    dispatch = await server.agent_dispatch.get_dispatch(job.dispatch_id, room.name)
    if not dispatch or dispatch.state.deleted_at or dispatch.agent_name != job.agent_name:
        raise EvidenceError(f"the server has no dispatch {job.dispatch_id} for the agent {job.agent_name}")
    if room.active_recording:
        raise EvidenceError("the room is being recorded")
    present = await server.room.list_participants(api.ListParticipantsRequest(room=room.name))
    people = [each for each in present.participants if each.kind != api.ParticipantInfo.Kind.AGENT]
    if [each.identity for each in people] != [attempt.consumer_id]:
        raise EvidenceError("the evaluator is not in the room, or someone else is there too")
    return authority.claim(attempt, room.sid, people[0].sid, people[0].identity, tools)


async def consume(claim: Claim, authority: Authority) -> Admission:
    """The door accepts one claim of an attempt, whichever worker and replica it comes by."""
    url = claim.attempt.door_url
    try:
        async with httpx.AsyncClient(trust_env=False, timeout=_DOOR_SECONDS) as http:
            response = await http.post(url + CLAIM_PATH, json=authority.sign_claim(claim))
        if response.is_success:
            return Admission.model_validate_json(response.content)
        detail = response.json()["detail"]
    except (httpx.HTTPError, ValueError, LookupError, TypeError) as error:
        cure = "A worker on another machine needs a sidecar of `worlddoor serve --public-url`."
        raise UnavailableError(f"no door answers the worker at {url} ({type(error).__name__}). {cure}") from error
    raise (TakenError if response.status_code == httpx.codes.CONFLICT else EvidenceError)(detail)


async def _room_with_attempt(server: api.LiveKitAPI, name: str) -> api.Room:
    """A job can start before its attempt is there, since the evaluator must first learn the dispatch id."""
    while True:
        for room in (await server.room.list_rooms(api.ListRoomsRequest(names=[name]))).rooms:
            if room.metadata:
                return room
        await asyncio.sleep(_POLL_SECONDS)
