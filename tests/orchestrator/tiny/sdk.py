"""An SDK that is a folder with a version file, and a device that is whatever the flags say."""

from pathlib import Path

from epforge.sdk import Runtime, Sdk, UsageError

HERE = Path(__file__).parent


def add_arguments(parser):
    parser.add_argument(f"--{HERE.name}-home", metavar="DIR")
    parser.add_argument(f"--{HERE.name}-runtime", default="emulated")
    parser.add_argument(f"--{HERE.name}-fault", default="")


def option(options, name):
    return getattr(options, f"{HERE.name}_{name}")


def find_sdk(options):
    print("This line must not reach the result on standard output.")
    if not option(options, "home"):
        return Sdk("stub")
    version = Path(option(options, "home"), "version")
    if not version.is_file():
        raise UsageError(f"{version.parent} is not the tiny SDK.")
    return Sdk("toolkit", version.parent, version.read_text())


def find_runtime(options, sdk, build_dir):
    model = HERE / "model.onnx"
    environment = {"TINY_MODEL": str(model), "TINY_FAULT": option(options, "fault")}
    return Runtime(option(options, "runtime"), "a tiny chip", environment, (model,))


def diagnose(options):
    return []
