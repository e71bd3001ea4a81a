"""Compares a client's or a peer's world with what its host says that it should hold."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator
from typing import Any

from replicast.introspection import (
    find_client,
    find_peer,
    has_placed,
    players_known_to,
    world_state_of,
)
from replicast.kernel.tables.entity import Entity
from replicast.mesh.peer import Peer
from replicast.nodes.client.api import ClientApi
from replicast.nodes.client.client import Client
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.server import Server
from replicast.nodes.shared import spawn_info
from replicast.objects.world import World
from replicast.replication.per_viewer import sees_group, value_for, writes_group
from replicast.replication.world_state import store_of
from replicast.schema.declarations import ResolvedDeclaration
from replicast.schema.evolution.conversion import UnknownMember, convert, fallback_for
from replicast.schema.kinds.base import Kind
from replicast.testing.visibility import must_see


def differences(client: Client, servers: list[Server]) -> Iterator[str]:
    """Yield a description of each way in which a client's world differs from its server's."""
    if (hosted := find_client(client, servers)) is None:
        yield "is not connected to any running server"
    else:
        yield from _compare(client, hosted)


def peer_differences(peer: Peer, peers: list[Peer]) -> Iterator[str]:
    """Yield a description of each way in which a peer's world differs from its host's."""
    if peer.is_host:
        return
    if (hosted := find_peer(peer, peers)) is None:
        yield "does not follow any running host"
    else:
        yield from _compare(peer, hosted)


def _compare(client: ClientApi, hosted: HostedPlayer) -> Iterator[str]:
    if not client.ready or client.world.name != hosted.world_state.name:
        if hosted.may_download:
            yield f"has not downloaded the world {hosted.world_state.name!r}"
    else:
        ours, theirs = ([(p.id, p.name) for p in n.players] for n in (client, hosted.world.node))
        if isinstance(client, Client) and client.zone:  # it knows owners across a border too
            known = players_known_to(hosted)
            ours, theirs = sorted(ours), sorted((p.id, p.name) for p in known)
        elif (near := _ids_in(client.world)) != (expected := _ids_in(hosted.world_state.world)):
            yield f"has the players {near} in its world, but the host has {expected}"
        if ours != theirs:
            yield f"has the players {ours}, but the host has {theirs}"
        yield from _objects(client, hosted)


def _ids_in(world: World) -> list[int]:
    return [player.id for player in world.players]


def _objects(client: ClientApi, hosted: HostedPlayer) -> Iterator[str]:
    entities = world_state_of(client.world).entities
    held = {id: entity for id, entity in entities.items() if not entity.kept}
    for id, entity in entities.items():
        last_known = entity.kept and entity.parent is not None  # a kept object's parts may be stale
        if id not in hosted.world_state.entities and not last_known:
            yield f"has {name_of(entity)}, which the host does not have"
    for id, entity in hosted.world_state.entities.items():
        seen = must_see(entity, hosted)
        if id in held and seen is False:
            yield f"has {name_of(entity)}, which it may not see"
        elif id in held:
            yield from _fields(held[id], entity, hosted, held)
        elif seen and not _unplaced(entity.parent or entity, client):
            yield f"lacks {name_of(entity)}"


def _unplaced(entity: Entity, client: ClientApi) -> bool:
    key = spawn_info.key_in(entity.extra)
    return key is not None and not has_placed(client, key)


def _fields(
    copy: Entity, original: Entity, hosted: HostedPlayer, held: dict[int, Entity]
) -> Iterator[str]:
    def identify(target: Any) -> int | None:
        entity = target.__entity__
        return int(entity.id) if entity.alive and entity.id in held else None

    if copy.owner != original.owner:
        yield f"{name_of(copy)} is owned by {copy.player}, but on the host by {original.player}"
    agreed = hosted.agreement.by_index[store_of(original).index]
    their_names = _their_names(hosted, copy)
    for layout in agreed.layouts:
        group = original.class_layout.groups[layout.group]
        if group.group_options.delivery == "once":
            continue
        visible = sees_group(original, group, hosted.player)
        for column in layout.columns:
            name = their_names.get(column.name, column.name)
            kind, actual = copy.class_layout.columns[name].kind, getattr(copy.body, name)
            if visible:
                value = column.kind.check(value_for(original, group, column.name, hosted.player))
                expected = column.kind.plain(value, identify)
                if foreign := agreed.foreign.get(column.name):
                    written = column.kind.plain(_as_read(actual, kind, foreign.ours), identify)
                    if written == expected and writes_group(original, group, hosted.player):
                        continue  # the host has what it can hold of the owner's value
                    read = _as_read(value, column.kind, copy.class_layout.fields[name])
                    expected = kind.plain(read, identify)
            else:
                value = kind.check(copy.class_layout.defaults[name]())
                expected = kind.plain(value, identify)
            if kind.plain(actual, identify) != expected:
                should = "on the host" if visible else "it may not see it, so it should be"
                here, there = reprlib.repr(actual), reprlib.repr(value)
                yield f"{name_of(copy)}.{name} is {here}, but {should} {there}"


def _their_names(hosted: HostedPlayer, copy: Entity) -> dict[str, str]:
    """Return the player's name for each field that the host names otherwise."""
    _, fields = hosted.agreement.our_names.get(copy.class_layout.name, ("", {}))
    return {own: other for other, own in fields.items()}


def _as_read(value: Any, source: Kind, reader: ResolvedDeclaration) -> Any:
    """Return what a field reads for a value from a build in which its type differs."""
    try:
        return convert(value, source, reader.kind, lambda unknown: None)
    except UnknownMember:
        return fallback_for(reader)


def name_of(entity: Entity) -> str:
    """Return an object's class and id, as in "Ship#12", for use in a message."""
    return f"{entity.class_layout.name}#{entity.id}"
