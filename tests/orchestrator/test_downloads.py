"""Downloads, from a mirror that the test serves, by a copy of epforge that pins a small package."""

import base64
import contextlib
import hashlib
import io
import json
import os
import shutil
import signal
import socket
import sys
import sysconfig
import tarfile
import threading
import venv
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from orchestrator.support import EPFORGE, copy_checkout, files_in

from epforge.base.errors import HostError
from epforge.base.progress import Progress
from epforge.fetch import downloads, transfer

FILE = "linux-64/headers-1.0-0.tar.bz2"
LATE_THREAD = Path(__file__).with_name("late_thread")


class Mirror(ThreadingHTTPServer):
    def __init__(self, package):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/mirror"
        self.package, self.fault, self.requests = package, None, []
        self.logins, self.proxy_logins, self.moved_to = [], [], None
        self.stalled, self.resume = threading.Event(), threading.Event()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        mirror = self.server
        mirror.requests.append(self.path)
        mirror.logins.append(self.headers["Authorization"])
        mirror.proxy_logins.append(self.headers["Proxy-Authorization"])
        if mirror.moved_to:
            self.send_response(302)
            self.send_header("Location", f"{mirror.moved_to}/{FILE}")
            self.end_headers()
            return
        if mirror.fault == "busy" and len(mirror.requests) < 3:
            self.send_error(503)
            return
        # As a proxy it is asked for a whole URL.
        if mirror.fault == "absent" or urlsplit(self.path).path != f"/mirror/{FILE}":
            self.send_error(404)
            return
        body = {"corrupt": mirror.package[:-1] + b"?", "login page": b"<html>Sign in</html>"}.get(
            mirror.fault, mirror.package
        )
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:100])
        if mirror.fault == "stall":
            mirror.stalled.set()
            mirror.resume.wait()
        if mirror.fault != "cut":
            self.wfile.write(body[100:])

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def package(headers):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:bz2") as archive:
        for header in headers.glob("*.h"):
            archive.add(header.resolve(), f"include/{header.name}")
    return buffer.getvalue()


@pytest.fixture(scope="module")
def checkout(tmp_path_factory, package):
    folder = copy_checkout(tmp_path_factory.mktemp("源码 checkout"))
    digest = hashlib.sha256(package).hexdigest()
    pin = f'[onnxruntime-headers]\nfile = "{FILE}"\nsha256 = "{digest}"\nfolder = "include"\n'
    (folder / "src/epforge/pins.toml").write_text(pin)
    return folder


@contextlib.contextmanager
def serving(package):
    with Mirror(package) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.resume.set()
        server.shutdown()


@pytest.fixture
def mirror(package, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with serving(package) as server:
        yield server


@pytest.fixture
def start(shared_workspace, checkout, tmp_path):
    """Starts a build with an empty cache."""

    def start(channel, python_path=(), **variables):
        return shared_workspace.start(
            *(*EPFORGE, "build", *shared_workspace.flags(), "--no-smoke"),
            *("--conda-channel", channel),
            PYTHONPATH=os.pathsep.join(map(str, [checkout / "src", *python_path])),
            EPFORGE_CACHE_DIR=tmp_path / "缓存 cache",
            NO_PROXY="127.0.0.1",
            **variables,
        )

    return start


@pytest.fixture
def build(start):
    def build(channel):
        with start(channel) as process:
            return process.finish()

    return build


def kept(tmp_path):
    return sorted(files_in(tmp_path))


def test_a_download_is_kept_and_mended(build, mirror, tmp_path):
    assert "Downloading headers-1.0-0" in build(mirror.url).ok().stderr
    assert "Downloading" not in build(mirror.url).ok().stderr
    assert len(mirror.requests) == 1

    [header] = tmp_path.rglob("onnxruntime_ep_c_api.h")
    header.unlink()
    build(f"{mirror.url}/").ok()
    assert header.exists()


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("absent", 3, "404"),
        ("cut", 3, "Cannot download"),
        ("corrupt", 1, "is corrupt"),
        ("login page", 1, "is corrupt"),
    ],
)
def test_a_bad_download_is_not_kept(build, mirror, tmp_path, fault, status, words):
    mirror.fault = fault
    build(mirror.url).fails(status, words, f"{mirror.url}/{FILE}", "--conda-channel")
    assert kept(tmp_path) == []


@pytest.mark.parametrize(
    ("fault", "status"), [(None, 0), ("absent", 3), ("cut", 3), ("corrupt", 1)]
)
def test_a_download_leaves_no_thread_that_could_crash(start, mirror, tmp_path, fault, status):
    mirror.fault, mark = fault, tmp_path / "late"
    with start(mirror.url, [LATE_THREAD], LATE_THREAD_MARK=mark) as process:
        done = process.finish()
    assert not mark.exists()
    assert done.status == status, done.stderr
    assert "was stopped" not in done.stderr


@pytest.mark.parametrize(
    ("version", "traceback", "status"), [("10.2.2", "", 0), ("1.0", "", 1), ("1.0", "1", 1)]
)
def test_a_thread_that_outlasts_solving_a_lock_crashes_nothing(
    workspace, checkout, tmp_path, version, traceback, status
):
    lock, name = "qemu-linux-x86_64-to-linux-aarch64", "qemu-execve-aarch64"
    file, digest = f"{name}-{version}-0.tar.bz2", "ab" * 32
    record = {"name": name, "version": version, "build": "0", "build_number": 0, "sha256": digest}
    for subdir, packages in {"linux-64": {file: record}, "noarch": {}}.items():
        (tmp_path / subdir).mkdir()
        index = {"info": {"subdir": subdir}, "packages": packages}
        (tmp_path / subdir / "repodata.json").write_text(json.dumps(index))
    path = checkout / f"src/epforge/locks/{lock}.txt"
    path.write_text("earlier\n")

    done = workspace.run(
        *(sys.executable, "-m", "tools.dev.lock", lock, "--conda-channel", tmp_path),
        PYTHONPATH=os.pathsep.join(map(str, [checkout, checkout / "src", LATE_THREAD])),
        LATE_THREAD_MARK=tmp_path / "late",
        EPFORGE_TRACEBACK=traceback,
    )
    assert (tmp_path / "late").exists()
    assert done.status == status, done.stderr
    assert path.read_text() == ("earlier\n" if status else f"{digest}  linux-64/{file}\n")


def test_a_mirror_that_is_down_and_its_password_is_not_shown(build):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{reserved.getsockname()[1]}"
        done = build(f"http://user:hunter2@{place}/t/sesame/mirror")
    done.fails(3, "Cannot download", place)
    assert "hunter2" not in done.stderr
    assert "sesame" not in done.stderr


def test_a_download_is_made_by_the_epforge_that_runs(workspace, checkout, mirror, tmp_path):
    (tmp_path / "epforge.py").write_text("raise SystemExit('This is another epforge.')")
    program = "import sys; sys.path.insert(0, sys.argv.pop(1)); import epforge.__main__"
    workspace.run(
        *(sys.executable, "-c", program, checkout / "src", "build", *workspace.flags()),
        *("--no-smoke", "--conda-channel", mirror.url),
        PYTHONPATH=tmp_path,
        NO_PROXY="127.0.0.1",
    ).ok()
    assert len(mirror.requests) == 1


def test_a_backport_beside_an_installed_epforge_shadows_nothing(
    workspace, checkout, mirror, tmp_path
):
    venv.create(tmp_path, symlinks=True)
    [packages] = tmp_path.glob("lib/*/site-packages")
    shutil.copytree(checkout / "src/epforge", packages / "epforge")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")
    (packages / "asyncio.py").write_text("raise SystemExit('This is an old backport.')")
    program = (
        "import sys; from epforge.base import progress;"
        "from epforge.fetch import downloads, ort_headers;"
        "downloads.fetch(downloads.read_pin(ort_headers.PIN), sys.argv[1], progress.Progress())"
    )
    workspace.run(tmp_path / "bin/python", "-c", program, mirror.url, NO_PROXY="127.0.0.1").ok()
    assert len(mirror.requests) == 1


def test_a_folder_can_be_the_mirror(build, package, shared_workspace):
    path = shared_workspace.folder / "镜像 mirror" / FILE
    path.parent.mkdir(parents=True)
    build("镜像 mirror").fails(3, "No such file")
    path.write_bytes(package)
    build("镜像 mirror").ok()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill"])
def test_the_run_after_an_interrupted_download_succeeds(start, build, mirror, number):
    mirror.fault = "stall"
    with start(mirror.url) as process:
        process.wait_until(mirror.stalled.is_set)
        process.signal_group(number)
        done = process.finish()
    assert done.status == (130 if number == signal.SIGINT else -number)
    assert "Traceback" not in done.stderr
    mirror.fault = None
    build(mirror.url).ok()


def children_of(parent):
    children = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{parent}\n".encode() in status.read_bytes():
                children.append(int(status.parent.name))
    return children


def test_a_download_starts_no_process_that_could_outlive_it_or_list_a_password(start, mirror):
    mirror.fault = "stall"
    with start(mirror.url.replace("://", "://user:hunter2@")) as process:
        process.wait_until(mirror.stalled.is_set)
        assert children_of(process.popen.pid) == []
        process.popen.terminate()
        assert process.finish().status == 128 + signal.SIGTERM


def download(package, channel, folder):
    pin = downloads.Package(FILE, hashlib.sha256(package).hexdigest())
    downloads.download(pin, channel, folder / "archive")


@pytest.mark.parametrize("place", ["url", ".netrc", "named"])
def test_a_login_goes_to_the_mirror_and_not_where_it_redirects(
    mirror, package, tmp_path, monkeypatch, place
):
    monkeypatch.setenv("HOME", str(tmp_path))
    channel = mirror.url
    if place == "url":
        channel = channel.replace("://", "://user:hunter%402@")
    else:
        (tmp_path / place).write_text("machine 127.0.0.1 login user password hunter@2\n")
        (tmp_path / place).chmod(0o644)
        monkeypatch.setenv("NETRC", str(tmp_path / place) if place == "named" else "")
    with serving(package) as storage:
        mirror.moved_to = storage.url
        download(package, channel, tmp_path)
    assert mirror.logins == [f"Basic {base64.b64encode(b'user:hunter@2').decode()}"]
    assert storage.logins == [None]


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
def test_a_proxy_is_used_unless_the_mirror_is_exempt(
    mirror, package, tmp_path, monkeypatch, variable
):
    with serving(package) as proxy:
        monkeypatch.setenv(variable, proxy.url.removesuffix("/mirror"))
        download(package, mirror.url, tmp_path)
        assert (proxy.requests, mirror.requests) == ([f"{mirror.url}/{FILE}"], [])
        for exempt in ("127.0.0.1", "localhost, 127.0.0.0/8"):
            monkeypatch.setenv("NO_PROXY", exempt)
            download(package, mirror.url, tmp_path)
        assert (len(proxy.requests), len(mirror.requests)) == (1, 2)


@pytest.mark.parametrize(("login", "sent"), [("user:secret", b"user:secret"), ("token", b"token:")])
def test_the_login_of_a_proxy_goes_to_it_alone(mirror, package, tmp_path, monkeypatch, login, sent):
    with serving(package) as proxy:
        monkeypatch.setenv("http_proxy", f"http://{login}@127.0.0.1:{proxy.server_port}")
        download(package, mirror.url, tmp_path)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        download(package, mirror.url, tmp_path)
    assert proxy.proxy_logins == [f"Basic {base64.b64encode(sent).decode()}"]
    assert mirror.proxy_logins == [None]


def test_a_busy_mirror_is_asked_again(mirror, package, tmp_path):
    mirror.fault = "busy"
    download(package, mirror.url, tmp_path)
    assert len(mirror.requests) == 3


def test_two_builds_share_one_download(start, mirror):
    mirror.fault = "stall"
    with start(mirror.url) as first:
        first.wait_until(mirror.stalled.is_set)
        with start(mirror.url) as second:
            second.wait_for("Waiting for another download")
            mirror.resume.set()
            first.finish().ok()
            second.finish().ok()
    assert len(mirror.requests) == 1


def test_a_silent_mirror_is_given_up(mirror, tmp_path, monkeypatch):
    mirror.fault = "stall"
    monkeypatch.setenv("EPFORGE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(transfer, "STALL_SECONDS", 0.2)
    with pytest.raises(HostError, match="nothing arrived"):
        downloads.fetch(downloads.Pin(FILE, "0" * 64, "include"), mirror.url, Progress())
    assert kept(tmp_path) == []
