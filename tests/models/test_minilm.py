"""A trained transformer, exactly as it is published."""

import os
from pathlib import Path

import numpy as np
import pytest

from epforge.models.transformer import token_feeds
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, network_error

pytestmark = pytest.mark.native

REPOSITORY, FILE = "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"


@pytest.fixture(scope="module")
def minilm():
    if local := os.environ.get("EPFORGE_TEST_MINILM"):
        assert Path(local).is_file(), f"EPFORGE_TEST_MINILM must name a copy of {FILE}"
        return Path(local)

    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        return Path(hf_hub_download(REPOSITORY, FILE))
    except LocalEntryNotFoundError:
        if os.environ.get("CI"):
            raise
        pytest.skip(
            f"huggingface.co is unreachable. Set EPFORGE_TEST_MINILM to a copy of {FILE} "
            f"from {REPOSITORY}."
        )


@pytest.mark.parametrize("optimize", [True, False], ids=["optimised", "unoptimised"])
def test_runs_as_one_partition(plugin, minilm, optimize):
    session, cpu = plugin.open(minilm, optimize=optimize), open_on_cpu(minilm)
    # On the host, the table of words is read where ORT keeps it, by a partition of its own.
    on_host = plugin.devices[0].device.type.name == "CPU"
    assert len(session.placement.partitions) == 1 + on_host
    for seed, (batch, length) in enumerate([(1, 12), (3, 20), (2, 1), (1, 128), (1, 12)]):
        feeds = dict(token_feeds(batch=batch, length=length, seed=seed))
        # Spread over the vocabulary, whose first thousand entries are placeholders.
        feeds["input_ids"] = np.where(feeds["attention_mask"], 1000 + 140 * feeds["input_ids"], 0)
        error = network_error(session.run(feeds), cpu.run(feeds))
        print(f"batch {batch}, length {length}: error {error:.1e}")
        assert error <= NETWORK_TOLERANCE[plugin.precision]
