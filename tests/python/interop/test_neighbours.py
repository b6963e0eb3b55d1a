"""Living beside threadpoolctl and multiprocessing."""

import json
import sys

import onnx.parser
import pytest
import threadpoolctl

import opkiln as ok
from support.processes import output_of, run

LIMITING = """
    ok.set_num_threads(5)
    (info,) = threadpoolctl.ThreadpoolController().select(user_api="opkiln").info()
    assert (info["version"], info["filepath"]) == (ok.__version__, realpath(ok._core.__file__))
    with threadpoolctl.threadpool_limits(2):
        print(info["num_threads"], ok.get_num_threads())
    print(ok.get_num_threads())
"""


@pytest.mark.parametrize(
    "imports",
    [
        "import threadpoolctl, opkiln as ok",
        "import opkiln as ok, threadpoolctl",
        "import opkiln as ok, importlib.util as u; u.find_spec('threadpoolctl')\n"
        "import threadpoolctl",
        "import numpy, threadpoolctl; threadpoolctl.threadpool_info(); import opkiln as ok",
    ],
    ids=["before", "after", "after-a-search", "used-before"],
)
def test_threadpoolctl_sees_and_limits_the_pool_whenever_it_is_imported(imports):
    imports = f"from os.path import realpath\n{imports}"
    assert output_of(LIMITING, imports=imports).split() == ["5", "2", "5"]


def test_a_limit_on_another_library_leaves_the_pool_alone(threads):
    with threadpoolctl.threadpool_limits(1, user_api="blas"):
        assert ok.get_num_threads() == 3
    with threadpoolctl.threadpool_limits({"opkiln": 1}):
        assert ok.get_num_threads() == 1


@pytest.mark.parametrize(("limit", "clamped"), [(0, 1), (-1, 1), (10000, 1024)])
def test_a_limit_out_of_range_is_clamped(threads, limit, clamped):
    with threadpoolctl.threadpool_limits(limit, user_api="opkiln"):
        assert ok.get_num_threads() == clamped
    assert ok.get_num_threads() == 3


def test_a_limit_of_one_starts_no_worker():
    code = """
        import os, threadpoolctl
        ok.set_num_threads(3)
        with threadpoolctl.threadpool_limits(1, user_api="opkiln"):
            before = len(os.listdir("/proc/self/task"))
            ok.add_n([np.ones(1 << 22)] * 2)
            print(len(os.listdir("/proc/self/task")) - before)
    """
    assert output_of(code) == "0"


def test_threadpoolctl_is_not_imported_for_us_and_keeps_its_own_loader():
    code = """
        import sys
        print("threadpoolctl" in sys.modules)
        import threadpoolctl as t
        print(type(t.__loader__).__name__, t.__spec__.loader is t.__loader__)
    """
    assert output_of(code).split() == ["False", "SourceFileLoader", "True"]


def test_a_missing_threadpoolctl_is_reported_as_usual():
    code = """
        import importlib.util, sys
        sys.path.clear()
        print(importlib.util.find_spec("threadpoolctl"))
    """
    assert output_of(code) == "None"


def test_threadpoolctls_command_lists_the_pool():
    done = run([sys.executable, "-m", "threadpoolctl", "-i", "opkiln"])
    assert [info["user_api"] for info in json.loads(done.stdout)].count("opkiln") == 1


POOL = """
import multiprocessing, sys
import numpy as np, opkiln as ok, opkiln.onnx

def mean_of(items):
    mean = ok.RunningAverage()
    for item in items:
        mean.add(item)
    return mean

if __name__ == "__main__":
    ok.set_num_threads(3)
    big = [np.arange(1 << 20, dtype="f4") + i for i in range(3)]
    batches = [np.full((rows, 2), rows - 2, "f4") for rows in (1, 3, 4, 3)]
    model = opkiln.onnx.load("model.onnx")
    # The workers and the model's programs exist before the processes do.
    sums, outputs = [ok.add_n([x, x]) for x in big], [model(x) for x in batches]

    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        np.testing.assert_equal(pool.map(ok.add_n, [[x, x] for x in big]), sums)
        np.testing.assert_equal(pool.map(model, batches), outputs)

        returned = pool.apply(opkiln.onnx.load, ["model.onnx"])
        np.testing.assert_equal(returned(batches[1]), [[4, 6]] * 3)

        left, right = pool.map(mean_of, [big[:1], big[1:]])
        left.merge(right)
        np.testing.assert_equal(left.result(), big[1])

        with np.testing.assert_raises_regex(ValueError, "^add_n: "):
            pool.apply(ok.add_n, [[np.ones(2), np.ones(3)]])
    np.testing.assert_equal(ok.add_n([big[0]] * 2), sums[0])
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_ops_models_averages_and_errors_cross_processes(tmp_path, method):
    text = """
        <ir_version: 8, opset_import: ["" : 18]>
        g (float[N, 2] x) => (float[N, 2] y) <float[2, 2] w = {1, 2, 3, 4}>
        { product = MatMul(x, w) y = Relu(product) }
    """
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    (tmp_path / "main.py").write_text(POOL)

    run([sys.executable, "main.py", method], cwd=tmp_path)
