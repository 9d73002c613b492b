"""Runs the `>>>` examples in the package's docstrings.

Each docstring runs by itself, with `skewless` and its module's names in scope. Its working directory is a
fresh copy of the project that `skewless init .` writes, after these commands:

    skewless replay . --scene feed --rows data/requests.csv --state state
    skewless samples . --scene feed --state state --until 2025-03-03 --out samples.parquet

`samples/first.parquet` is a copy of those samples. An example may also name these addresses, which the test
replaces with those of servers that it starts:

    http://127.0.0.1:8000    `skewless serve` on the same project and a state of its own
    127.0.0.1:9092           a mock Kafka cluster, whose clients need the setting `api_version="2.3"`

In expected output, `...` matches any text, and all whitespace is alike.
"""

import doctest
import importlib
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

import skewless
from tests.docs.pages import ROOT
from tests.support.cli import run
from tests.support.kafka_cluster import Kafka
from tests.support.service import Service

SERVERS = {"http://127.0.0.1:8000": "service_url", "127.0.0.1:9092": "brokers"}
OPTIONS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
MODULES = [
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for file in sorted((ROOT / "skewless").rglob("*.py"))
    if ">>> " in file.read_text("utf-8")
]


@pytest.fixture(scope="module")
def starter(tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("starter")
    replayed = (".", "--scene", "feed", "--state", "state")
    with chdir(folder):
        run("init", ".")
        run("replay", *replayed, "--rows", "data/requests.csv")
        run("samples", *replayed, "--until", "2025-03-03", "--out", "samples.parquet")
    (folder / "samples").mkdir()
    shutil.copy(folder / "samples.parquet", folder / "samples/first.parquet")
    return folder


@pytest.fixture(scope="module")
def service_url(starter, tmp_path_factory):
    project = shutil.copytree(starter, tmp_path_factory.mktemp("service") / "project")
    with Service(project, project / "state") as service:
        yield service.url


@pytest.fixture
def brokers():
    kafka = Kafka()
    yield kafka.brokers
    kafka.close()


@pytest.fixture
def failures_of(starter, tmp_path, request):
    """A function that runs one docstring's examples, and returns doctest's report of those that failed."""

    def failures(docstring: doctest.DocTest) -> str:
        for example in docstring.examples:
            for address, fixture in SERVERS.items():
                if address in example.source:
                    example.source = example.source.replace(address, request.getfixturevalue(fixture))
        report: list[str] = []
        with chdir(shutil.copytree(starter, tmp_path / docstring.name)):
            doctest.DocTestRunner(verbose=False, optionflags=OPTIONS).run(docstring, out=report.append)
        return "".join(report)

    return failures


@pytest.mark.slow
@pytest.mark.parametrize("name", MODULES)
def test_examples_run(name, failures_of):
    found = doctest.DocTestFinder().find(importlib.import_module(name), extraglobs={"skewless": skewless})
    docstrings = [docstring for docstring in found if docstring.examples]

    assert docstrings, "doctest cannot reach this module's examples"
    if report := "".join(map(failures_of, docstrings)):
        pytest.fail(report, pytrace=False)


@pytest.mark.slow
def test_examples_get_the_samples_and_the_service_and_a_wrong_one_fails(failures_of):
    text = """
    >>> skewless.Feed("samples").samples == skewless.Feed("samples.parquet").samples > 0
    True
    >>> with skewless.Client("http://127.0.0.1:8000") as client:
    ...     client.tensors("feed", {"user_id": "u1", "device": "ios"}, {"item_id": [7, 8]}).dense.shape
    (2, 3)
    >>> 1 + 1
    3
    """

    report = failures_of(
        doctest.DocTestParser().get_doctest(text, {"skewless": skewless}, "made_up", None, 0)
    )

    assert report.count("Failed example") == 1
    assert "1 + 1" in report
