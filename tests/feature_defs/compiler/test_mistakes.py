import re
from pathlib import Path

import pytest
import yaml

from skewless.errors import DefinitionError
from skewless.feature_defs.compiler.passes import load
from skewless.feature_defs.parsing import yaml_nodes

_, *PARTS = re.split(r"^==== (\w+)\n", Path(__file__).with_name("mistakes.txt").read_text(), flags=re.M)
CASES = dict(zip(PARTS[::2], PARTS[1::2], strict=True))
BASE = CASES.pop("base")


@pytest.mark.parametrize("parser", ["fastest", "python"])
@pytest.mark.parametrize("case", CASES)
def test_each_marked_line_and_no_other_is_reported(case, parser, tmp_path, monkeypatch):
    if parser == "python":
        monkeypatch.setattr(yaml_nodes, "LOADER", yaml.SafeLoader)
    lines = [line.split("#!") for line in CASES[case].splitlines()]
    (tmp_path / "base.yaml").write_text(BASE)
    (tmp_path / "case.yaml").write_text("\n".join(text for text, *_ in lines))
    expected = [(number, mark.strip()) for number, (_, *marks) in enumerate(lines, 1) for mark in marks]

    with pytest.raises(DefinitionError) as raised:
        load(tmp_path)

    found = raised.value.mistakes
    assert [(Path(m.file).name, m.line) for m in found] == [("case.yaml", line) for line, _ in expected], str(
        raised.value
    )
    for line, text in expected:
        assert any(text in mistake.message for mistake in found if mistake.line == line), str(raised.value)


def test_a_file_that_is_not_yaml_hides_no_other_mistake_and_causes_none(tmp_path):
    (tmp_path / "a.yaml").write_text(BASE + "  [")
    (tmp_path / "b.yaml").write_text("scenes:\n  s:\n    features: [item_shows_1h]\n    audit: 2\n")

    with pytest.raises(DefinitionError) as raised:
        load(tmp_path)

    assert [Path(mistake.file).name for mistake in raised.value.mistakes] == ["a.yaml", "b.yaml"]
    assert f"{tmp_path / 'b.yaml'}:4: scenes.s.audit: expected a share from 0 to 1, found 2" in str(
        raised.value
    )
