import pytest

from tests.running import clean_environment, gputime


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("rep", ["plain,report"]),
        ("./ap", ["file,./ap"]),
        ("python tra", ["file,tra"]),
        ("run ./ap", ["file,./ap"]),
        ("--force ./ap", ["file,./ap"]),
        ("-o ba", ["file,ba"]),
        ("doctor ./ap", ["file,./ap"]),
        ("--sam", ["plain,--sample-gpu"]),
        ("--vers", ["plain,--version"]),
        ("--calls n", ["plain,none"]),
    ],
)
def test_tab_completes_with_and_without_the_word_run(line, offered):
    words = {"COMP_WORDS": f"gputime {line}", "COMP_CWORD": len(line.split())}
    result = gputime(env=clean_environment(_GPUTIME_COMPLETE="bash_complete", **words))

    assert result.stdout.split() == offered


def test_help_as_a_word_leads_to_the_flag():
    assert "`gputime --help`" in gputime("help").stderr
