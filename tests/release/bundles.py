"""Small offline bundles."""

import json
import sys

from epforge.base import checksums
from epforge.base.locations import host_platform

PYTHON = "{}.{}".format(*sys.version_info)
FILES = ["conda/linux-64/a-1-0.conda", "wheels/b-1-py3-none-any.whl", "wheels/c-1-py3-none-any.whl"]


def write_bundle(folder, files=FILES, **changes):
    """In the format of schema 1, which every later epforge must open."""
    index = {
        "schema": 1,
        "epforge": "0.1.0",
        "providers": ["tiny"],
        "targets": [host_platform()],
        "python": PYTHON,
        "compiler": False,
    }
    contents = {name: name * 20 for name in files} | {"bundle.json": json.dumps(index | changes)}
    for name, text in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    checksums.write(folder, [folder / name for name in contents])
    return folder
