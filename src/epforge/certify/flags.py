"""The flags with which `certify` shows a failure again."""

import argparse
from collections.abc import Iterator

from epforge.build.providers import load_sdk
from epforge.certify.order import Order
from epforge.verify.trial import Trial


def provider_flags(order: Order) -> Iterator[str]:
    """Those of the provider's own flags that are not at their defaults."""
    parser = argparse.ArgumentParser(add_help=False)
    load_sdk(order.provider).add_arguments(parser)
    for action in parser._actions:
        value, flag = order.options.get(action.dest), action.option_strings[0]
        if value is None or value == action.default:
            continue
        if isinstance(action, argparse.BooleanOptionalAction):
            yield flag if value else action.option_strings[-1]
        elif action.nargs == 0:
            yield from [flag] * (value == action.const)
        elif not isinstance(value, list | tuple):
            yield from _pair(flag, value)
        elif action.nargs is None:
            yield from (word for each in value for word in _pair(flag, each))
        else:
            yield from (flag, *map(str, value))


def trial_flags(trial: Trial) -> Iterator[str]:
    """Files appear by their names alone, because the report is shared."""
    subject, hints = trial.subject, trial.subject.hints
    pairs = [
        ("--model", subject.path.name),
        ("--inputs", trial.inputs and trial.inputs.absolute().name),
        ("--seed", trial.seed or None),
        ("--rtol", trial.rtol),
        ("--atol", trial.atol),
        *(("--shape", f"{k}={'x'.join(map(str, shape))}") for k, shape in hints.shapes.items()),
        *(("--dim", f"{name}={size}") for name, size in hints.dims.items()),
        *(("--option", f"{key}={text}") for key, text in subject.options.items()),
        *(("--custom-ops", library.name) for library in subject.custom_ops),
    ]
    for flag, value in pairs:
        yield from () if value is None else _pair(flag, value)
    yield from ["--no-optimize"] * (not subject.optimize)
    yield from ["--allow-fallback"] * trial.allow_fallback


def _pair(flag: str, value: object) -> list[str]:
    return [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]
