"""The provider against another runtime, which the provider's own sdk.py knows how to open."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from epforge.base.arrays import Feeds
from epforge.base.child import Child, announce
from epforge.base.errors import CheckError, EpforgeError, HostError
from epforge.bench.child import take_turns
from epforge.bench.inference import Method, Workload
from epforge.build.providers import Provider, load_sdk
from epforge.runtime.built import BuiltProvider
from epforge.smoke.plugin import load_plugin, open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, network_error


def compare_with_peer(
    built: BuiltProvider, provider: Provider, name: str, workload: Workload, method: Method
) -> dict[str, Any]:
    child = Child(built.environment, method.timeout + method.seconds)
    task = built, provider, name, workload.model, workload.feeds(0), method.seconds
    try:
        return {"status": "passed", "latency": child.call(_race, *task).result()}
    except HostError as error:
        return {"status": "skipped", "message": error.message}
    except EpforgeError as error:
        return {"status": "failed", "message": error.message}


def _race(
    built: BuiltProvider, provider: Provider, name: str, model: Path, feeds: Feeds, seconds: float
) -> dict[str, Any]:
    announce(f"opening {name}")
    # It goes first, because a runtime may insist on loading its own copy of a vendor's library.
    peer = load_sdk(provider).find_certification().peers[name](model)  # type: ignore[attr-defined]
    plugin = load_plugin(built.library, built.provider_name)
    session = plugin.open(model, allow_cpu=True, timed_threads=1)
    runs: dict[str, Callable[[], Any]] = {
        "provider": lambda: session.run(feeds),
        "peer": lambda: peer(feeds),
    }

    announce(f"timing {name}")
    expected = open_on_cpu(model).run(feeds)
    for side, run in runs.items():
        error = network_error(list(map(np.asarray, run())), expected)
        if not error <= NETWORK_TOLERANCE[plugin.precision]:
            raise CheckError(f"the {side}'s result is off the CPU's by {error:.2g}")
    return dict(zip(runs, map(asdict, take_turns(list(runs.values()), seconds)), strict=True))
