"""The same as test_sabotage.py, for joining, leaving, quotas and worlds."""

from contextlib import suppress
from unittest.mock import patch

import pytest

import replicast as rc
from replicast.link import Connection
from replicast.link.client_handshake import ClientHandshake
from replicast.nodes.client.applier import FrameApplier
from replicast.nodes.client.level_objects import LevelObjects
from replicast.nodes.server import api, limits
from replicast.nodes.server.admission import Login, ServerAdmission
from replicast.nodes.server.interest import InterestSettings
from replicast.nodes.server.limits import DepartedQuotas
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.requests import RequestHandler
from replicast.nodes.server.roster import Roster
from replicast.nodes.server.spawns import SpawnValidator
from replicast.nodes.shared import dispatcher
from replicast.objects.requests import Decision, Request
from replicast.rendezvous import network
from simulation import faults, logins, script
from simulation.game import Game
from simulation.sabotage import Sabotage, require_caught

SABOTAGE = Sabotage()
breaks = SABOTAGE.breaks
IDLE = ["heal"] * 30  # so that there is time between the other actions
LOGINS = "join", "answer_a_login"


@breaks("admission", network, "require_key", "join_without_the_key")
def a_token_needs_no_key(real, *arguments):
    pass


@breaks("admission", ClientHandshake, "__init__", *LOGINS, max_players=2)
def an_invites_key_is_not_checked(real, attempt, endpoint, address, pin, now):
    real(attempt, endpoint, address, None, now)


@breaks("admission", Decision, "handled", *LOGINS, max_players=2)
def only_false_itself_refuses(real, decision, result):
    return real(decision, result) or result is not False


@breaks("admission", dispatcher, "require_finished", *LOGINS, max_players=2)
def a_coroutine_admits(real, result):
    with suppress(TypeError):
        return real(result)


@breaks("admission", Login, "is_decided", *LOGINS, max_players=2)
def a_deferred_login_is_not_waited_for(real, login):
    return True


@breaks("authority", Request, "refuse", "refuse_too_late")
def a_late_refusal_is_ignored(real, *arguments):
    with suppress(RuntimeError):
        real(*arguments)


@breaks("authority", Decision, "handled", "claim", "give")
def a_false_value_grants_a_claim(real, decision, result):
    return True


@breaks("authority", SpawnValidator, "_take_proposals", "shoot")
def a_spawn_sets_the_hosts_fields(real, validator, entity):
    return {"health": entity.body.health}


@breaks("accounts", Roster, "enrol", "take_over", "answer_a_login")
def an_account_gets_a_second_player(real, roster, hosted):
    real(roster, hosted)
    roster.accounts.clear()


@breaks("accounts", Roster, "take_over", "take_over", "answer_a_login")
def a_takeover_loses_the_players_objects(real, roster, hosted, *arguments):
    roster._host.orphan(hosted, hosted.owned)
    real(roster, hosted, *arguments)


@breaks("slots", ServerAdmission, "_accept", "take_over", "answer_a_login", max_players=2)
def a_full_server_refuses_a_takeover(real, admission, *arguments):
    return admission._roster.slots.refusal_for(limits.LOCAL) or real(admission, *arguments)


@breaks("slots", limits, "origin_of", *LOGINS, max_per_address=1)
def each_ipv6_address_counts_apart(real, host):
    return host


@breaks("load timeout", Roster, "start_downloads", "move_twice", "hold_player", load_timeout=0.5)
def waiting_has_no_deadline(real, roster, now):
    return real(roster, 0)


@breaks("quotas", HostManager, "charge", "hoard", max_owned=4)
def what_is_given_away_does_not_count(real, host, entity, quota):
    pass


@breaks(
    "quotas",
    DepartedQuotas,
    "take",
    *["hoard", "answer_a_login"] * 8,
    "leave_and_join_again",
    max_weight=200,
)
def joining_again_empties_the_quota(real, leftovers, keys):
    return None


@breaks("quotas", RequestHandler, "_give", "hoard", max_owned=6)
def gifts_have_no_limit(real, validator, note):
    for hosted in validator._host.hosted_players.values():
        hosted.gifts.clear()
    real(validator, note)


@breaks("closing", Connection, "finish", "leave_amid_writes")
def a_close_does_not_wait_for_what_is_reliable(real, connection, *arguments, **named):
    connection.close(arguments[0], rc.Cause.CLOSED)


@breaks("closing", rc.Player, "kick", "kick_amid_writes", max_players=1)
def a_kick_waits_for_the_next_tick(real, player, reason):
    """With more players, it would also show this one what is spawned for the others meanwhile."""
    player.world.node.machine.game.later(lambda: real(player, reason))


@breaks("closing", Roster, "kick", "kick_amid_writes")
def a_kick_leaves_out_its_own_tick(real, roster, hosted, detail):
    roster.dismiss(hosted, rc.Cause.KICKED, detail)


@breaks("grace", rc.Server, "__init__", "pause_for_long")
def there_is_no_grace_by_default(real, *arguments, **named):
    real(*arguments, **{"grace": 0, "timeout": 1} | named)


@breaks("worlds", api, "_world_state_of_caller", "arm_gun")
def a_hook_spawns_into_the_first_world(real, host):
    return None


@breaks("worlds", LevelObjects, "leave", "move_twice", "load_level")
def a_move_keeps_the_former_levels_keys(real, level, keep_placed):
    real(level, keep_placed=True)


@breaks("worlds", FrameApplier, "_relocate", "move_twice", *LOGINS, *IDLE)
def loading_one_level_counts_for_the_next(real, follower, name, spared):
    real(follower, name, spared)
    follower.has_loaded = True


@breaks("secrecy", Roster, "move", "spawn", "see_around", "move_player")
def a_move_lifts_the_fog_of_war(real, roster, hosted, world):
    with patch.object(InterestSettings, "narrow"):
        real(roster, hosted, world)


@pytest.mark.parametrize("case", SABOTAGE)
def test_a_checker_catches_it_when(monkeypatch, case):
    monkeypatch.setattr(script, "ACTS", 1)
    monkeypatch.setattr(Game, "_lull", lambda game: None)  # which none of these checkers needs
    monkeypatch.setattr(faults, "change_conditions", lambda net, dice: setattr(net, "loss", 0.05))
    monkeypatch.setattr(logins, "HOSTS", ["2001:db8::{}"])
    require_caught(monkeypatch, *case)
