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
    hosted_players = (
        hosted_player
        for server in servers
        for hosted_player in server._roster.hosted_players.values()
    )
    hosted_player = next(
        (each for each in hosted_players if welcome and each.ticket == welcome.ticket), None
    )
    if hosted_player is None:
        yield "is not connected to any running server"
    else:
        yield from _compare(client, hosted_player)


def peer_differences(peer: Peer, peers: list[Peer]) -> Iterator[str]:
    if peer.is_host:
        return
    key, role = peer._mesh.circle.endpoint.public_key, peer._mesh.role
    hosts = (host for host in peers if host.is_host and host._mesh.term == peer._mesh.term)
    hosted_players = (pair for host in hosts for pair in host._reign.court.hosted_players.items())
    hosted_player = next(
        (
            hosted_player
            for member, hosted_player in hosted_players
            if member.key == key and member.reachable
        ),
        None,
    )
    if hosted_player is None or not isinstance(role, FollowerRole) or not role.has_host:
        yield "does not follow any running host"
    else:
        yield from _compare(peer, hosted_player)


def _compare(client: ClientApi, hosted_player: HostedPlayer) -> Iterator[str]:
    if not client.ready or client.world.name != hosted_player.world_state.name:
        if hosted_player.may_download:
            yield f"has not downloaded the world {hosted_player.world_state.name!r}"
    else:
        ours, theirs = (
            [(p.id, p.name) for p in n.players] for n in (client, hosted_player.host.node)
        )
        if isinstance(client, Client) and client.zone:  # it knows owners across a border too
            known = hosted_player.host.roster.directory.known
            ours, theirs = sorted(ours), sorted((p.id, p.name) for p in known)
        elif (near := _ids_in(client.world)) != (
            expected := _ids_in(hosted_player.world_state.world)
        ):
            yield f"has the players {near} in its world, but the host has {expected}"
        if ours != theirs:
            yield f"has the players {ours}, but the host has {theirs}"
        yield from _objects(client, hosted_player)


def _ids_in(world: World) -> list[int]:
    return [player.id for player in world.players]


def _objects(client: ClientApi, hosted_player: HostedPlayer) -> Iterator[str]:
    held = {
        id: entity
        for id, entity in client._client_manager.world_state.entities.items()
        if not entity.kept
    }
    for id, entity in client._client_manager.world_state.entities.items():
        last_known = entity.kept and entity.parent is not None  # as much so as its object's fields
        if id not in hosted_player.world_state.entities and not last_known:
            yield f"has {name_of(entity)}, which the host does not have"
    for id, entity in hosted_player.world_state.entities.items():
        seen = must_see(entity, hosted_player)
        if id in held and seen is False:
            yield f"has {name_of(entity)}, which it may not see"
        elif id in held:
            yield from _fields(held[id], entity, hosted_player, held)
        elif seen and not _unplaced(entity.parent or entity, client):
            yield f"lacks {name_of(entity)}"


def _unplaced(entity: Entity, client: ClientApi) -> bool:
    key = spawn_info.key_in(entity.extra)
    return key is not None and not client._follower.level.has(key)


def _fields(
    copy: Entity, original: Entity, hosted_player: HostedPlayer, held: dict[int, Entity]
) -> Iterator[str]:
    def identify(target: Any) -> int | None:
        entity = target.__entity__
        return int(entity.id) if entity.alive and entity.id in held else None

    if copy.owner != original.owner:
        yield f"{name_of(copy)} is owned by {copy.player}, but on the host by {original.player}"
    for layout in hosted_player.agreement.by_index[store_of(original).index].layouts:
        group = original.class_layout.groups[layout.group]
        if group.group_options.delivery == "once":
            continue
        visible = sees_group(original, group, hosted_player.player)
        for column in layout.columns:
            kind, name = copy.class_layout.columns[column.name].kind, column.name
            if visible:
                value = column.kind.check(value_for(original, group, name, hosted_player.player))
                expected = column.kind.plain(value, identify)
            else:
                value = kind.check(copy.class_layout.defaults[name]())
                expected = kind.plain(value, identify)
            actual = getattr(copy.body, name)
            if kind.plain(actual, identify) != expected:
                should = "on the host" if visible else "it may not see it, so it should be"
                here, there = reprlib.repr(actual), reprlib.repr(value)
                yield f"{name_of(copy)}.{name} is {here}, but {should} {there}"


def name_of(entity: Entity) -> str:
    return f"{entity.class_layout.name}#{entity.id}"
