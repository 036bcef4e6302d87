"""Certifies and times a libepforge_cuda.so on this host's GPU. See docs/cuda.md.

It installs, downloads and compiles nothing, and needs only numpy, onnx and onnxruntime.
"""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    provider = Path(__file__).resolve().parent
    folders = [str(provider.parents[1] / "src"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    command = [sys.executable, "-P", "-m", "epforge.cli.certify", str(provider), *sys.argv[1:]]
    os.execv(sys.executable, command)
