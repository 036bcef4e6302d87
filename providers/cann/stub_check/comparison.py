"""Sorting the stubs' claims into those that a toolkit confirms, contradicts or lacks."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from . import CannotCheckError
from .claims import Claim, claims_of, with_writable_outputs
from .compiler import Headers, include_lines
from .declarations import Statement, split_statements

# Where an error is, or the line from which a macro or template led to it.
_CLAIM_IN_ERROR = re.compile(r"^stub_claim:(\d+):", re.MULTILINE)


@dataclass(frozen=True)
class Difference:
    claim: Claim
    toolkit_says: Statement


@dataclass(frozen=True)
class Comparison:
    agreed: list[Claim]
    differences: list[Difference]
    absent: list[Claim]
    #: In the toolkit, but not through the header that the stubs have it in.
    moved: list[Claim]


def compare(stubs: Headers, toolkit: Headers) -> Comparison:
    root = stubs.folders[0]
    headers = sorted(path.relative_to(root).as_posix() for path in root.rglob("*.h"))
    statements = split_statements(stubs.preprocess(headers))
    claims = [claim for statement in statements for claim in claims_of(statement)]

    shared = [header for header in headers if toolkit.has(header)]
    mentions = defaultdict(list)
    for statement in split_statements(toolkit.preprocess(shared)):
        for word in set(re.findall(r"\w+", statement.text)):
            mentions[word].append(statement)
    present = [claim for claim in claims if claim.name in mentions]
    if not present:
        raise CannotCheckError(f"{toolkit.folders[0]} declares nothing that {root} does.")

    refuted = _refuted(present, shared, toolkit)
    if respelled := [with_writable_outputs(claim) for claim in present if claim in refuted]:
        still_refuted = _refuted(respelled, shared, toolkit)
        refuted = {claim for claim in refuted if with_writable_outputs(claim) in still_refuted}
    return Comparison(
        agreed=[claim for claim in present if claim not in refuted],
        # C++ declares a name before it uses it, so the first mention is the declaration.
        differences=[Difference(c, mentions[c.name][0]) for c in present if c in refuted],
        absent=[claim for claim in claims if claim.name not in mentions],
        moved=_moved(present, mentions, toolkit),
    )


def _moved(
    claims: Sequence[Claim], mentions: Mapping[str, list[Statement]], toolkit: Headers
) -> list[Claim]:
    @cache
    def reached_from(header: str) -> set[str]:
        return {name for name, _ in toolkit.preprocess([header])} if toolkit.has(header) else set()

    homes = ((claim, mentions[claim.name][0].header) for claim in claims)
    return [
        claim
        for claim, home in homes
        if home != claim.header and home not in reached_from(claim.header)
    ]


def _refuted(claims: Sequence[Claim], headers: Sequence[str], toolkit: Headers) -> set[Claim]:
    """Compilers stop after so many errors, so this goes on until what remains compiles."""
    prelude = include_lines(["type_traits", *headers])
    remaining = dict(enumerate(claims, start=1))
    while True:
        source = prelude + "".join(
            f'#line {number} "stub_claim"\nnamespace claim_{number} {{ {claim.code} }}\n'
            for number, claim in remaining.items()
        )
        errors = toolkit.compile(source)
        if errors is None:
            return set(claims) - set(remaining.values())
        blamed = {int(number) for number in _CLAIM_IN_ERROR.findall(errors)} & remaining.keys()
        if own_errors := toolkit.compile(prelude):
            raise toolkit.broken(own_errors)
        if not blamed:
            raise toolkit.broken(errors)
        for number in blamed:
            del remaining[number]
