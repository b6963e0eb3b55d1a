"""Environment variables, and the default thread count inside a container."""

import pytest

from opkiln import _core
from opkiln._settings import default_threads
from support.processes import output_of, run_python

HOST_CPUS = 48


@pytest.fixture
def threads_with(tmp_path):
    """The default thread count on a 48-CPU host whose cgroup files are the given ones."""

    def count(membership=None, files=None, environ=None):
        contents = {f"sys/fs/cgroup/{name}": text for name, text in (files or {}).items()}
        if membership is not None:
            contents["proc/self/cgroup"] = membership
        for name, text in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        return default_threads(environ or {}, str(tmp_path), HOST_CPUS)

    return count


def test_without_cgroups_every_cpu_is_used(threads_with):
    assert threads_with() == HOST_CPUS


@pytest.mark.parametrize(
    ("quota", "expected"),
    [
        ("200000 100000", 2),
        ("150000 100000", 2),
        ("1000 100000", 1),
        ("200000 50000", 4),
        ("9600000 100000", HOST_CPUS),
        ("max 100000", HOST_CPUS),
        ("", HOST_CPUS),
        ("not numbers", HOST_CPUS),
        ("100000 0", HOST_CPUS),
    ],
)
def test_a_cgroup_v2_quota_is_rounded_up(threads_with, quota, expected):
    assert threads_with("0::/", {"cpu.max": quota}) == expected


@pytest.mark.parametrize("tightest", ["cpu.max", "pod/cpu.max", "pod/job/cpu.max"])
def test_the_tightest_ancestor_sets_the_quota(threads_with, tightest):
    files = {"cpu.max": "max 100000", "pod/cpu.max": "800000 100000"}
    files |= {"pod/job/cpu.max": "600000 100000", tightest: "300000 100000"}
    assert threads_with("0::/pod/job", files) == 3


def test_a_container_that_sees_only_its_own_cgroup_finds_the_quota(threads_with):
    assert threads_with("0::/path/on/the/host", {"cpu.max": "200000 100000"}) == 2


@pytest.mark.parametrize(("quota", "expected"), [("200000", 2), ("250000", 3), ("-1", HOST_CPUS)])
def test_a_cgroup_v1_quota_is_rounded_up(threads_with, quota, expected):
    files = {"cpu/cpu.cfs_quota_us": quota, "cpu/cpu.cfs_period_us": "100000"}
    assert threads_with("5:memory:/\n4:cpu,cpuacct:/", files) == expected


@pytest.mark.parametrize(
    ("environ", "expected"),
    [
        ({"OPKILN_NUM_THREADS": "5", "OMP_NUM_THREADS": "7"}, 5),
        ({"OMP_NUM_THREADS": "7"}, 7),
    ],
)
def test_variables_outrank_the_quota(threads_with, environ, expected):
    assert threads_with("0::/", {"cpu.max": "200000 100000"}, environ) == expected


@pytest.mark.parametrize("value", ["many", "0", "-2", "1.5"])
def test_an_unusable_thread_count_warns_and_gives_the_default(threads_with, value):
    with pytest.warns(RuntimeWarning, match="OPKILN_NUM_THREADS"):
        assert threads_with(environ={"OPKILN_NUM_THREADS": value}) == HOST_CPUS


@pytest.mark.parametrize("variable", ["OPKILN_NUM_THREADS", "OMP_NUM_THREADS"])
def test_the_thread_count_is_read_at_import(variable):
    assert output_of("print(ok.get_num_threads())", env={variable: "5"}) == "5"


def test_the_default_thread_count_follows_the_affinity():
    pinned = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); import opkiln"
    assert output_of("print(opkiln.get_num_threads())", imports=pinned) == "1"


@pytest.mark.parametrize("value", ["lots", "-1"])
def test_an_unusable_cache_size_warns_and_gives_the_default(value):
    code = "ok.fill(1 << 24, 1, np.uint8); print(ok._core.cached_bytes())"
    done = run_python(code, env={"OPKILN_CACHE_MB": value})

    assert "RuntimeWarning" in done.stderr
    assert "OPKILN_CACHE_MB" in done.stderr
    assert int(done.stdout) >= 1 << 24


def test_the_best_instruction_set_is_the_default():
    assert output_of("print(ok._core.get_isa())") == _core.supported_isas()[0]


@pytest.mark.parametrize("name", _core.supported_isas())
def test_opkiln_isa_forces_an_instruction_set(name):
    assert output_of("print(ok._core.get_isa())", env={"OPKILN_ISA": name}) == name


@pytest.mark.parametrize("name", sorted({"abacus", "avx2", "neon"} - set(_core.supported_isas())))
def test_an_instruction_set_that_cannot_run_fails_the_import(name):
    done = run_python("", env={"OPKILN_ISA": name}, check=False)

    message = done.stderr.splitlines()[-1]
    assert message.startswith("ValueError")
    assert name in message
    assert _core.supported_isas()[0] in message
