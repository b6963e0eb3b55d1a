"""The examples in the README and in docs/ run, and the generated pages are current."""

import doctest
import inspect
import re
import subprocess
import sys
import textwrap

import pytest

import opkiln as ok
from support import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^ *```(?:python|pycon)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def restore_thread_count():
    before = ok.get_num_threads()
    yield
    ok.set_num_threads(before)


def as_parameter(page):
    code = "".join(EXAMPLE.findall(page.read_text(encoding="utf-8")))
    needs_peers = re.search(r"\bimport (torch|jax)\b", code)
    return pytest.param(page, id=page.name, marks=[pytest.mark.long] if needs_peers else [])


@pytest.mark.parametrize("page", [as_parameter(page) for page in PAGES])
def test_examples_run_and_print_what_they_say(page):
    """A page's blocks share their variables. Those with prompts are doctests."""
    text = page.read_text(encoding="utf-8")
    names = {}
    for block in EXAMPLE.finditer(text):
        code = textwrap.dedent(block[1])
        line = text.count("\n", 0, block.start(1))
        if not code.startswith(">>>"):
            exec(compile("\n" * line + code, str(page), "exec"), names)
            continue
        test = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), line)
        runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
        report = []
        assert runner.run(test, out=report.append, clear_globs=False).failed == 0, "".join(report)
        names = test.globs


def without_annotations(function):
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return inspect.Signature(parameters)


@pytest.mark.parametrize(
    "module", [ok, ok.raw_ops, ok.tf.raw_ops], ids=lambda module: module.__name__
)
def test_the_manual_gives_every_public_name_and_signature(module):
    index = (REPOSITORY / "docs" / "api.md").read_text(encoding="utf-8")
    reference = (REPOSITORY / "docs" / "reference.md").read_text(encoding="utf-8")
    prefix = "" if module is ok else "raw_ops."
    for name in module.__all__:
        value = getattr(module, name)
        assert re.search(rf"\b{name}\b", index), name
        if inspect.isfunction(value):
            assert f"`{prefix}{value.__name__}{without_annotations(value)}`" in reference


def test_the_generated_pages_and_charts_are_current():
    command = [sys.executable, "-m", "tools.manual", "--check"]
    run = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_the_site_and_the_readme_list_every_page():
    """The site's strict build checks the links within pages, but not its own menu."""
    pages = {page.relative_to(REPOSITORY).as_posix() for page in PAGES}
    menu = (REPOSITORY / "zensical.toml").read_text(encoding="utf-8")
    assert set(re.findall(r'"([\w/-]+\.md)"', menu)) == pages
    readme = PAGES[0].read_text(encoding="utf-8")
    assert set(re.findall(r"^\| \[.*?\]\((.*?)\)", readme, re.MULTILINE)) == pages - {"README.md"}


def test_links_to_files_lead_somewhere():
    """The site's strict build checks only the links to pages and to their headings."""
    targets = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\(([\w./-]+)\)", page.read_text(encoding="utf-8"))
    ]
    assert targets
    assert [target for target in targets if not target.exists()] == []
