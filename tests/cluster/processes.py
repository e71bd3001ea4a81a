"""Real processes on loopback: NATS servers, gateways and workers."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

CHOSEN = os.environ.get("NATS_SERVER")  # the path of another release to test with
SEARCHED = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
SERVER = CHOSEN or shutil.which("nats-server", path=SEARCHED)
PATIENCE = 120  # seconds, for a loaded machine


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Program:
    """A process that can be killed and started again."""

    def __init__(self, log, *command, **environment):
        self.log, self.command, self.environment = log, list(map(str, command)), environment
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            env = os.environ | self.environment
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, env=env)

    def stop(self, how=None):
        self.process.kill() if how is None else self.process.send_signal(how)
        return self.process.wait(PATIENCE)


class Site(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.port, self.programs = folder, free_port(), []
        self.url = f"nats://127.0.0.1:{self.port}"

    def program(self, *command, **environment):
        log = self.folder / f"{len(self.programs)}.log"
        self.programs.append(program := Program(log, *command, **environment))
        self.callback(program.stop)
        return program

    def nats(self, settings="", jetstream=True, port=None):
        port = port or self.port
        store = f'jetstream {{ store_dir: "{self.folder.as_posix()}/{port}" }}' * jetstream
        (config := self.folder / f"{port}.conf").write_text(f"{store}\n{settings}\n")
        server = self.program(SERVER, "-a", "127.0.0.1", "-p", port, "-c", config)
        wait(lambda: "Server is ready" in server.log.read_text())
        return server

    def replicast(self, *arguments, **environment):
        return self.program(sys.executable, "-m", "replicast", *arguments, **environment)


def wait(done, *nodes):
    deadline = time.monotonic() + PATIENCE
    while not done():
        assert time.monotonic() < deadline, "it did not happen"
        for node in nodes:
            node.update()
        time.sleep(0.02)
