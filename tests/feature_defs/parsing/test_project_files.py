import os

import pytest

from skewless.errors import DefinitionError, InputError
from skewless.feature_defs.compiler.passes import load
from skewless.feature_defs.parsing.mistakes import MAX_MISTAKES
from skewless.feature_defs.parsing.project_files import MAX_FILE_BYTES
from skewless.pipelines.formats.state_folder import layout


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def feature(name):
    return f"features: {{{name}: 1 + 1}}\n"


def test_files_below_the_folder_are_merged_and_some_folders_skipped(tmp_path):
    for name, path in {"a": "a.yaml", "b": "team/deep/b.yml", "c": "C.YAML"}.items():
        write(tmp_path / path, feature(name))
    for path in (
        "tests/x.yaml",
        "team/deploy/x.yaml",
        ".git/x.yaml",
        ".ci.yml",
        "state/x.yaml",
        "x.yaml.bak",
    ):
        write(tmp_path / path, "not: definitions")
    write(tmp_path / "state" / layout.MARKER, "{}")
    write(tmp_path / "empty.yaml", "")
    write(tmp_path / "comments.yaml", "# Nothing yet.\nfeatures:\n")
    write(tmp_path / "two.yaml", f"---\n{feature('d')}---\n{feature('e')}---\n")

    assert set(load(tmp_path).features) == set("abcde")


def test_links_are_followed_once(tmp_path):
    write(tmp_path / "project/a.yaml", feature("a"))
    write(tmp_path / "shared/b.yaml", feature("b"))
    (tmp_path / "project/shared").symlink_to(tmp_path / "shared")
    (tmp_path / "project/loop").symlink_to(tmp_path / "project")
    (tmp_path / "project/again.yaml").symlink_to(tmp_path / "project/a.yaml")

    assert set(load(tmp_path / "project").features) == {"a", "b"}


def test_what_is_no_regular_file_is_named_and_not_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe.yaml")
    (tmp_path / "self.yaml").symlink_to(tmp_path / "self.yaml")

    with pytest.raises(DefinitionError, match=r"pipe.yaml:1: cannot read.*\n.*self.yaml:1: cannot read"):
        load(tmp_path)


def test_a_folder_that_is_missing_or_has_no_definitions(tmp_path):
    with pytest.raises(InputError, match="is not a folder"):
        load(tmp_path / "missing")
    with pytest.raises(InputError, match=r"holds no \*.yaml"):
        load(tmp_path)


def test_files_that_define_nothing_are_warned_of(load_text):
    assert load_text("").warnings == ("the project's files define nothing",)


def test_paths_are_relative_to_the_file_that_names_them(tmp_path):
    write(tmp_path / "team/a.yaml", "sources: {a: {kind: table, path: ../data/*.csv}}")

    assert load(tmp_path).locations["a"].paths == (str(tmp_path / "data/*.csv"),)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings_and_windows_line_ends(plan, project_text, load_text, encoding):
    assert load_text(project_text.replace("\n", "\r\n").encode(encoding)).fingerprint == plan.fingerprint


@pytest.mark.parametrize(("byte", "cause"), [(b"\xe9", "not UTF-8"), (b"\x01", r"U\+0001")])
def test_a_stray_byte_is_reported_with_its_line(load_text, byte, cause):
    with pytest.raises(DefinitionError, match=f"yaml:3: .*{cause}"):
        load_text("# é\nfeatures:\n".encode() + b"  caf" + byte + b": 1\n")


def test_scalars_mean_what_their_key_needs(load_text):
    plan = load_text("""
        sources:
          no: {kind: events, time: on, path: 007, columns: {yes: int64, null: string, m: map<string, int64>}}
        groups:
          1e3: {source: no, key: ["null"], features: {n: {agg: last_k, of: yes, k: 1e3, windows: 1h}}}
        scenes:
          off: {features: [], audit: 1e-3}
    """)

    assert plan.locations["no"].paths[0].endswith("007")
    assert plan.source("no").time.column == "on"
    assert str(plan.source("no").types["m"]) == "map<string, int64>"
    assert plan.groups["1e3"].features["n_1h"].options == {"k": 1000}
    assert plan.scene("off").audit == 0.001


def test_anchors_and_merge_keys(load_text):
    plan = load_text("""
        sources:
          a: &a {kind: events, time: ts, delay: 1s, columns: &columns {x: int64}}
          b: {delay: 2s, <<: *a, columns: {<<: [*columns, {x: string, y: bool}]}}
    """)

    b = plan.source("b")
    assert (b.time.column, b.delay_ms) == ("ts", 2000)
    assert {name: str(type) for name, type in b.types.items()} == {"x": "int64", "y": "bool"}


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
CHAIN = "features:\n  f0: 1 + 1\n" + "".join(f"  f{n}: f{n - 1} + 1\n" for n in range(2000, 0, -1))
PAST_A_LIMIT = {
    "size": ("#" * (MAX_FILE_BYTES + 1), "yaml:1: the file passes the limit"),
    "aliases": (ALIAS_BOMB, "yaml:17: with its aliases expanded"),
    "aliased text": (f"a: &a {'x' * 10**6}\nb: [{'*a, ' * 9}]", "yaml:2: with its aliases expanded"),
    "nesting": ("\nfeatures: " + "[" * 100, "yaml:2: nesting passes the limit"),
    "expression": ("features:\n  a: " + "-" * 500 + "1", "yaml:2: .*nests more than"),
    "chain": (CHAIN, "with the features that it uses, it nests more than"),
    "mistakes": (
        "".join(f"key{n}: 1\n" for n in range(1000)),
        f"stopped here, after {MAX_MISTAKES} mistakes",
    ),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_with_its_place(load_text, limit):
    text, message = PAST_A_LIMIT[limit]

    with pytest.raises(DefinitionError, match=message):
        load_text(text)
