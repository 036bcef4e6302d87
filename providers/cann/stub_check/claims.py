"""What each statement of the stubs claims, as C++ that compiles only where the claim is true.

A claim repeats the stub's own text under a new name, next to the toolkit's headers, and asserts
that the two agree. So the compiler judges, and parameter names or spellings of a type do not count.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from . import CannotCheckError
from .declarations import Statement

_MACRO = re.compile(r"#define (?P<name>\w+)(?: (?P<value>.+))?")
_ENUM = re.compile(
    r"(?:typedef )?enum ?(?P<tag>\w*) ?(?P<base>:[\w: ]+)?\{(?P<values>[^{}]*)\} ?(?P<alias>\w*)"
)
_OPAQUE = re.compile(r"(?:struct|class) (?P<name>\w+)")
_ALIASES = (
    re.compile(r"using (?P<name>\w+) ?=[^{}]+"),
    re.compile(r"typedef [^{}(,]+\( ?\* ?(?P<name>\w+) ?\) ?\([^{}]*\)"),
    re.compile(r"typedef [^{}(,]+?\b(?P<name>\w+)"),
)
_CONSTANT = re.compile(r"(?=.*\bconst(?:expr)?\b)[\w: ]+ (?P<name>\w+) ?=[^{},]+")
_FUNCTION = re.compile(r"[\w:*& ]+?\b(?P<name>\w+) ?\([^{}]*\)")
_CONST_OF_OUTPUT = re.compile(r"\bconst (?=aclTensor\* \w+Out\b)")


@dataclass(frozen=True)
class Claim:
    name: str
    header: str
    #: What the stub says, for people.
    text: str
    #: One line of C++.
    code: str


def claims_of(statement: Statement) -> Iterator[Claim]:
    """Raises for a form that it does not know, so that nothing goes unchecked."""
    header, text = statement.header, statement.text
    if match := _MACRO.fullmatch(text):
        # Without a value it is an include guard or a decoration, which makes no claim.
        if match["value"]:
            code = f"constexpr auto stub = {match['value']}; {_same_constant(match['name'])}"
            yield Claim(match["name"], header, text, code)
    elif match := _ENUM.fullmatch(text):
        yield from _enum_claims(match, header)
    elif match := _OPAQUE.fullmatch(text):
        yield Claim(match["name"], header, text, _asserts(f"std::is_class_v<::{match['name']}>"))
    elif match := next(filter(None, (form.fullmatch(text) for form in _ALIASES)), None):
        same = _asserts(f"std::is_same_v<stub, ::{match['name']}>")
        yield Claim(match["name"], header, text, f"{_renamed(match)}; {same}")
    elif match := _CONSTANT.fullmatch(text):
        code = f"{_renamed(match)}; {_same_constant(match['name'])}"
        yield Claim(match["name"], header, text, code)
    elif match := _FUNCTION.fullmatch(text):
        name = match["name"]
        # The cast picks among overloads, and the second declaration fails on a mangled name.
        code = (
            f"{_renamed(match)}; constexpr decltype(stub)* real = &::{name}; }} "
            f'extern "C" {text}; namespace {{'
        )
        yield Claim(name, header, text, code)
    else:
        raise CannotCheckError(f"The stub {header} has a form that cannot be checked: {text}")


def with_writable_outputs(claim: Claim) -> Claim:
    """Versions disagree on whether an output tensor is const, and the call is the same."""
    return replace(claim, code=_CONST_OF_OUTPUT.sub("", claim.code))


def _enum_claims(match: re.Match[str], header: str) -> Iterator[Claim]:
    entries = [entry.strip() for entry in match["values"].split(",") if entry.strip()]
    names = [entry.partition("=")[0].strip() for entry in entries]
    # The real enumerators may be macros, so the copies need other names.
    body = re.sub(
        r"\w+", lambda word: f"stub_{word[0]}" if word[0] in names else word[0], match["values"]
    )
    copy = f"enum stub {match['base'] or ''} {{{body}}};"

    types = [name for name in dict.fromkeys((match["tag"], match["alias"])) if name]
    for name in types:
        same = _asserts(f"std::is_enum_v<::{name}>", f"sizeof(stub) == sizeof(::{name})")
        yield Claim(name, header, f"enum {name} {match['base'] or ''}".strip(), f"{copy} {same}")
    for name, entry in zip(names, entries, strict=True):
        same = _asserts(
            f"static_cast<long long>(stub_{name}) == static_cast<long long>({name})",
            *(f"std::is_same_v<decltype({name}), ::{owner}>" for owner in types[-1:]),
        )
        yield Claim(name, header, " in ".join([entry, *types[-1:]]), f"{copy} {same}")


def _renamed(match: re.Match[str]) -> str:
    start, end = match.span("name")
    return f"{match.string[:start]}stub{match.string[end:]}"


def _same_constant(name: str) -> str:
    same_type = f"std::is_same_v<std::decay_t<decltype(stub)>, std::decay_t<decltype({name})>>"
    return _asserts(same_type, f"stub == ({name})")


def _asserts(*conditions: str) -> str:
    return f"static_assert({' && '.join(conditions)});"
