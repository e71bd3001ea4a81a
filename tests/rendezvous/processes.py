"""Real processes and network namespaces, all of which are gone when the test is over."""

import json
import re
import shutil
import subprocess
import sys
import threading
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

PATIENCE = 60  # seconds; only a failing test waits for so long
NODE_SCRIPT = Path(__file__).with_name("node_process.py")
PUBLIC = "198.51.100"  # reserved for documentation, and here it never leaves our namespaces
ROUTER_RULES = """
table ip home {
    chain out { type nat hook postrouting priority srcnat; oifname "wan" %s; }
    chain to_router { type filter hook input priority filter; iifname "wan" ct state new drop; }
    chain to_house { type filter hook forward priority filter; iifname "wan" ct state new drop; }
}
"""


def require(*tools):
    if missing := [tool for tool in tools if shutil.which(tool) is None]:
        pytest.skip(f"needs {' and '.join(missing)}, which .ci/run installs")


class Process:
    """A program whose lines of output can be waited for."""

    def __init__(self, command):
        pipe = subprocess.PIPE
        self.popen = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        self.lines = []
        self._news = threading.Condition()
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        for line in self.popen.stdout:
            with self._news:
                self.lines.append(line)
                self._news.notify_all()

    def wait(self, test):
        """What `test` makes of the latest line, once that is true."""
        with self._news:
            result = self._news.wait_for(lambda: self.lines and test(self.lines[-1]), PATIENCE)
        assert result, f"{self.popen.args} ended with {self.lines[-3:]}"
        return result

    def kill(self):
        self.popen.kill()
        self._reader.join()
        with self.popen:
            pass


class NodeProcess(Process):
    def until(self, key=None, **expected):
        """Wait for a state with these values, and one that is true at `key`, which is returned."""

        def test(line):
            state = json.loads(line)
            return expected.items() <= state.items() and (key is None or state[key])

        return self.wait(test)

    def spawn(self, size):
        self.popen.stdin.write(f"{size}\n")
        self.popen.stdin.flush()


class Service(Process):
    @property
    def address(self):
        return self.wait(re.compile(r"listening on (\S+)").search)[1]

    def stop(self):
        """Its totals."""
        self.popen.terminate()
        totals = self.wait(re.compile(r"stopped: (.*)").match)[1]
        assert self.popen.wait(PATIENCE) == 0
        pairs = (each.rpartition(" ") for each in totals.split(", "))
        return {name: int(count.replace(",", "")) for name, _, count in pairs}


class Processes(ExitStack):
    """A machine is the name of a namespace, or None for this one."""

    def start(self, kind, machine, *command):
        process = kind([*(["ip", "netns", "exec", machine] if machine else []), *map(str, command)])
        self.callback(process.kill)
        return process

    def service(self, machine, address):
        return self.start(
            Service, machine, sys.executable, "-m", "replicast", "rendezvous", address
        )

    def node(self, machine, kind, **options):
        return self.start(
            NodeProcess, machine, sys.executable, NODE_SCRIPT, kind, json.dumps(options)
        )


class Internet:
    """A public segment with one server on it, and homes behind routers. It has no way out."""

    def __init__(self, processes):
        require("ip", "nft")
        self._processes = processes
        self._homes = 0
        try:
            self.server = self._switch(f"{PUBLIC}.1")
            self._run(self.server, "nft -f -", ROUTER_RULES % "masquerade")  # only a trial
        except subprocess.CalledProcessError as error:
            pytest.skip(f"needs the right to make namespaces with NAT: {error.stderr.strip()}")

    def home(self, machines=1, nat="masquerade"):
        """The machines behind a new router. Every home uses the same subnet, as real ones do."""
        self._homes += 1
        router = self._switch("192.168.1.1")
        self._plug(router, "wan", f"{PUBLIC}.{10 + self._homes}", self.server)
        self._run(router, "tee /proc/sys/net/ipv4/ip_forward", "1")
        self._run(router, "nft -f -", ROUTER_RULES % nat)
        inside = [self._machine() for _ in range(machines)]
        for index, machine in enumerate(inside):
            self._plug(machine, "eth0", f"192.168.1.{10 * self._homes + index}", router)
            self._run(machine, "ip route add default via 192.168.1.1")
        return inside

    def _machine(self):
        name = f"replicast-{uuid.uuid4().hex[:8]}"
        subprocess.run(["ip", "netns", "add", name], check=True, capture_output=True, text=True)
        self._processes.callback(subprocess.run, ["ip", "netns", "delete", name], check=True)
        self._run(name, "ip link set lo up")
        return name

    def _switch(self, address):
        machine = self._machine()
        self._ip(machine, "link add lan up type bridge", f"address add {address}/24 dev lan")
        return machine

    def _plug(self, machine, interface, address, switch):
        port = machine[-8:]
        cable = f"link add {interface} type veth peer name p{port} netns {switch}"
        configure = f"address add {address}/24 broadcast + dev {interface}"
        self._ip(machine, cable, configure, f"link set {interface} up")
        self._ip(switch, f"link set p{port} master lan up")

    def _ip(self, machine, *commands):
        self._run(machine, "ip -batch -", "\n".join(commands))

    def _run(self, machine, command, text=""):
        command = ["ip", "netns", "exec", machine, *command.split()]
        subprocess.run(command, input=text, check=True, capture_output=True, text=True)
