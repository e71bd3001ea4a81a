"""Nothing public goes or changes without a changelog entry, or becomes public by accident."""

import pytest
from compatibility.surface import compare, complaint, recorded, surface, unannounced


def test_the_surface_is_as_recorded():
    broken, added = compare(recorded(), surface())
    if broken:
        pytest.fail(complaint(broken), pytrace=False)
    if added:
        advice = "If they are to be public, run `make surface`, and commit the result."
        pytest.fail("\n".join(["Nothing is broken. These are NEW:", *added, advice]), pytrace=False)


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ("f(a)", "f(a, b=1)"),
        ("f(a, *, c=2)", "f(a, *, b='x, y', c=2)"),
        ("f(a) async", "f(a, **rest) async"),
        ("A.b", "A.b ="),
        ("$ run --to: a value, required", "$ run --to: a value"),
        ("$ run", "$ run --fast: a switch"),
        ("$ run", "$ run far <1>: a value, required"),
    ],
)
def test_an_addition_is_no_break(was, now):
    assert compare(["$ run", was], ["$ run", now]) == ([], [now])


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ("f(a)", "g(a)"),
        ("f(a)", "f(b)"),
        ("f(a)", "f(a, b)"),
        ("f(a)", "f(a, *, b)"),
        ("f(a)", "f(a, /)"),
        ("f(a)", "f(a) async"),
        ("f(a=1)", "f(a=2)"),
        ("f(a=1)", "f(*, a=1)"),
        ("f(a=1)", "f(b=0, a=1)"),
        ("f(*rest)", "f()"),
        ("A.b =", "A.b"),
        ("A.b", "A.b()"),
        ("E.X is 'x'", "E.X is 'y'"),
        ("$ run", "$ run --to: a value, required"),
    ],
)
def test_a_break_is_told_from_an_addition(was, now):
    broken, _ = compare(["$ run", was], ["$ run", now])
    assert len(broken) == 1 and broken[0].startswith(was)


def test_a_break_is_recorded_only_if_the_unreleased_changes_name_it():
    changelog = "# Changes\n\n## Unreleased\n\n`Server(grace=)`, `--to`, hold\n\n## 0.1\n\n`kick`\n"
    named = ["replicast.Server(grace=0.0)", "$ run --to: a value"]
    unnamed = ["replicast.Player.hold()", "replicast.Player.kick(reason='')", "Server.code"]
    assert unannounced(named + unnamed, changelog) == unnamed
