"""Each family of chips: whole networks, and the nodes for which CANN's own kernel will not do."""

import json

import numpy as np
import pytest
from cann.emulator.control import B310, CHIPS, FIRST_910, P310
from cann.provider.support import counting, kernels
from onnx.numpy_helper import from_array
from support.checks import Checked, check_network, error_of, open_with_report
from support.models import floats, parse

from epforge.build.manifest import read_manifest
from epforge.models import generate

pytestmark = [pytest.mark.native, pytest.mark.emulated]

INTEGERS = ("int8", "uint8", "int16", "int32", "int64")


def hard_integers(dtype):
    """Around each power of two, where a float or a narrower integer would show."""
    numbers = [sign * 2**n + step for n in range(64) for sign in (1, -1) for step in (-1, 0, 1, 77)]
    limits = np.iinfo(dtype)
    return np.array([n for n in numbers if limits.min <= n <= limits.max], dtype)


def run_node(cann, node, *operands):
    names = "abc"[: len(operands)]
    types = {"float32": "float", "float64": "double"}
    inputs = ", ".join(
        f"{types.get(x.dtype.name, x.dtype.name)}{list(x.shape)} {name}"
        for x, name in zip(operands, names, strict=True)
    )
    model = parse(f"({inputs}) => (y) {{ y = {node}({', '.join(names)}) }}", opset=18)
    return cann.open(model, optimize=False).run(dict(zip(names, operands, strict=True)))[0]


def check_exact(cann, node, *operands, expected):
    message = f"{node} of {operands[-1].dtype}"
    np.testing.assert_array_equal(run_node(cann, node, *operands), expected, message, strict=True)


def cast_to(dtype):
    numbers = {"float32": 1, "uint8": 2, "int8": 3, "int16": 5, "int32": 6, "int64": 7, "bool": 9}
    return f"Cast<to = {numbers[dtype]}>"


def check_integers(cann):
    for dtype in INTEGERS:
        x = hard_integers(dtype)
        a, b = x[:, None], x[None, :]
        for node, function in [
            ("Greater", np.greater),
            ("LessOrEqual", np.less_equal),
            ("Equal", np.equal),
            ("Max", np.maximum),
            ("Min", np.minimum),
        ]:
            if (node, dtype) != ("LessOrEqual", "int16"):
                check_exact(cann, node, a, b, expected=function(a, b))
        check_exact(cann, "Where", a > b, a, b, expected=np.maximum(a, b))
        divisors = b[:, (x != 0) & (x.astype(int) != -1)]
        remainders = np.fmod(a, divisors)
        check_exact(cann, "Div", a, divisors, expected=(a - remainders) // divisors)
        check_exact(cann, "Mod<fmod = 1>", a, divisors, expected=remainders)
        check_exact(cann, "Abs", x, expected=abs(x))
        if dtype in ("int32", "int64"):
            check_exact(cann, "Neg", x, expected=-x)
            check_exact(
                cann, "ReduceSum", x // 256, expected=(x // 256).sum(0, dtype, keepdims=True)
            )
            check_exact(cann, "Sign", x, expected=np.sign(x))


def check_casts(cann):
    for source in INTEGERS:
        x = hard_integers(source)
        for target in {*INTEGERS, "bool"} - {source}:
            check_exact(cann, cast_to(target), x, expected=x.astype(target))
        real = x.astype(np.float32)
        result = run_node(cann, cast_to("float32"), x)
        np.testing.assert_array_max_ulp(result, real, 1)
        np.testing.assert_array_equal(result[abs(real) < 2**31], real[abs(real) < 2**31])
        real = real[real.astype(float) < float(np.iinfo(source).max)]
        real = np.concatenate([real, real * np.float32(0.75), real * np.float32(0.999)])
        check_exact(cann, cast_to(source), real, expected=real.astype(source))


def check_floats(cann):
    sizes = [0, 1e-30, 1e-8, 0.3, 0.5, 1.5, 2.5, 2**23 - 0.5, 2**30, 2**31, 2**54 + 2**31, 3e38]
    x = np.float32([*sizes, *np.negative(sizes), *floats(200) * 3, np.inf, -np.inf, np.nan])
    for node in ("Floor", "Ceil", "Round", "Sign"):
        check_exact(cann, node, x, expected=getattr(np, node.lower())(x))
    a, b = x[:-3, None], np.float32([[3, -0.1, 1e-20]])
    check_exact(cann, "Mod<fmod = 1>", a, b, expected=np.fmod(a, b))
    for dtype in ("float32", "float16"):
        image = np.full((1, 3, 2, 4), 60_000, dtype)
        image[0, 1, 0, 0] = np.inf
        pool = "AveragePool<kernel_shape = [2, 2], strides = [2, 2]>"
        check_exact(cann, pool, image, expected=image[:, :, :1, ::2])


def check_scatters(cann):
    model = parse(
        """(float[3] x, int64[2] at, float[2] terms) => (y) {
            data = Neg(x)
            sums = ScatterElements<reduction = "add">(data, at, terms)
            y = Sub(sums, data)
        }""",
        opset=18,
    )
    Checked(cann, model).run(x=floats(3), at=np.int64([2, 0]), terms=floats(2))
    flags, at = np.array([True, False, False]), np.int64([2, 0])
    check_exact(cann, "ScatterElements", flags, at, flags[:2], expected=flags[::-1])


def check_indices(cann):
    model = parse("(float[5, 2] table, int64[3] at) => (y) { y = Gather(table, at) }")
    checked = Checked(cann, model)
    checked.run(table=floats(5, 2), at=np.int64([4, -5, -1]))
    for index in (5, -6, 2**32 + 1, -(2**32), -(2**63)):
        feeds = {"table": floats(5, 2), "at": np.int64([0, index, 1])}
        assert "out of range" in error_of(checked.session.run, feeds)


def check_batch_norm(cann, emulator):
    for name, dtype in [("float", "float32"), ("float16", "float16")]:
        x = floats(2, 3, 5).astype(dtype)
        statistics = {each: abs(floats(3, seed=n)).astype(dtype) for n, each in enumerate("sbmv")}
        inputs = ", ".join(f"{name}[3] {each}" for each in statistics)
        model = parse(
            f"({name}[2, 3, 5] x, {inputs}) => (y) {{ y = BatchNormalization(x, s, b, m, v) }}"
        )
        Checked(cann, model).run(x=x, **statistics)

        del model.graph.input[1:]
        model.graph.initializer.extend(from_array(v, each) for each, v in statistics.items())
        checked = Checked(cann, model)
        with counting(emulator) as counts:
            checked.run(x=x)
        in_parts = {"Sub", "Mul", "Add", *["InplaceCopy"] * (dtype == "float16")}
        assert set(kernels(counts)) == (in_parts if cann.chip == B310 else {"BatchNorm"})


def check_refusals(cann, folder):
    top = "(float[4] x) => (y, i) <int64[1] k = {2}> { y, i = TopK(x, k) }"
    least = "(int32[4] x) => (y) { y = ArgMin(x) }"
    for text, x, lacking in [
        (top, np.float32([1, 1.0002, 1.0001, 0]), FIRST_910),
        (least, np.int32([3, 1, 2, 1]), B310),
    ]:
        checked, report = open_with_report(cann, parse(text), folder)
        checked.run(x=x)
        codes = [refusal["code"] for refusal in report["refusals"]]
        assert codes == (["chip"] if cann.chip == lacking else [])


@pytest.mark.parametrize("soc", CHIPS)
def test_smoke_models_and_hard_nodes(host, emulator, soc, tmp_path):
    """One test for each chip, because each needs a process."""
    cann = host.load(soc=soc)
    check_integers(cann)
    check_casts(cann)
    check_floats(cann)
    check_scatters(cann)
    check_indices(cann)
    check_batch_norm(cann, emulator)
    check_refusals(cann, tmp_path)
    manifest = read_manifest(host.built.directory / "provider.toml")
    for name in manifest.smoke_models:
        network = generate(name)
        check_network(cann, cann.open(network.model), network, network.feeds())


FLOAT, INT64, DOUBLE = 0, 9, 11


def logged_calls(folder):
    [log] = folder.glob("calls-*")
    return [json.loads(line) for line in log.read_text().splitlines()]


def runs_on_the_ai_cpu(call):
    """On the chips before the A2. These are the calls that ordinary models come near."""
    objects = [each for each in call["args"] if isinstance(each, dict)]
    types = [each["tensor"]["type"] for each in objects if "tensor" in each]
    if call["op"] in ("Cast", "InplaceCopy"):
        return set(types) == {INT64, FLOAT} or DOUBLE in types
    return call["op"] in {"Amin", "Amax", "Abs", "Neg", "ConstantPadNd"} and INT64 in types


def test_a_310p_keeps_int64_off_its_cpu_cores(host, tmp_path):
    cann = host.load(soc=P310, call_log=tmp_path)
    model = parse("""(float[9, 4] table, int64[6] ids, int64[4] mask) => (y)
    <int64[2] pads = {1, 1}> {
        negated = Neg(mask)
        positive = Abs(negated)
        padded = Pad(positive, pads)
        weights = Cast<to = 1>(padded)
        reals = Cast<to = 1>(ids)
        places = Cast<to = 7>(reals)
        rows = Gather(table, places)
        y = MatMul(weights, rows)
    }""")
    Checked(cann, model).run(table=floats(9, 4), ids=np.arange(-3, 3), mask=np.int64([1, 0, 1, 1]))
    calls = logged_calls(tmp_path)
    assert "GatherV2" in {call["op"] for call in calls}
    assert [call for call in calls if runs_on_the_ai_cpu(call)] == []


def test_copies_write_their_targets_in_order(host, tmp_path):
    """Otherwise CANN would use the CPU cores. A 310B's transposed convolution interleaves."""
    cann = host.load(soc=B310, call_log=tmp_path)
    model = parse("""(float[1, 4, 5, 6] x, float[4, 3, 2, 2] w) => (y) {
        y = ConvTranspose<strides = [2, 2]>(x, w)
    }""")
    Checked(cann, model).run(x=floats(1, 4, 5, 6), w=floats(4, 3, 2, 2))
    copies = [call for call in logged_calls(tmp_path) if call["op"] == "InplaceCopy"]
    strides = [call["args"][0]["tensor"]["strides"] for call in copies]
    assert strides
    assert strides == [sorted(each, reverse=True) for each in strides]


def test_an_average_of_tiles_is_one_call(cann, emulator):
    pool = "AveragePool<kernel_shape = [2, 2], strides = [2, 2]>"
    checked = Checked(cann, parse(f"(float16[1, 3, 4, 6] x) => (y) {{ y = {pool}(x) }}"))
    with counting(emulator) as counts:
        checked.run(x=floats(1, 3, 4, 6).astype("float16"))
    assert kernels(counts) == {"Mean": 1}
