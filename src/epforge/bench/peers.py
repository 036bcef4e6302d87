"""The provider against another runtime, which the provider's own sdk.py knows how to open."""

from typing import Any

from epforge.base.child import Child, announce
from epforge.base.errors import EpforgeError, HostError
from epforge.bench.contest import Contest, Run, Terms
from epforge.build.providers import Provider, load_sdk
from epforge.runtime.built import BuiltProvider
from epforge.smoke.plugin import load_plugin


def compare_with_peer(
    built: BuiltProvider, provider: Provider, name: str, terms: Terms
) -> dict[str, Any]:
    child = Child(built.environment, terms.timeout + terms.seconds)
    task = built, provider, name, terms.contest, terms.precision
    try:
        return {"status": "passed", "latency": child.call(_race, *task).result()}
    except HostError as error:
        return {"status": "skipped", "message": error.message}
    except EpforgeError as error:
        return {"status": "failed", "message": error.message}


def _race(
    built: BuiltProvider, provider: Provider, name: str, contest: Contest, precision: str
) -> dict[str, Any]:
    announce(f"opening {name}")
    # It goes first, because a runtime may insist on loading its own copy of a vendor's library.
    peer = load_sdk(provider).find_certification().peers[name](contest.model)  # type: ignore[attr-defined]
    plugin = load_plugin(built.library, built.provider_name)
    session = plugin.open(contest.model, allow_cpu=True, timed_threads=1)
    sides: dict[str, Run] = {"provider": session.run, "peer": peer}

    announce(f"timing {name}")
    for side, run in sides.items():
        contest.check(side, run, plugin.precision if precision == "fp32" else precision)
    return contest.time(sides)
