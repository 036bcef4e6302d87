"""Saves one URL to a file. The usual variables name proxies and certificates."""

import base64
import http.client
import netrc
import os
import shutil
import time
from contextlib import suppress
from ipaddress import ip_address, ip_network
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
    opener = request.build_opener(_Proxies(proxies), request.HTTPBasicAuthHandler(logins))
    opener.addheaders = [("User-Agent", f"epforge/{__version__}")]
    with (
        opener.open(parts._replace(netloc=host).geturl(), timeout=STALL_SECONDS) as response,
        file.open("wb") as target,
    ):
        shutil.copyfileobj(response, target)
        if missing := getattr(response, "length", 0):
            raise ConnectionError(f"the connection ended {missing:,} bytes too soon")


class _Proxies(request.ProxyHandler):
    """Adds what curl has: networks in `no_proxy`, and a proxy's login that is only a token."""

    def proxy_open(self, req: request.Request, proxy: str, type: str) -> object:
        for network in request.getproxies().get("no", "").split(","):
            with suppress(ValueError):
                address = ip_address(urlsplit(req.full_url).hostname or "")
                if address in ip_network(network.strip(), strict=False):
                    return None
        parts = urlsplit(proxy)
        if parts.username and not parts.password and not request.proxy_bypass(req.host):
            token = base64.b64encode(f"{unquote(parts.username)}:".encode()).decode()
            req.add_unredirected_header("Proxy-Authorization", f"Basic {token}")
        return super().proxy_open(req, proxy, type)


def _login(url: str) -> tuple[str, str] | None:
    """The one in the URL, or else the one in ~/.netrc."""
    parts = urlsplit(url)
    if parts.username:
        return unquote(parts.username), unquote(parts.password or "")
    with suppress(OSError, netrc.NetrcParseError):
        # Unless it is named, a file that others may read counts as malformed.
        file = netrc.netrc(os.environ.get("NETRC") or Path.home() / ".netrc")
        if parts.hostname and (entry := file.authenticators(parts.hostname)):
            return entry[0], entry[2]
    return None


def _may_pass(cause: object) -> bool:
    if isinstance(cause, HTTPError):
        return cause.code >= 500 or cause.code == http.HTTPStatus.TOO_MANY_REQUESTS
    return isinstance(cause, ConnectionError | http.client.IncompleteRead)


def _describe(cause: object) -> str:
    if isinstance(cause, TimeoutError):
        return f"nothing arrived for {STALL_SECONDS:g} s"
    if isinstance(cause, HTTPError) and cause.code == http.HTTPStatus.UNAUTHORIZED:
        return f"{cause}. Give a valid login in the URL, or in a well-formed ~/.netrc"
    return str(getattr(cause, "strerror", None) or cause)
