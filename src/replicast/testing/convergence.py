"""Compares a client's or a peer's world with what its host says that it should hold."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator
from typing import Any

from replicast.kernel.tables.entity import Entity
from replicast.mesh.peer import Peer
from replicast.mesh.roles.following import FollowerRole
from replicast.nodes.client.api import ClientApi
from replicast.nodes.client.client import Client
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.server import Server
from replicast.nodes.shared import spawn_info
from replicast.objects.world import World
from replicast.replication.per_viewer import sees_group, value_for
from replicast.replication.world_state import store_of
from replicast.testing.visibility import must_see


def differences(client: Client, servers: list[Server]) -> Iterator[str]:
    welcome = client._welcome
    guests = (guest for server in servers for guest in server._roster.guests.values())
    guest = next((each for each in guests if welcome and each.ticket == welcome.ticket), None)
    if guest is None:
        yield "is not connected to any running server"
    else:
        yield from _compare(client, guest)


def peer_differences(peer: Peer, peers: list[Peer]) -> Iterator[str]:
    if peer.is_host:
        return
    key, role = peer._mesh.circle.endpoint.public_key, peer._mesh.role
    hosts = (host for host in peers if host.is_host and host._mesh.term == peer._mesh.term)
    guests = (pair for host in hosts for pair in host._reign.court.guests.items())
    guest = next(
        (guest for member, guest in guests if member.key == key and member.reachable), None
    )
    if guest is None or not isinstance(role, FollowerRole) or not role.has_host:
        yield "does not follow any running host"
    else:
        yield from _compare(peer, guest)


def _compare(client: ClientApi, guest: HostedPlayer) -> Iterator[str]:
    if not client.ready or client.world.name != guest.home.name:
        if guest.may_download:
            yield f"has not downloaded the world {guest.home.name!r}"
    else:
        ours, theirs = ([(p.id, p.name) for p in n.players] for n in (client, guest.host.node))
        if isinstance(client, Client) and client.zone:  # it knows owners across a border too
            known = guest.host.roster.directory.known
            ours, theirs = sorted(ours), sorted((p.id, p.name) for p in known)
        elif (near := _ids_in(client.world)) != (expected := _ids_in(guest.home.world)):
            yield f"has the players {near} in its world, but the host has {expected}"
        if ours != theirs:
            yield f"has the players {ours}, but the host has {theirs}"
        yield from _objects(client, guest)


def _ids_in(world: World) -> list[int]:
    return [player.id for player in world.players]


def _objects(client: ClientApi, guest: HostedPlayer) -> Iterator[str]:
    held = {id: entity for id, entity in client._visitor.home.entities.items() if not entity.kept}
    for id, entity in client._visitor.home.entities.items():
        last_known = entity.kept and entity.parent is not None  # as much so as its object's fields
        if id not in guest.home.entities and not last_known:
            yield f"has {name_of(entity)}, which the host does not have"
    for id, entity in guest.home.entities.items():
        seen = must_see(entity, guest)
        if id in held and seen is False:
            yield f"has {name_of(entity)}, which it may not see"
        elif id in held:
            yield from _fields(held[id], entity, guest, held)
        elif seen and not _unplaced(entity.parent or entity, client):
            yield f"lacks {name_of(entity)}"


def _unplaced(entity: Entity, client: ClientApi) -> bool:
    key = spawn_info.key_in(entity.extra)
    return key is not None and not client._follower.level.has(key)


def _fields(
    copy: Entity, original: Entity, guest: HostedPlayer, held: dict[int, Entity]
) -> Iterator[str]:
    def identify(target: Any) -> int | None:
        entity = target.__entity__
        return int(entity.id) if entity.alive and entity.id in held else None

    if copy.owner != original.owner:
        yield f"{name_of(copy)} is owned by {copy.player}, but on the host by {original.player}"
    for layout in guest.agreement.by_index[store_of(original).index].layouts:
        group = original.shape.groups[layout.group]
        if group.manner.delivery == "once":
            continue
        visible = sees_group(original, group, guest.player)
        for column in layout.columns:
            kind, name = copy.shape.columns[column.name].kind, column.name
            if visible:
                value = column.kind.check(value_for(original, group, name, guest.player))
                expected = column.kind.plain(value, identify)
            else:
                value = kind.check(copy.shape.defaults[name]())
                expected = kind.plain(value, identify)
            actual = getattr(copy.body, name)
            if kind.plain(actual, identify) != expected:
                should = "on the host" if visible else "it may not see it, so it should be"
                here, there = reprlib.repr(actual), reprlib.repr(value)
                yield f"{name_of(copy)}.{name} is {here}, but {should} {there}"


def name_of(entity: Entity) -> str:
    return f"{entity.shape.name}#{entity.id}"
