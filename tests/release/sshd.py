"""A real sshd on loopback, with a user of its own, behind a relay that can cut the connection.

Its user, its /dev and its small disk exist only in its mount namespace, so nothing outlives it.
"""

import os
import pwd
import select
import shlex
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from orchestrator.support import script
from remote.support import wait_until_empty

SSHD = "/usr/sbin/sshd"
USER = "zhang3"
#: An alias in the tests' own config file.
ALIAS = "昇腾-atlas"
TOOLS = ("gzip", "mkdir", "mv", "rm", "tar", "uname")


def can_serve():
    if not os.access(SSHD, os.X_OK) or os.getuid() != 0:
        return False
    return subprocess.run(["unshare", "--mount", "true"], check=False).returncode == 0


class Relay:
    """Passes connections on to `port`, and counts their bytes."""

    def __init__(self, port):
        self._port, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._open = []
        self.reset()
        threading.Thread(target=self._accept, daemon=True).start()

    def reset(self, up=None, down=None):
        """It cuts once so many bytes have gone to the server, or have come from it."""
        self.counts, self._limits = {"up": 0, "down": 0}, {"up": up, "down": down}
        self.is_silent = False

    def cut(self):
        while self._open:
            with suppress(OSError, IndexError):
                self._open.pop().shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._pass_on, args=[client], daemon=True).start()

    def _pass_on(self, client):
        with (
            suppress(OSError),
            client,
            socket.create_connection(("127.0.0.1", self._port)) as server,
        ):
            self._open += [client, server]
            routes = {client: (server, "up"), server: (client, "down")}
            while True:
                for source in select.select(list(routes), [], [])[0]:
                    target, way = routes[source]
                    content = source.recv(2**16)
                    if self.is_silent:  # As when a cable is pulled, the other end learns nothing.
                        if not content:
                            del routes[source]
                    elif not content:
                        return
                    else:
                        self.counts[way] += len(content)
                        if self._limits[way] is not None and self.counts[way] > self._limits[way]:
                            return
                        target.sendall(content)
                if not routes:
                    return


class Server:
    def __init__(self, folder, stack):
        self.folder, self.home = folder, folder / "张 三's home"
        # Another run of these tests has another user, or it would count this one's processes.
        taken = {each.pw_uid for each in pwd.getpwall()}
        self.uid = next(n for n in count(40000 + os.getpid() % 20000) if n not in taken)
        self.known_hosts, self.log = folder / "known_hosts", folder / "sshd.log"
        self._lay_out()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.relay = Relay(port)
        stack.callback(self.relay.close)
        self._configure(port)
        start = f"""set -e
            mount --bind {folder}/passwd /etc/passwd
            mount -t tmpfs tmpfs /run && mkdir /run/sshd
            mount -t tmpfs -o size=700m,uid={self.uid} tmpfs {folder}/disk
            for name in null random urandom zero; do
                touch {folder}/dev/$name && mount --bind /dev/$name {folder}/dev/$name
            done
            mount --rbind {folder}/dev /dev
            exec {SSHD} -D -f {folder}/sshd_config -E {self.log}"""
        self.process = stack.enter_context(
            subprocess.Popen(["unshare", "--mount", "sh", "-c", start])
        )
        stack.callback(self.process.terminate)
        wait_until_empty(
            lambda: self.process.poll() is None and "listening" not in self.log.read_text()
        )
        assert self.process.poll() is None, self.log.read_text()

    def _lay_out(self):
        self.folder.chmod(0o755)
        for name in ("tools", "client", "dev", "disk"):
            (self.folder / name).mkdir()
        for name in TOOLS:
            (self.folder / "tools" / name).symlink_to(shutil.which(name))
        self.home.mkdir()
        os.chown(self.home, self.uid, self.uid)
        (self.home / ".bashrc").write_text("echo Welcome; export PYTHONPATH=/usr/lib/python3\n")
        entry = f"{USER}:*:{self.uid}:{self.uid}::{self.home}:/bin/bash\n"
        (self.folder / "passwd").write_text(Path("/etc/passwd").read_text() + entry)
        self.log.touch()
        for name in ("host_key", "user_key"):
            keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / name]
            subprocess.run(keygen, check=True)

    def _configure(self, port):
        folder = self.folder
        gate = f"TINY_GATE_CLOSED={folder}/closed TINY_GATE_REACHED={folder}/gate/reached"
        (folder / "gate").mkdir()
        os.chown(folder / "gate", self.uid, self.uid)
        (folder / "sshd_config").write_text(f"""
            ListenAddress 127.0.0.1:{port}
            HostKey {folder}/host_key
            AuthorizedKeysFile {folder}/user_key.pub
            AllowUsers {USER}
            PasswordAuthentication no
            KbdInteractiveAuthentication no
            PermitOpen 127.0.0.1:{port}
            PidFile none
            StrictModes no
            SetEnv PATH={folder}/tools {gate}
        """)
        self.known_hosts.write_text(f"rack {(folder / 'host_key.pub').read_text()}")
        (folder / "ssh_config").write_text(f"""
            Host behind
                Port {port}
                ProxyJump gateway
            Host *
                HostName 127.0.0.1
                Port {self.relay.port}
                User {USER}
                HostKeyAlias rack
                IdentityFile {folder}/user_key
                IdentitiesOnly yes
                IdentityAgent none
                BatchMode yes
                UpdateHostKeys no
                UserKnownHostsFile {self.known_hosts}
                GlobalKnownHostsFile /dev/null
        """)
        # ssh would otherwise read the config in the real home, whatever HOME says.
        ssh = shlex.quote(shutil.which("ssh"))
        script(folder / "client/ssh", f'exec {ssh} -F {folder}/ssh_config "$@"')

    def admit(self, user):
        user.environment["PATH"] = f"{self.folder / 'client'}:{user.environment['PATH']}"
        return user

    @property
    def cache(self):
        return self.home / ".cache/epforge/remote"

    def processes(self):
        """The command lines of all that its user runs."""
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                status = (folder / "status").read_text()
                if f"Uid:\t{self.uid}\t" in status and "(zombie)" not in status:
                    found.append((folder / "cmdline").read_bytes())
        return found

    @contextmanager
    def disk_with(self, megabytes):
        """Leaves only so much room in the folder `disk`."""
        disk = Path(f"/proc/{self.process.pid}/root{self.folder}/disk")
        room = os.statvfs(disk)
        with (disk / "filler").open("wb") as file:
            size = room.f_bavail * room.f_frsize - int(megabytes * 2**20)
            os.posix_fallocate(file.fileno(), 0, size)
        try:
            yield disk
        finally:
            (disk / "filler").unlink()

    @contextmanager
    def gate_closed(self):
        """Holds the tiny provider inside a run. Yields what tells whether it has got there."""
        (reached := self.folder / "gate/reached").unlink(missing_ok=True)
        (self.folder / "closed").touch()
        try:
            yield reached.exists
        finally:
            (self.folder / "closed").unlink()


@contextmanager
def serving():
    # pytest's own folders are closed to other users, which also hides the client's files.
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="epforge-sshd-"))
        yield Server(Path(folder), stack)
