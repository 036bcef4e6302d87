"""What `explain` leads with, in text and as Markdown."""

import pytest
from explain.planted import smoked
from explain.support import epforge, explained, ladder, parse, save
from markdown_it import MarkdownIt

from epforge.explain.markdown import render_markdown
from epforge.explain.text import print_explanation
from epforge.models.decoder import Sizes, genai_decoder
from epforge.models.user.subject import Hints

pytestmark = pytest.mark.native

#: The CPU cannot run it at the assumed size, so the shapes behind the Reshape stay unknown.
UNCOUNTED = """(float[n, m] x, int64[k] form) => (y) {
    a = Tanh(x)  b = Reshape(a, form)  y = Celu(b)
}"""


def shown(result, capsys):
    print_explanation("name", result)
    return capsys.readouterr().out


def test_partitions_and_bytes_come_first(plugin, tmp_path, capsys):
    model = parse("""(float[250] x) => (float[250] y) {
        a = Tanh(x)  b = Celu(a)  c = Mul(b, a)  y = Add(c, x)
    }""")
    result = explained(plugin, model, tmp_path)
    # Both partitions read x, and a stays with the provider for the second.
    assert result["traffic"] == {
        "copied": plugin.has_own_memory,
        "bytes_in": 2000,
        "bytes_out": 2000,
        "bytes_with_cpu_nodes": 2000,
        "unknown_tensors": 0,
    }
    line = shown(result, capsys).splitlines()[1]
    assert line.startswith("Partitions: 2. In each run, 2 kB")
    assert ("copied" in line) == plugin.has_own_memory


def test_no_share_of_the_work_is_shown_while_a_node_is_uncounted(plugin, tmp_path, capsys):
    result = explained(plugin, parse(UNCOUNTED), tmp_path)
    assert result["uncounted"] == {"offloaded": 0, "on_cpu": 1}
    assert result["coverage"]["work"]["percent"] == 100
    page = explained(plugin, parse(UNCOUNTED), tmp_path, page=True).partition("<body")[2]
    for text in (shown(result, capsys), render_markdown("name", "m", result), page):
        assert "The share of the work is unknown" in text
        assert "at least" in text
        assert "100.0" not in text


def test_the_gate_does_not_pass_on_uncounted_work(run, tmp_path):
    done = run("explain", save(parse(UNCOUNTED), tmp_path), "--min-coverage", "10", "--markdown")
    done.fails(1, "an unknown share of the work")
    assert done.stdout.startswith("## model.onnx on ")


def test_only_a_fragmented_model_gets_the_warning(plugin, tmp_path, capsys):
    result = explained(plugin, ladder(100), tmp_path)
    assert "faster on the CPU alone" in shown(result, capsys).splitlines()[2]
    assert not explained(plugin, ladder(15), tmp_path)["warnings"]

    steps = "  ".join(f"p{n} = MatMul(t{n}, t{n})  t{n + 1} = Celu(p{n})" for n in range(5))
    heavy = explained(plugin, parse(f"(float[512, 512] t0) => (t5) {{ {steps} }}"), tmp_path)
    assert (len(heavy["partitions"]), heavy["warnings"]) == (5, [])


def test_a_decoders_caches_take_one_line_and_all_its_work_is_counted(plugin, tmp_path, capsys):
    model = genai_decoder(sizes=Sizes(layers=3), bits=4).model
    result = explained(plugin, model, tmp_path, hints=Hints())
    text = shown(result, capsys)
    assert text.count("past_key_values") == 2
    for words in ("(6 inputs, assumed)", "present.* (6 tensors)", "% of the estimated work"):
        assert words in text
    assert len(result["inputs"]) == 8


def test_a_function_whose_parts_ran_is_not_called_refused(plugin, tmp_path, capsys):
    model = parse("(float[4] x) => (y) { a = Swish(x)  y = Celu(a) }", opset=24)
    text = shown(explained(plugin, model, tmp_path), capsys)
    assert [line for line in text.splitlines() if "Swish" in line.split()] == [
        "ONNX Runtime replaced Swish by its parts, which are shown instead."
    ]
    message = smoked(plugin, model, tmp_path, allow_fallback=False).message
    assert ("Celu is not implemented" in message, "Swish" in message) == (True, False)


def test_a_users_names_stay_text_in_markdown(plugin, tmp_path):
    name = "a|b `c` *d* _e_ <img src=x> [f](http://g) \\| ~~h~~ &amp; $i$ j_k"
    model = parse("(float[4] x) => (y) { a = Tanh(x)  y = Celu(a) }")
    model.graph.node[1].name = name
    markdown = render_markdown("name", name, explained(plugin, model, tmp_path))
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    cells = [[(part.type, part.content) for part in each.children or ()] for each in tokens]
    assert [("text", name)] in cells
    assert [("text", f"{name} on name")] in cells
    assert [each.type for each in tokens].count("table_open") == 3


def test_markdown_and_json_exclude_each_other(tmp_path):
    epforge("explain", "m.onnx", "--json", "--markdown", cwd=tmp_path).fails(2, "only one")
