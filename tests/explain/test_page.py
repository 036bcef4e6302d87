"""`explain --html`, in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from explain.support import ladder, save
from hypothesis import given, settings
from hypothesis import strategies as st

from epforge.explain.layout import HEIGHT, WIDTH, lay_out

HOSTILE = '</title></svg></script><img src=x onerror="document.title=1"> ${x} &amp; 节点'

#: Appended to the page. It uses the page as a person would, and leaves what it saw in the title.
VISITOR = """<script>
const shown = () => [...document.querySelectorAll(".box")].filter((box) => box.getBBox().width);
const inSight = (box) => {
  const { top, bottom, right } = box.getBoundingClientRect();
  return top >= 0 && bottom <= innerHeight && right <= innerWidth;
};
const seen = { folded: shown().length };
document.querySelector('button[data-view="nodes"]').click();
seen.boxes = shown().length;
seen.overflowing = shown().filter((box) => box.getBBox().width > 205).length;
seen.leastFont = Math.min(...shown().flatMap((box) =>
  [...box.querySelectorAll("text")].map((text) => text.getBoundingClientRect().height)));
document.querySelector(".entry.cpu").click();
document.querySelector(".entry.cpu").click();
seen.status = document.getElementById("status").value;
seen.drawn = [...document.querySelectorAll(".box.chosen text")].map((text) => text.textContent);
const search = document.getElementById("search");
search.value = "onerror";
search.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
seen.details = document.getElementById("details").innerText;
seen.inSight = inSight(document.querySelector(".box.chosen"));
seen.images = document.images.length;
seen.fetched = performance.getEntriesByType("resource").length;
document.title = JSON.stringify(seen);
</script>"""


def visit(page, folder):
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    visited = folder / "visited.html"
    visited.write_text(page.read_text(encoding="utf-8") + VISITOR, encoding="utf-8")
    # Its sandbox does not work for root, or in most containers.
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += [f"--user-data-dir={folder / 'profile'}", "--window-size=1400,900", "--dump-dom"]
    done = subprocess.run(
        [chromium, *flags, visited.as_uri()],
        capture_output=True,
        text=True,
        timeout=600,
        check=True,
    )
    return json.loads(html.unescape(re.search(r"<title>(.*?)</title>", done.stdout)[1]))


def test_a_thousand_nodes_in_a_browser(run, tmp_path):
    model = ladder(1000)
    model.graph.node[-3].name = HOSTILE
    run("explain", save(model, tmp_path), "--html", "pages/graph.html").ok()
    seen = visit(tmp_path / "pages/graph.html", tmp_path)

    assert seen["folded"] == 50 + 50 + 2, "partitions, nodes on the CPU, the input and the output"
    assert seen["boxes"] == 1000 + 2
    assert seen["overflowing"] == 0
    assert seen["leastFont"] >= 10
    assert seen["status"] == "2 of 50"
    assert " ".join(seen["drawn"]) == "Celu Celu_39 the operator Celu is not implemented"
    assert HOSTILE in seen["details"]
    assert seen["inSight"]
    assert seen["images"] == seen["fetched"] == 0


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.sets(st.integers(0, 60), max_size=3), max_size=60))
def test_no_boxes_overlap_and_every_line_runs_down(drawn):
    sources = [sorted({each % box for each in own}) if box else [] for box, own in enumerate(drawn)]
    layout = lay_out(sources)
    for box, (x, y) in enumerate(layout.corners):
        assert 0 <= x <= layout.width - WIDTH
        assert 0 <= y <= layout.height - HEIGHT
        assert all(abs(x - u) > WIDTH or abs(y - v) > HEIGHT for u, v in layout.corners[:box])
        for source in sources[box]:
            assert layout.corners[source][1] + HEIGHT < y
            assert (source, box) in layout.paths
