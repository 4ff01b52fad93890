"""A stand-in for a LiveKit server, built from LiveKit's protocol definitions, for its real clients to talk to.

It has the room and dispatch calls that worlddoor makes, the workers' WebSocket, and WebRTC data channels. It checks
tokens and their grants. It has no media, no reconnection and no balancing of load.
"""

import asyncio
import json
import secrets
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from unittest import mock

import jwt
from aiohttp import web
from aiortc import RTCConfiguration, RTCPeerConnection, RTCSessionDescription
from livekit import api
from livekit.protocol import agent, agent_dispatch, models, room, rtc

KEY, SECRET = "stand-in", "the secret of a server that is only on loopback"


def new_id(prefix):
    return f"{prefix}_{secrets.token_hex(6)}"


class TwirpError(web.HTTPError):
    def __init__(self, status, code, message):
        self.status_code = status
        super().__init__(text=json.dumps({"code": code, "msg": message}), content_type="application/json")


@dataclass
class Participant:
    info: models.ParticipantInfo
    socket: web.WebSocketResponse
    channel: object = None

    async def signal(self, **message):
        with suppress(ConnectionError):
            await self.socket.send_bytes(rtc.SignalResponse(**message).SerializeToString())


@dataclass
class Room:
    info: models.Room
    participants: dict = field(default_factory=dict)
    dispatches: dict = field(default_factory=dict)
    jobs: list = field(default_factory=list)

    def deliver(self, packet):
        for identity, each in self.participants.items():
            is_for_it = identity in (packet.destination_identities or [identity])
            if is_for_it and identity != packet.participant_identity and each.channel:
                with suppress(Exception):  # it is leaving
                    each.channel.send(packet.SerializeToString())

    async def announce(self, info):
        for each in list(self.participants.values()):
            await each.signal(update=rtc.ParticipantUpdate(participants=[info]))


class StandIn:
    def __init__(self):
        self.rooms, self.workers = {}, defaultdict(list)
        self.calls = []
        """The name and the request of each call of the API."""
        self.jobs = []
        self.jobs_for = lambda job: [job]
        """Replace this to get a server that hands out a dispatch's job wrongly."""
        self.before = lambda name, request: None
        """Replace this to change a request, or to refuse it."""
        self._loop, self._tasks = asyncio.new_event_loop(), set()
        # aiortc would leave out loopback, and offer the machine's other addresses.
        self._loopback = mock.patch("aioice.ice.get_host_addresses", return_value=["127.0.0.1"])

    def __enter__(self):
        self._loopback.start()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()
        self.env = {"LIVEKIT_URL": self.url, "LIVEKIT_API_KEY": KEY, "LIVEKIT_API_SECRET": SECRET}
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._loopback.stop()

    def requests(self, name):
        return [request for called, request in self.calls if called == name]

    async def _listen(self):
        app = web.Application()
        app.router.add_post("/twirp/{service}/{name}", self._twirp)
        app.router.add_get("/agent", self._worker)
        app.router.add_get("/rtc", self._participant)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"ws://127.0.0.1:{self._runner.addresses[0][1]}"

    def _claims(self, request, grant, room_name=None):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        try:
            claims = jwt.decode(token, SECRET, ["HS256"], issuer=KEY)
        except jwt.InvalidTokenError as error:
            raise TwirpError(401, "unauthenticated", "invalid token") from error
        if not claims["video"].get(grant) or (room_name and claims["video"].get("room") != room_name):
            raise TwirpError(401, "unauthenticated", "permissions denied")
        return claims

    def _room(self, name):
        if name not in self.rooms:
            raise TwirpError(404, "not_found", "requested room does not exist")
        return self.rooms[name]

    async def _twirp(self, request):
        name = request.match_info["name"]
        kind, grant, handle = {
            "CreateRoom": (room.CreateRoomRequest, "roomCreate", self._create_room),
            "DeleteRoom": (room.DeleteRoomRequest, "roomCreate", self._delete_room),
            "ListRooms": (room.ListRoomsRequest, "roomList", self._list_rooms),
            "ListParticipants": (room.ListParticipantsRequest, "roomAdmin", self._list_participants),
            "RemoveParticipant": (room.RoomParticipantIdentity, "roomAdmin", self._remove_participant),
            "UpdateRoomMetadata": (room.UpdateRoomMetadataRequest, "roomAdmin", self._update_metadata),
            "SendData": (room.SendDataRequest, "roomAdmin", self._send_data),
            "CreateDispatch": (agent_dispatch.CreateAgentDispatchRequest, "roomAdmin", self._create_dispatch),
            "ListDispatch": (agent_dispatch.ListAgentDispatchRequest, "roomAdmin", self._list_dispatches),
            "DeleteDispatch": (agent_dispatch.DeleteAgentDispatchRequest, "roomAdmin", self._delete_dispatch),
        }[name]
        message = kind.FromString(await request.read())
        self._claims(request, grant, message.room if grant == "roomAdmin" else None)
        self.before(name, message)
        self.calls.append((name, message))
        return web.Response(body=(await handle(message)).SerializeToString(), content_type="application/protobuf")

    async def _create_room(self, request):
        return self.rooms.setdefault(request.name, Room(models.Room(sid=new_id("RM"), name=request.name))).info

    async def _delete_room(self, request):
        for each in list(self._room(request.room).participants.values()):
            await each.signal(leave=rtc.LeaveRequest(reason=models.ROOM_DELETED))
        del self.rooms[request.room]
        return room.DeleteRoomResponse()

    async def _list_rooms(self, request):
        return room.ListRoomsResponse(rooms=[own.info for name, own in self.rooms.items() if name in request.names])

    async def _list_participants(self, request):
        present = self._room(request.room).participants.values()
        return room.ListParticipantsResponse(participants=[each.info for each in present])

    async def _remove_participant(self, request):
        removed = self._room(request.room).participants[request.identity]
        removed.info.disconnect_reason = models.PARTICIPANT_REMOVED
        await removed.signal(leave=rtc.LeaveRequest(reason=models.PARTICIPANT_REMOVED))
        return room.RemoveParticipantResponse()

    async def _update_metadata(self, request):
        self._room(request.room).info.metadata = request.metadata
        return self._room(request.room).info

    async def _send_data(self, request):
        user = models.UserPacket(payload=request.data, topic=request.topic)
        packet = models.DataPacket(kind=request.kind, user=user, destination_identities=request.destination_identities)
        self._room(request.room).deliver(packet)
        return room.SendDataResponse()

    async def _create_dispatch(self, request):
        own, name = self._room(request.room), request.agent_name
        dispatch = agent_dispatch.AgentDispatch(id=new_id("AD"), agent_name=name, room=request.room)
        own.dispatches[dispatch.id] = dispatch
        job = agent.Job(id=new_id("AJ"), dispatch_id=dispatch.id, type=agent.JT_ROOM, room=own.info, agent_name=name)
        for socket in self.workers[name][:1]:
            for each in self.jobs_for(job):
                self.jobs.append(each)
                own.jobs.append((each, socket))
                await _tell(socket, availability=agent.AvailabilityRequest(job=each))
        return dispatch

    async def _list_dispatches(self, request):
        found = [own for id, own in self._room(request.room).dispatches.items() if request.dispatch_id in ("", id)]
        return agent_dispatch.ListAgentDispatchResponse(agent_dispatches=found)

    async def _delete_dispatch(self, request):
        for job, socket in self._room(request.room).jobs:
            if job.dispatch_id == request.dispatch_id:
                await _tell(socket, termination=agent.JobTermination(job_id=job.id))
        return self._room(request.room).dispatches.pop(request.dispatch_id)

    async def _worker(self, request):
        self._claims(request, "agent")
        await (socket := web.WebSocketResponse()).prepare(request)
        name = agent.WorkerMessage.FromString(await socket.receive_bytes()).register.agent_name
        await _tell(socket, register=agent.RegisterWorkerResponse(worker_id=new_id("AW")))
        self.workers[name].append(socket)
        async for frame in socket:
            if (answer := agent.WorkerMessage.FromString(frame.data).availability).available:
                [job] = [job for job in self.jobs if job.id == answer.job_id]
                token = api.AccessToken(KEY, SECRET).with_identity(answer.participant_identity).with_kind("agent")
                token.with_grants(api.VideoGrants(room_join=True, room=job.room.name, agent=True))
                await _tell(socket, assignment=agent.JobAssignment(job=job, token=token.to_jwt()))
        self.workers[name].remove(socket)
        return socket

    async def _participant(self, request):
        claims = self._claims(request, "roomJoin")
        own = self._room(claims["video"]["room"])
        await (socket := web.WebSocketResponse()).prepare(request)
        kind = claims.get("kind", "standard").upper()
        joined = Participant(models.ParticipantInfo(sid=new_id("PA"), identity=claims["sub"], kind=kind), socket)
        others = [each.info for each in own.participants.values()]
        own.participants[joined.info.identity] = joined
        join = rtc.JoinResponse(room=own.info, participant=joined.info, other_participants=others)
        join.MergeFrom(rtc.JoinResponse(fast_publish=True, ping_interval=5, ping_timeout=60))
        await joined.signal(join=join)
        # An empty list, since aiortc would otherwise ask a public STUN server.
        connection = RTCPeerConnection(RTCConfiguration(iceServers=[]))
        connection.on("datachannel", lambda channel: self._on_channel(own, joined, channel))
        async for frame in socket:
            await _answer(own, joined, connection, rtc.SignalRequest.FromString(frame.data))
        del own.participants[joined.info.identity]
        joined.info.state = models.ParticipantInfo.DISCONNECTED
        joined.info.disconnect_reason = joined.info.disconnect_reason or models.SIGNAL_CLOSE
        await own.announce(joined.info)
        await connection.close()
        return socket

    def _on_channel(self, own, joined, channel):
        @channel.on("message")
        def forward(data):
            packet = models.DataPacket.FromString(data)
            packet.participant_identity, packet.participant_sid = joined.info.identity, joined.info.sid
            own.deliver(packet)

        if channel.label == "_reliable":
            joined.channel, joined.info.state = channel, models.ParticipantInfo.ACTIVE
            self._tasks.add(self._loop.create_task(own.announce(joined.info)))


async def _answer(own, participant, connection, request):
    match request.WhichOneof("message"):
        case "offer":
            # The client's candidates are not needed: its checks reach this side first.
            await connection.setRemoteDescription(RTCSessionDescription(request.offer.sdp, "offer"))
            await connection.setLocalDescription(await connection.createAnswer())
            sdp = connection.localDescription.sdp
            await participant.signal(answer=rtc.SessionDescription(type="answer", sdp=sdp, id=request.offer.id))
        case "ping_req":
            await participant.signal(pong_resp=rtc.Pong(last_ping_timestamp=request.ping_req.timestamp))
        case "update_metadata":
            participant.info.attributes.update(request.update_metadata.attributes)
            await own.announce(participant.info)
            await participant.signal(
                request_response=rtc.RequestResponse(request_id=request.update_metadata.request_id)
            )
        case "leave":
            participant.info.disconnect_reason = participant.info.disconnect_reason or models.CLIENT_INITIATED
            await participant.socket.close()


async def _tell(worker, **message):
    with suppress(ConnectionError):
        await worker.send_bytes(agent.ServerMessage(**message).SerializeToString())
