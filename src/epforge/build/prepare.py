"""Has a provider's sdk.py download or build its SDK, once the compiler is known."""

import shutil
from dataclasses import replace
from pathlib import Path

from epforge.build.paths import check_path
from epforge.build.plan import Component
from epforge.build.providers import load_sdk
from epforge.sdk import Preparation, Prepared


def prepare_sdk(part: Component, job: Preparation) -> Prepared:
    prepare = getattr(load_sdk(part.provider), "prepare_sdk", None)
    if prepare is None:
        return Prepared()
    if bundle := job.sources.bundle:
        job = replace(job, bundled=bundle.root / "sdk" / part.name)
    prepared: Prepared = prepare(part.sdk_options(require_device=False), part.sdk, job)
    if prepared.home:
        check_path(prepared.home)
    return prepared


def copy_licenses(prepared: Prepared, folder: Path) -> None:
    for ingredient in prepared.ingredients:
        (folder / ingredient.name).mkdir(parents=True, exist_ok=True)
        text = ingredient.license_file
        shutil.copyfile(text, folder / ingredient.name / text.name)
