from itertools import groupby

import pytest

from replicast.system import ConditionedNetwork, Conditions, format_address
from replicast.testing.simulator import RECEIVE_BUFFER, NetworkSimulator


class Listener:
    def __init__(self, net, host):
        self.net = net
        self.socket = net.listen((host, 1))
        self.address = format_address(self.socket.address)
        self.heard = []
        net.attach(self)

    def update(self):
        self.heard += [(self.net.now, data, source) for data, source in self.socket.receive()]

    def tell(self, other, count=1):
        for number in range(count):
            self.socket.send(number.to_bytes(72, "big"), other.socket.address)

    def numbers(self):
        return [int.from_bytes(data, "big") for _, data, _ in self.heard]


def listeners(net):
    return Listener(net, "a"), Listener(net, "b")


def test_time_is_exact_and_a_timeout_names_the_seed():
    net = NetworkSimulator(seed=7)
    net.run(0.123)
    assert net.now == 0.123
    with pytest.raises(TimeoutError, match="seed 7"):
        net.run_until(lambda: False, timeout=1)


def test_latency_and_jitter_bound_the_delay():
    net = NetworkSimulator(latency=0.05, jitter=0.02, step=0.001)
    a, b = listeners(net)
    a.tell(b, 1000)
    net.run(0.1)
    assert (b.heard[0][0], b.heard[-1][0]) == pytest.approx((0.03, 0.07), abs=0.0015)


@pytest.mark.parametrize(("burst", "run"), [(1, 1.25), (5, 5)])
def test_loss_has_the_asked_share_and_burst_length(burst, run):
    net = NetworkSimulator(loss=0.2, burst=burst)
    a, b = listeners(net)
    a.tell(b, 4000)
    net.run(0.1)
    got = set(b.numbers())
    runs = [len(list(group)) for kept, group in groupby(range(4000), got.__contains__) if not kept]
    assert sum(runs) / 4000 == pytest.approx(0.2, abs=0.04)
    assert sum(runs) / len(runs) == pytest.approx(run, rel=0.2)


def test_datagrams_can_be_duplicated_and_reordered():
    net = NetworkSimulator(duplicate=0.1, reorder=0.1)
    a, b = listeners(net)
    a.tell(b, 1000)
    net.run(0.1)
    assert 1050 < len(b.heard) < 1150 and b.numbers() != sorted(b.numbers())


def test_a_bottleneck_spreads_a_burst_and_drops_what_its_queue_cannot_hold():
    net = NetworkSimulator(bandwidth=100_000)
    a, b = listeners(net)
    a.tell(b, 1000)
    net.run(1)
    assert len(b.heard) == pytest.approx(250, abs=2)
    assert b.heard[-1][0] == pytest.approx(0.25, abs=0.01)


def test_a_partition_lasts_until_it_is_healed():
    net = NetworkSimulator()
    a, b = listeners(net)
    net.partition(a, [b])
    a.tell(b)
    b.tell(a)
    net.heal()
    a.tell(b)
    net.run(0.1)
    assert (len(a.heard), len(b.heard)) == (0, 1)


def test_a_paused_node_finds_a_bounded_pile_waiting():
    net = NetworkSimulator()
    a, b = listeners(net)
    net.pause(b)
    a.tell(b, RECEIVE_BUFFER + 10)
    net.run(0.1)
    assert not b.heard
    net.resume(b)
    net.run(0.1)
    assert len(b.heard) == RECEIVE_BUFFER


def test_a_pause_can_end_by_itself():
    net = NetworkSimulator()
    a, b = listeners(net)
    net.pause(b, 1)
    a.tell(b)
    net.run(0.9)
    assert net.is_paused(b) and not net.reaches(a, b) and not b.heard
    net.run(0.2)
    assert not net.is_paused(b) and net.reaches(a, b) and b.heard


def test_a_partition_can_be_one_way():
    net = NetworkSimulator()
    a, b = listeners(net)
    net.partition(a, b, one_way=True)
    a.tell(b)
    b.tell(a)
    net.run(0.1)
    assert (len(a.heard), len(b.heard)) == (1, 0)
    assert net.reaches(b, a) and not net.reaches(a, b)


def test_all_of_a_nodes_routes_share_its_line():
    net = NetworkSimulator()
    (a, b), c = listeners(net), Listener(net, "c")
    net.set_line(a, up=Conditions(bandwidth=1000), down=Conditions(mtu=99))
    a.tell(b, 10)  # a second's worth
    a.tell(c)
    b.tell(a)
    b.tell(c)
    net.run(2)
    assert [round(time, 1) for time, _, _ in c.heard] == [0, 1.1] and not a.heard
    net.set_line(a)
    b.tell(a)
    net.run(0.1)
    assert a.heard


def test_a_crash_silences_a_node_and_frees_its_address():
    net = NetworkSimulator()
    a, b = listeners(net)
    with pytest.raises(OSError, match="b:1: the port is already in use"):
        Listener(net, "b")
    net.crash(b)
    reborn = Listener(net, "b")
    b.tell(a)
    b.socket.close()
    a.tell(reborn)
    net.run(0.1)
    assert net.nodes == [a, reborn] and not a.heard and reborn.heard


def test_a_rebound_node_is_reached_only_at_its_new_address():
    net = NetworkSimulator()
    a, b = listeners(net)
    net.rebind(a)
    a.tell(b)
    b.tell(a)
    net.run(0.1)
    b.socket.send(b"new", b.heard[0][2])
    net.run(0.1)
    assert [data for _, data, _ in a.heard] == [b"new"]


@pytest.mark.parametrize(
    ("name", "value"),
    [("loss", 10), ("latency", -1), ("jitter", float("nan")), ("burst", 0), ("bandwidth", 0)],
)
def test_an_impossible_condition_is_refused_by_name(name, value):
    for make in (NetworkSimulator, Conditions):
        with pytest.raises(ValueError, match=name):
            make(**{name: value})
        with pytest.raises(ValueError, match=name):
            setattr(make(), name, value)
        with pytest.raises(TypeError, match=name):
            make(**{name: "50ms"})


def test_a_mistyped_condition_or_predicate_raises():
    with pytest.raises(AttributeError, match="did you mean 'bandwidth'"):
        NetworkSimulator().bandwith = 1000
    with pytest.raises(TypeError, match="lambda"):
        NetworkSimulator().run_until(False)


def test_conditions_laid_over_a_network_act_in_both_directions_and_a_close_flushes():
    net = NetworkSimulator()
    a, b = Listener(ConditionedNetwork(net, Conditions(latency=0.1)), "a"), Listener(net, "b")
    a.tell(b)
    b.tell(a)
    net.run(0.2)
    assert (a.heard[0][0], b.heard[0][0]) == pytest.approx((0.1, 0.1), abs=0.02)
    a.tell(b)
    a.socket.close()
    net.run(0.01)
    assert len(b.heard) == 2
