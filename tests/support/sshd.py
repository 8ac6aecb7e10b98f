"""A real sshd on a free port of the loopback, and an `ssh` whose configuration trusts it."""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path

import psutil

from support.needs import require


class SshServer:
    def __init__(self, folder):
        self._program = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
        require(self._program and shutil.which("ssh"), "OpenSSH's server and client are needed")
        self.folder, self.log = folder, folder / "sshd.log"
        (folder / "bin").mkdir(parents=True)
        for key in ("host", "user"):
            subprocess.run(
                ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True
            )
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.address = f"ssh://127.0.0.1:{self.port}"
        self.known_hosts = folder / "known_hosts"
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {(folder / 'host.pub').read_text()}")
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nPasswordAuthentication no\n"
        )
        (folder / "config").write_text(
            f"IdentityFile {folder}/user\nUserKnownHostsFile {self.known_hosts}\n"
            "IdentityAgent none\n"
        )
        # ssh finds the user's configuration by the passwd file, which a test can't change.
        client = shlex.join([shutil.which("ssh"), "-F", str(folder / "config")])
        (folder / "bin/ssh").write_text(f'#!/bin/sh\nexec {client} "$@"\n')
        (folder / "bin/ssh").chmod(0o755)
        self.env = {"PATH": f"{folder}/bin:{os.environ['PATH']}"}
        self.start()

    def start(self):
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        command = [self._program, "-D", "-f", self.folder / "sshd_config", "-E", self.log]
        self._process = subprocess.Popen(command)
        while True:
            assert self._process.poll() is None, self.log.read_text()
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.02)

    @property
    def logins(self):
        return self.log.read_text().count("Accepted publickey")

    def stop(self):
        """With all its sessions, as when a board loses its power."""
        if self._process.poll() is None:
            server = psutil.Process(self._process.pid)
            for process in [server, *server.children(recursive=True)]:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            self._process.wait()
