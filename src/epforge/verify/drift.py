"""Measures how far a model's outputs move on ORT's CPU provider under rounding-sized changes."""

import math
from collections.abc import Iterable
from functools import cached_property

from epforge.models.user.offered import Offered
from epforge.models.user.subject import Subject
from epforge.smoke.plugin import Session, open_on_cpu
from epforge.verify.compare import Tolerance
from epforge.verify.noise import Noise, is_inexact_on_cpu
from epforge.verify.parts import Parts, Shaken, Values, run_named

#: A right provider is one more probe, so it may be off by this many times the worst of a few.
MARGIN = 4
_PROBES = 3
#: Only another shape, another label and another place for a NaN are beyond it.
_ANY_NUMBER = Tolerance(1e30, None)


class Probes:
    """Other results that are as right as the CPU provider's own. ORT may raise in any method."""

    def __init__(self, subject: Subject, offered: Offered) -> None:
        self._subject, self._offered, self._parts = subject, offered, Parts(offered)
        self.is_random = self._parts.is_random
        self._is_inexact = any(is_inexact_on_cpu(n.proto) for n in offered.nodes if n.partition)
        self._has_fallback = any(node.partition is None for node in offered.nodes)
        self._sessions: dict[frozenset[str], Shaken] = {}

    def _session(self, feeds: Values) -> Shaken:
        """An input with a default is an input only where it is fed."""
        if (fed := frozenset(feeds)) not in self._sessions:
            main, parts = self._offered.scopes[0], self._parts
            inputs = [value for value in main.graph.input if value.name in fed]
            names = [value.name for value in main.graph.output]
            nodes = main.graph.node
            self._sessions[fed] = parts.open_shaken(main, nodes, inputs, names, parts.offloaded)
        return self._sessions[fed]

    def reference(self, feeds: Values, plain: Values) -> Values:
        """`plain`, unless the CPU provider takes a shortcut in a node that the provider runs."""
        return self._session(feeds).exact(feeds) if self._is_inexact else plain

    def shaken(self, feeds: Values, noise: Noise) -> list[Values | None]:
        session = self._session(feeds)
        probes = [session.probe(feeds, noise) for _ in range(_PROBES)]
        if not any(probes):
            session.exact(feeds)  # If this raises too, the noise is not the reason.
        return probes

    def optimised(self, feeds: Values) -> list[Values | None]:
        """ORT fuses the nodes that the provider leaves to it, and that rounds otherwise too."""
        is_needed = self._has_fallback and self._subject.optimize
        return [run_named(self._optimised_session, feeds)] if is_needed else []

    @cached_property
    def _optimised_session(self) -> Session:
        return open_on_cpu(self._subject.path, optimize=True)


def drift_of(probes: Iterable[Values | None], reference: Values) -> dict[str, float]:
    """For each output, as a share of its largest magnitude. It is infinite for another shape."""
    drift = dict.fromkeys(reference, 0.0)
    for probe in probes:
        for name, expected in reference.items():
            difference = probe and _ANY_NUMBER.compare(probe[name], expected)
            moved = difference.error if difference and not difference.problem else math.inf
            drift[name] = max(drift[name], moved)
    return drift
