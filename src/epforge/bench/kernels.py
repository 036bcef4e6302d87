"""Ranks the provider's own kernels by their time in ORT's profile."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from epforge.bench.profiles import Event, places_in, seconds_of

_COSTLIEST = 10


def rank_kernels(
    repeats: Sequence[list[Event]], nodes: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    """`nodes` are the model's, by their places. Each kernel counts with its fastest run."""
    runs: dict[tuple[str, str, int], list[Event]] = defaultdict(list)
    for events in repeats:
        # One node may have several kernels of a kind, such as a Transpose on either side.
        seen: dict[tuple[str, str], int] = defaultdict(int)
        for event in (each for each in events if each["cat"] == "Kernel"):
            key = event["name"], event["args"].get("kernel", "")
            runs[(*key, seen[key])].append(event)
            seen[key] += 1
    if not runs:
        message = "its kernels need ONNX Runtime 1.25, and a provider that uses the core's executor"
        return {"status": "skipped", "message": message}

    kernels = [_describe(min(events, key=seconds_of), nodes) for events in runs.values()]
    kernels.sort(key=_seconds, reverse=True)
    by_kind = defaultdict(list)
    for kernel in kernels:
        by_kind[kernel["kernel"]].append(kernel["seconds"])
    kinds = [
        {"kernel": kind, "count": len(times), "seconds": sum(times)}
        for kind, times in by_kind.items()
    ]
    return {
        "status": "passed",
        "count": len(kernels),
        "seconds": sum(map(_seconds, kernels)),
        "costliest": kernels[:_COSTLIEST],
        "kinds": sorted(kinds, key=_seconds, reverse=True),
    }


def _seconds(entry: Mapping[str, Any]) -> float:
    return float(entry["seconds"])


def _describe(event: Event, nodes: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    def own_name(text: str) -> str:
        return min((str(nodes[place]["name"]) for place in places_in(text)), default=text)

    given = event["args"]
    return {
        "node": own_name(event["name"]),
        "fused_up_to": own_name(given.get("fused_up_to", "")) or None,
        "kernel": given.get("kernel", ""),
        "candidate": given.get("candidate") or None,
        "seconds": seconds_of(event),
    }
