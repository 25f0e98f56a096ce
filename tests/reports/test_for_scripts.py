"""The JSON Schemas, the short form and Markdown."""

import json
import runpy
from pathlib import Path

import jsonschema
import pytest

from tests.building import ROOT, TESTS
from tests.profiles import RECORDINGS, kernel, span
from tests.running import gputime

PROFILES = [
    *(
        RECORDINGS / f"{each}.zip"
        for each in ("llama_operators", "stall_workers", "planted_flax", "sort_once")
    ),
    TESTS / "profile/stored/profile-1.zip",
]


def schema(name):
    return json.loads((ROOT / f"docs/{name}.schema.json").read_text())


@pytest.mark.parametrize("name", ["report", "diff"])
def test_the_schemas_are_current(name):
    script = runpy.run_path(ROOT / "scripts/write_json_schemas.py")

    assert json.loads(script["schema_text"](name)) == schema(name)


@pytest.mark.parametrize("path", PROFILES, ids=lambda path: Path(path).stem)
def test_outputs_fit_the_schemas_and_explain_each_null(path):
    report, diff = (
        json.loads(gputime(*words, "--format", "json").stdout)
        for words in (["report", path], ["diff", PROFILES[0], path])
    )

    jsonschema.validate(report, schema("report"))
    jsonschema.validate(diff, schema("diff"))
    assert set(report["why_null"]) == {key for key, value in report.items() if value is None}


def test_the_short_form_is_short_and_agrees(load):
    text = gputime("report", PROFILES[2], "--format", "json-short").stdout

    short, whole = json.loads(text), load(PROFILES[2]).report
    assert len(text) < 5000
    assert short["step"]["mean_ns"] == whole["step"]["mean_ns"]
    assert [each["id"] for each in short["findings"]] == [each["id"] for each in whole["findings"]]
    assert [each["ns"] for each in short["gpu"]] == [
        each["ns"] for each in whole["step"]["gpu"][:8]
    ]


def test_markdown_has_the_report_and_keeps_names_as_text(make):
    name = "<img src=x> | @someone [a](http://b) `c`"
    rows = [kernel(0, 10**6, name), span(10**6, 9 * 10**6, name), kernel(9 * 10**6, 10**7, name)]
    text = gputime("report", make(rows).path, "--format", "markdown", "--full-names").stdout

    assert "**Capture complete.**" in text
    assert "| `` <img src=x> \\| @someone [a](http://b) `c` `` | 100.0% | 2.00 ms |" in text
    assert r"in range '\<img src=x\> \| @&#8203;someone \[a\](http\://b) \`c\`'" in text
    assert "█" not in text
