"""The evaluator's seat in a LiveKit room. LiveKit's clients are asynchronous, so they get a thread of their own."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from enum import Enum, auto
from queue import SimpleQueue
from typing import TypeVar

import aiohttp
from google.protobuf.message import DecodeError
from livekit import api, rtc

from sealing.errors import UnavailableError
from sealing.formats.rooms import Topic

ANSWER_BYTES = 16 * 1024 * 1024

_CALL_SECONDS = 20
_EMPTY_SECONDS = 60  # after which the server deletes the room of a runner that was killed
_FAILURES = (api.ServerError, aiohttp.ClientError, rtc.ConnectError, DecodeError, OSError)

T = TypeVar("T")

# One for all trials: LiveKit's runtime is set up at its first use, and two threads that do so together lose its events.
_loop = asyncio.new_event_loop()
threading.Thread(target=_loop.run_forever, name="livekit", daemon=True).start()


class Kind(Enum):
    EVIDENCE = auto()
    REFUSAL = auto()
    ANSWER = auto()
    DEPARTURE = auto()
    DISCONNECTION = auto()


@dataclass(frozen=True)
class Event:
    kind: Kind
    text: str = ""
    identity: str = ""


class Room:
    """Its methods block, and raise UnavailableError. The server is named by LiveKit's own variables."""

    def __init__(self, name: str, cleanup: ExitStack) -> None:
        self._name = name
        self._server, self._seat = self._call("get a client", self._clients)
        self._reading: set[asyncio.Task[None]] = set()
        self.events: SimpleQueue[Event] = SimpleQueue()
        self.sid = ""
        cleanup.callback(self._close)

    def create(self) -> None:
        request = api.CreateRoomRequest(name=self._name, empty_timeout=_EMPTY_SECONDS)
        self.sid = self._call("create a room", lambda: self._server.room.create_room(request)).sid

    def join(self, url: str, identity: str) -> str:
        """Returns the id that the server gave this participant."""
        grants = api.VideoGrants(room_join=True, room=self._name)
        token = api.AccessToken().with_identity(identity).with_grants(grants).to_jwt()
        streams = rtc.DataStreamOptions(max_payload_byte_length=ANSWER_BYTES)
        options = rtc.RoomOptions(auto_subscribe=False, data_stream=streams)
        # It has time limits of its own, and LiveKit ends the process if it is cancelled.
        self._call("let the evaluator join", lambda: self._seat.connect(url, token, options), seconds=None)
        return self._seat.local_participant.sid

    def dispatch(self, agent_name: str) -> str:
        request = api.CreateAgentDispatchRequest(room=self._name, agent_name=agent_name)
        return self._call("create a dispatch", lambda: self._server.agent_dispatch.create_dispatch(request)).id

    def end_dispatch(self, dispatch_id: str) -> None:
        self._call("end a dispatch", lambda: self._server.agent_dispatch.delete_dispatch(dispatch_id, self._name))

    def set_metadata(self, text: str) -> None:
        request = api.UpdateRoomMetadataRequest(room=self._name, metadata=text)
        self._call("set a room's metadata", lambda: self._server.room.update_room_metadata(request))

    def say(self, text: str, identity: str) -> None:
        send = self._seat.local_participant.send_text
        self._call("take a message", lambda: send(text, topic=Topic.MESSAGE, destination_identities=[identity]))

    def publish(self, topic: Topic, text: str) -> None:
        request = api.SendDataRequest(room=self._name, topic=topic, kind=api.DataPacket.RELIABLE, data=text.encode())
        self._call("send a packet", lambda: self._server.room.send_data(request))

    def _close(self) -> None:
        with suppress(UnavailableError):
            self._call("let the evaluator leave", self._seat.disconnect)
        if self.sid:
            with suppress(UnavailableError):
                self._call(
                    "delete a room", lambda: self._server.room.delete_room(api.DeleteRoomRequest(room=self._name))
                )
        self._call("close", self._server.aclose)

    def _call(self, purpose: str, request: Callable[[], Awaitable[T]], seconds: float | None = _CALL_SECONDS) -> T:
        async def bounded() -> T:
            return await asyncio.wait_for(request(), seconds)

        try:
            return asyncio.run_coroutine_threadsafe(bounded(), _loop).result()
        except _FAILURES as error:
            cause = str(error) or "it did not answer in time"
            raise UnavailableError(f"the LiveKit server at LIVEKIT_URL did not {purpose}: {cause}") from error

    async def _clients(self) -> tuple[api.LiveKitAPI, rtc.Room]:
        seat = rtc.Room()
        seat.on("data_received", self._on_packet)
        seat.on("participant_disconnected", self._on_departure)
        seat.on("disconnected", lambda why: self.events.put(Event(Kind.DISCONNECTION, rtc.DisconnectReason.Name(why))))
        seat.register_text_stream_handler(Topic.ANSWER, self._on_stream)
        return api.LiveKitAPI(), seat

    def _on_departure(self, participant: rtc.RemoteParticipant) -> None:
        reason = rtc.DisconnectReason.Name(participant.disconnect_reason or rtc.DisconnectReason.UNKNOWN_REASON)
        self.events.put(Event(Kind.DEPARTURE, reason, participant.identity))

    def _on_packet(self, packet: rtc.DataPacket) -> None:
        kinds: dict[str | None, Kind] = {Topic.EVIDENCE: Kind.EVIDENCE, Topic.REFUSAL: Kind.REFUSAL}
        if packet.participant is None and packet.topic in kinds:  # one that the server's API sent
            self.events.put(Event(kinds[packet.topic], packet.data.decode(errors="replace")))

    def _on_stream(self, reader: rtc.TextStreamReader, identity: str) -> None:
        async def read() -> None:
            try:
                self.events.put(Event(Kind.ANSWER, await reader.read_all(), identity))
            except ConnectionError as error:
                self.events.put(Event(Kind.DISCONNECTION, f"an answer was cut off: {error}"))

        self._reading.add(asyncio.create_task(read()))
