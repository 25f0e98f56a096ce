import pytest

from tests.fuzzing import fuzz_text
from tests.importers.samples import TEXTS


@pytest.mark.parametrize("format", TEXTS)
def test_a_mutated_file_gives_a_report_or_a_clear_refusal(tmp_path, format):
    assert fuzz_text(format, rounds=20, seed=0, folder=tmp_path) >= 10
