"""Show the providers with the state of their SDKs, or the ONNXIFI backends in a folder."""

import argparse
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any

from epforge.base.errors import CheckError, EpforgeError
from epforge.base.locations import host_platform, parse_path
from epforge.base.tables import print_table
from epforge.base.text import short_path
from epforge.build.onnxifi_listing import Listing, list_libraries
from epforge.build.plan import find_component
from epforge.build.providers import Provider, describe_refusal, named
from epforge.build.report import describe_sdk, sdk_document
from epforge.cli import arguments, changed

_SCHEMA = 1


def main(argv: Sequence[str]) -> int:
    parser = arguments.Parser("list", __doc__)
    parser.add_argument(
        "--onnxifi",
        type=parse_path,
        metavar="DIR",
        help="load the libonnxifi-*.so files in this folder or build tree, and show their backends",
    )
    arguments.add_json_flag(parser)
    changed.add_flag(parser)
    available = arguments.add_provider_flags(parser, argv)
    options = parser.parse(argv)
    if options.onnxifi and options.changed_since:
        parser.error("--changed-since selects providers, and --onnxifi lists a folder")
    if options.onnxifi:
        return _show_backends(list_libraries(options.onnxifi), as_json=options.json)
    providers = named(available, options.providers)
    if options.changed_since:
        providers = [available[name] for name in changed.choose(options, available, providers)]
    if providers or options.json:
        _show_providers(providers, options)
    return 0


def _show_providers(providers: Sequence[Provider], options: argparse.Namespace) -> None:
    with redirect_stdout(sys.stderr):  # What a provider's sdk.py prints is not the result.
        entries = {each.name: _describe(each, options.provider_options) for each in providers}
    if options.json:
        print(json.dumps({"schema": _SCHEMA, "providers": entries}, indent=2))
        return
    print_table(
        ["Name", "Kind", "Folder", "SDK"],
        [
            [name, entry["kind"], short_path(Path(entry["directory"])), entry["summary"]]
            for name, entry in entries.items()
        ],
    )


def _describe(provider: Provider, given: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    manifest, sdk = provider.manifest, None
    if host_platform() not in manifest.platforms:
        state, summary = "unsupported", describe_refusal(manifest, host_platform())
    else:
        try:
            found = find_component(provider, given, require_device=False).sdk
        except EpforgeError as error:
            state, summary = "missing", f"missing: {error.message}"
        else:
            state, sdk = "found", sdk_document(found)
            summary = describe_sdk(found) + (found.needs and f"; needs {found.needs}")
    return {
        "kind": manifest.kind,
        "provider_name": manifest.provider_name or None,
        "description": manifest.description,
        "version": manifest.version,
        "license": manifest.license,
        "platforms": manifest.platforms,
        "directory": str(provider.directory),
        "state": state,
        "sdk": sdk,
        "summary": summary,
    }


def _show_backends(listings: Sequence[Listing], *, as_json: bool) -> int:
    if as_json:
        document = {"schema": _SCHEMA, "libraries": [asdict(each) for each in listings]}
        print(json.dumps(document, indent=2, default=str))
    else:
        headings = ["Library", "Backend", "Version", "Device", "Extensions"]
        print_table(headings, [row for listing in listings for row in _rows(listing)])
    sys.stdout.flush()
    for listing in listings:
        if listing.message:
            prefix = "epforge: error: " if listing.failed else ""
            print(f"{prefix}{listing.library.name}: {listing.message}", file=sys.stderr)
    return CheckError.exit_status if any(listing.failed for listing in listings) else 0


def _rows(listing: Listing) -> Iterator[list[str]]:
    if not listing.backends:
        yield [listing.library.name, "failed" if listing.failed else "none", "-", "-", "-"]
    for backend in listing.backends:
        functions = ", ".join(backend["functions"])
        yield [
            listing.library.name,
            f"{backend['vendor']} {backend['name']}",
            backend["version"],
            f"emulated {backend['device']}" if listing.emulated else backend["device"],
            " ".join([*backend["extensions"], *([f"({functions})"] if functions else [])]) or "-",
        ]
