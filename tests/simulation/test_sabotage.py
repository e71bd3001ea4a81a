"""The simulation can fail: each of these breaks replicast, and the right checker must see it."""

import os
from contextlib import suppress
from unittest.mock import patch

import pytest

import replicast as rc
from replicast.kernel.sessions.backlog import SpawnBacklog
from replicast.link import MAX_DATAGRAM, Connection
from replicast.link.endpoint import Endpoint
from replicast.nodes.client.applier import FrameApplier
from replicast.nodes.server import tick_loop
from replicast.nodes.server.interest import InterestSettings
from replicast.nodes.server.limits import PlayerSlots
from replicast.nodes.server.requests import RequestHandler
from replicast.nodes.server.tick_loop import TickLoop
from replicast.nodes.shared import message_codec
from replicast.nodes.shared.dispatcher import EventDispatcher
from replicast.nodes.shared.manager import ObjectManager
from replicast.replication import sender as sender_module
from replicast.replication.blob_fields import BlobField
from replicast.replication.references import References
from replicast.replication.sender import Sender
from replicast.replication.world_state import WorldState
from replicast.schema.tracked.sweep import Sweep
from replicast.testing import Network
from replicast.timeline.clock import Clock
from replicast.timeline.interpolation import Interpolation
from replicast.timeline.lag_compensation import LagCompensator
from replicast.timeline.movement import MovementRunner
from replicast.timeline.transitions import Transitions
from simulation.sabotage import Sabotage, require_caught

SABOTAGE = Sabotage()
breaks = SABOTAGE.breaks


@breaks("convergence", TickLoop, "receive", "write", "change_weather")
def losses_are_never_reported(real, loop, now, with_news):
    for hosted in with_news:
        hosted.link.outcomes[:] = [outcome for outcome in hosted.link.outcomes if outcome >= 0]
    real(loop, now, with_news)


@breaks("convergence", Connection, "__init__", "send", "change_weather")
def datagrams_never_get_smaller(real, *arguments, **named):
    with patch("replicast.link.connection.DATAGRAM_SIZES", [MAX_DATAGRAM]):
        real(*arguments, **named)


@breaks("short queues", Connection, "send", "send_much_on_a_narrow_line")
def a_download_ignores_the_window(real, connection, now, states=()):
    if connection.ending is None and connection.channels.queued > 50_000:
        connection._flush_channels(now, 32)
    real(connection, now, states)


@breaks("convergence", FrameApplier, "leave", "despawn")
def despawns_are_dropped(real, applier, id, reason):
    pass


@breaks("convergence", InterestSettings, "see_around", "spawn", "see_around")
def a_radius_is_halved(real, settings, entity, radius, margin):
    """Only the game's own model can tell: assert_converged() believes the server."""
    real(settings, entity, radius / 2, margin)


@breaks("convergence", Sweep, "advance", "write")
def dictionaries_and_sets_are_never_compared(real, sweep, values):
    return []


@breaks("finite numbers", message_codec, "check_finite", "forge_a_forbidden_number", "join")
def a_players_numbers_are_not_checked(real, *arguments):
    pass


@breaks("whole ticks", References, "relink", "replace_beacons")
def references_are_not_set_before_hooks(real, references, changes):
    pass


@breaks("whole ticks", FrameApplier, "_become_ready", "write")
def ready_comes_twice(real, applier):
    real(applier)
    real(applier)


@breaks("whole ticks", BlobField, "seal", "spawn", "recycle")
def an_edit_after_the_despawn_is_sent(real, values, row):
    if not values.kind.polled:
        real(values, row)


@breaks("no going back", BlobField, "receive", "write")
def half_of_an_update_is_applied(real, values, row, parsed, old):
    if values.name != "echo":
        real(values, row, parsed, old)


@breaks("messages", rc.Server, "send", "send")
def a_message_is_repeated(real, server, message, to):
    real(server, message, to)
    real(server, message, to)


@breaks("messages", Sender, "build_output", "send")
def messages_are_reordered(real, sender, *arguments):
    if sender.frames > 5:  # after the joining, which depends on the order too
        sender.queued_notes.reverse()
    return real(sender, *arguments)


@breaks("messages", rc.Client, "send", "send_to_server")
def a_message_is_lost(real, client, message):
    if type(message).__name__ != "Parcel":
        real(client, message)


class NeverCongested(SpawnBacklog):
    def update(self, *arguments):
        super().update(*arguments)
        self.congested = False


@breaks("messages", sender_module, "SpawnBacklog", "barrage")
def spawns_queue_up_on_a_narrow_line(real):
    return NeverCongested()


@breaks("authority", RequestHandler, "_despawn", "cheat", "join")
def the_right_to_despawn_is_not_checked(real, validator, note):
    if entity := validator._find(note.target):
        validator._host.despawn(entity, rc.DespawnReason.DESTROYED)


@breaks("secrecy", WorldState, "make_table", "write")
def a_secret_is_sent(real, state, group):
    table = real(state, group)
    table.owner_only = False
    return table


@breaks("secrecy", InterestSettings, "pin", "spawn", "write", "hide_or_show")
def a_hidden_object_is_sent(real, settings, entity, shown):
    real(settings, entity, shown or None)


@breaks("secrecy", EventDispatcher, "despawned", "spawn", "despawn")
def a_secret_comes_with_the_despawn(real, dispatcher, entity, *arguments):
    if "secret" in entity.class_layout.columns and not entity.world_state.manager.hosting:
        entity.body.secret = -1
    real(dispatcher, entity, *arguments)


@breaks("sent once", WorldState, "make_table", "rewrite_what_is_sent_once")
def later_values_are_sent_too(real, state, group):
    table = real(state, group)
    table.once = False
    return table


@breaks("explained disconnects", Endpoint, "poll", "write", timeout=10, grace=30)
def a_healthy_connection_times_out(real, endpoint, now):
    for connection in endpoint.port.connections.values():
        if connection.bytes_received > 2000:
            connection.close(now, rc.Cause.TIMED_OUT, "nothing was heard")
    real(endpoint, now)


@breaks("explained disconnects", Endpoint, "poll", "write")
def a_clear_line_overflows(real, endpoint, now):
    for connection in endpoint.port.connections.values():
        if connection.bytes_received > 2000 and not connection.channels.queued:
            connection.close(now, rc.Cause.OVERFLOW, "too much is waiting")
    real(endpoint, now)


@breaks("secrecy", WorldState, "retire", "recycle")
def a_secret_written_after_the_despawn_is_sent(real, state, entity, reason):
    if "secret" in entity.class_layout.columns and state.manager.hosting:
        entity.body.secret = state.manager.node.machine.game.stamp(None)
    real(state, entity, reason)


@breaks("bounds", PlayerSlots, "refusal_for", "join", max_players=2, max_per_address=None)
def a_full_server_admits_more(real, slots, host):
    return None


@breaks("one thread", EventDispatcher, "raise_errors", "raise_in_a_handler", "spawn")
def an_exception_is_swallowed(real, dispatcher):
    with suppress(Exception):
        real(dispatcher)


@breaks("one thread", rc.Server, "despawn", "despawn")
def a_handler_runs_outside_update(real, server, *arguments):
    real(server, *arguments)
    server._manager.dispatcher.drain()


@breaks("repeatable", Network, "entropy", "write")
def entropy_is_not_seeded(real, net, n):
    return os.urandom(n)


@breaks("inputs", EventDispatcher, "fire", "press_keys")
def inputs_are_applied_twice(real, dispatcher, event):
    if isinstance(event, rc.Input):
        real(dispatcher, event)
    return real(dispatcher, event)


@breaks("clock", Clock, "advance", "change_weather")
def time_runs_back_between_packets(real, clock, now, rtt, loss):
    elapsed = real(clock, now, rtt, loss)
    clock.present = clock.heard + 1 / (1 + now - clock._heard_at)
    return elapsed


@breaks("smoothing", Interpolation, "draw", "press_keys")
def extrapolation_runs_far_ahead(real, interpolation, smoothing):
    for interpolator in interpolation.playout.interpolators.values():
        interpolator.draw(interpolation.clock.drawn + 50, interpolation.clock.heard, 1000, 1000)


@breaks("prediction", MovementRunner, "step", "press_keys", "upset_racer")
def a_replay_passes_for_a_first_run(real, stage, actors, input, replaying):
    real(stage, actors, input, False)


@breaks("rewinding", LagCompensator, "at", "press_keys")
def a_rewind_is_a_tick_short(real, machine, tick, player_id):
    return real(machine, tick + 1, player_id)


@breaks("teleports", ObjectManager, "teleport", "press_keys")
def a_teleport_is_drawn_as_a_move(real, manager, entity):
    pass


@breaks("transitions", Transitions, "leave", "press_keys", "give_racer", "spawn_racer")
def a_given_racer_leaps_back(real, transitions, actor):
    pass


@breaks("rewinding", tick_loop, "held_at", "press_keys", "hide_or_show_racer")
def a_rewind_goes_by_the_present_view(real, view, tick):
    return lambda entity: 0 < entity.born <= tick and view.holds(entity)


@pytest.mark.parametrize("case", SABOTAGE)
def test_a_checker_catches_it_when(monkeypatch, case):
    require_caught(monkeypatch, *case)
