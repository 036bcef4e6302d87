"""Saves one URL to a file. The usual variables name proxies and certificates."""

import http.client
import netrc
import shutil
import time
from contextlib import suppress
from pathlib import Path
from urllib import request  # noqa: TID251
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit

from epforge import __version__

#: A slow line may take its time, but one that has been silent for so long is given up.
STALL_SECONDS = 60.0

_PAUSES_BEFORE_RETRIES = (0.5, 2)


def transfer(url: str, file: Path) -> None:
    """Raises `ConnectionError`, with the reason in one line."""
    for pause in (*_PAUSES_BEFORE_RETRIES, None):
        try:
            _receive(url, file)
            return
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error) if type(error) is URLError else error
            if pause is None or not _may_pass(cause):
                raise ConnectionError(_describe(cause)) from None
            time.sleep(pause)


def _receive(url: str, file: Path) -> None:
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    # They go to this server alone, and not to one that it redirects to.
    logins = request.HTTPPasswordMgrWithPriorAuth()
    if login := _login(url):
        logins.add_password(None, f"{parts.scheme}://{host}", *login, is_authenticated=True)
    proxies = request.getproxies()
    if "all" in proxies:
        proxies = dict.fromkeys(("http", "https"), proxies["all"]) | proxies
    opener = request.build_opener(
        request.ProxyHandler(proxies), request.HTTPBasicAuthHandler(logins)
    )
    opener.addheaders = [("User-Agent", f"epforge/{__version__}")]
    with (
        opener.open(parts._replace(netloc=host).geturl(), timeout=STALL_SECONDS) as response,
        file.open("wb") as target,
    ):
        shutil.copyfileobj(response, target)
        if missing := getattr(response, "length", 0):
            raise ConnectionError(f"the connection ended {missing:,} bytes too soon")


def _login(url: str) -> tuple[str, str] | None:
    """The one in the URL, or else the one in ~/.netrc."""
    parts = urlsplit(url)
    if parts.username:
        return unquote(parts.username), unquote(parts.password or "")
    with suppress(OSError, netrc.NetrcParseError):
        if parts.hostname and (entry := netrc.netrc().authenticators(parts.hostname)):
            return entry[0], entry[2]
    return None


def _may_pass(cause: object) -> bool:
    if isinstance(cause, HTTPError):
        return cause.code >= 500 or cause.code == http.HTTPStatus.TOO_MANY_REQUESTS
    return isinstance(cause, ConnectionError | http.client.IncompleteRead)


def _describe(cause: object) -> str:
    if isinstance(cause, TimeoutError):
        return f"nothing arrived for {STALL_SECONDS:g} s"
    return str(getattr(cause, "strerror", None) or cause)
