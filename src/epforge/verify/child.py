"""The entry point of the process that loads the provider for a smoke test."""

import importlib
import json
import sys

from epforge.base.lifetime import die_with
from epforge.verify.job import Job, announce

_RUNNERS = {
    "provider": "epforge.verify.inference",
    "custom-ops": "epforge.verify.custom_ops",
    "onnxifi": "epforge.verify.onnxifi.smoke",
}


def main() -> None:
    job = Job(**json.loads(sys.argv[1]))
    die_with(job.parent)

    # Importing is slow, so only once orphans are ruled out.
    importlib.import_module(_RUNNERS[job.kind]).run_job(job)
    announce("shutting down")
    job.finish()


if __name__ == "__main__":
    main()
