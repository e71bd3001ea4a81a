"""docs/limits.md has each limit that is in the source, with the number that it has there."""

import importlib
import inspect
import math
import re
from pathlib import Path

import pytest
from limits.page import LIMITS, OPTION, ROWS

import replicast as rc
from replicast.cluster import Gateway
from replicast.rendezvous import Rendezvous

NUMBER = re.compile(r"(\d(?:[\d,.]*\d)?)([⁰¹²³⁴⁵⁶⁷⁸⁹]*) ?(KiB|MiB)?(?:[a-z ]*<!-- (.*?) -->)?")
TAKERS = {each.__name__: each for each in (rc.Server, rc.Peer, Gateway, Rendezvous)}
UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20}
POWERS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
UNSEEN = re.compile(  # bounds that tune the library, or that no game and no honest node can meet
    r"""cli\..* | demos\..* | testing\.network\..* | tools\.inspector\.(?!request_queue).*
    | kernel\.packets\.(loss_detection\.MAX_(ACK_LAG|REORDER) | pacing\.MAX_(?!RATE).*)
    | timeline\.clock\..* | kernel\.inputs\.codec\.MAX_REPEATED | nodes\.shared\.session\.MAX_DEBT
    | link\.(client_handshake|connection|frames|hello_exchange|time_slices)\..*
    | link\.wire\.MAX_(STATE|CARRIED) | kernel\.sessions\.session\.MOST_SIZE
    | .*\.(MOST_TICKS|MOST_COUNTED|MOST_EPOCHS|MOST_(TICKS_)?AHEAD|MAX_PORT|MAX_TICKET)
    | .*\.(MAX_FILE_CHARACTERS|MAX_SUBLINK_STATE|MAX_ROUTES|MAX_LEADS|MAX_EARLY|MAX_ACK_BYTES)
    | .*\.MAX_PAYLOAD | mesh\.links\.protocol\.MAX_COUNT | tools\.recording\.playback\.MAX_CATCH_UP
    | rendezvous\.(wire\..* | stun\.MAX_ACCOUNTS) | nodes\.shared\.lan_discovery\.MAX_COUNT
    | lockstep\..*\.(time_sync\..* | MOST_DIFFERENCES | LARGEST_RUN | MOST_VOTES)
    | cluster\..*\.(MAX_SLOTS_REMEMBERED | MOST_OFFERED | MAX_NOTICES)""",
    re.VERBOSE,
)


def constant(path):
    """From the source if it is the kernel's, whose compiled constants Python cannot see."""
    module, _, name = f"replicast.{path}".rpartition(".")
    if not module.startswith("replicast.kernel."):
        return getattr(importlib.import_module(module), name)
    source = Path(rc.__file__).parents[1] / f"{module.replace('.', '/')}.py"
    return eval(re.search(rf"^{name}\b.*? = (.*)", source.read_text("utf-8"), re.MULTILINE)[1])


@pytest.mark.parametrize(("what", "limit"), ROWS, ids=[what for what, _ in ROWS])
def test_a_limit_is_what_the_page_says(what, limit):
    numbers = NUMBER.findall(limit)
    assert numbers
    for digits, power, unit, source in numbers:
        stated = float(digits.replace(",", "")) ** int(power.translate(POWERS) or 1) * UNITS[unit]
        if source:
            assert stated == math.prod(map(constant, source.split(" * ")))
        else:
            taker, option = OPTION.search(what).groups()
            assert stated == inspect.signature(TAKERS[taker]).parameters[option].default


@pytest.mark.limits
def test_no_limit_is_left_out():
    root, named = Path(rc.__file__).parent, re.compile(r"^(?:MAX_|MOST_|LARGEST)\w*", re.MULTILINE)
    found = {
        ".".join([*file.relative_to(root).with_suffix("").parts, name])
        for file in root.rglob("*.py")
        for name in named.findall(file.read_text("utf-8"))
    }
    assert {name for name in found - LIMITS if not UNSEEN.fullmatch(name)} == set()
