"""What the report must say of the programs with planted stalls, whether they are fresh or stored."""

from tests.building import TESTS
from tests.running import line_of

_REAL = TESTS / "gpu/programs/real"
# The cause of each, and words that the finding must have.
STALLS = {
    "decoding": ("data_loading", "in the main process"),
    "workers": ("data_loading", "Its 1 worker was busy"),
    "garbage": ("garbage_collection", "collected garbage"),
    "checkpoint": ("file_io", "torch.save"),
    "gil": ("gil", "count_words"),
    "queue": ("waiting", "Queue.get"),
    "socket": ("waiting", "waited"),
}
COMPILERS = {"torch": ("torch.compile", "Head.forward"), "triton": ("Triton", "doubled")}
# With workers, the first two are the same program.
CASES = [(each, False) for each in (*STALLS, *COMPILERS)]
CASES += [(each, True) for each, _ in CASES[1:]]


def command(name, fixed):
    return [_REAL / ("stalls.py" if name in STALLS else "recompiling.py"), name, *["fixed"] * fixed]


def check_report(name, fixed, run):
    findings = run.report["findings"]
    if fixed:
        assert {"idle_gaps", "compilation"}.isdisjoint(run.findings)
        return
    program, top = command(name, fixed)[0], findings[0]
    marked = "# decoding, workers" if name == "workers" else f"  # {name}"
    assert top["place"] == f"{program.name}:{line_of(program, marked)}"
    if name in COMPILERS:
        evidence = top["evidence"]
        assert (top["id"], evidence["compiler"], evidence["function"]) == (
            "compilation",
            *COMPILERS[name],
        )
        assert (evidence["times_compiled"], evidence["after_warm_up"]) == (6, 5)
        assert "idle_gaps" not in run.findings
    else:
        cause, words = STALLS[name]
        assert (top["id"], top["cause"]) == ("idle_gaps", cause)
        assert words in top["message"]
    if name == "checkpoint":
        assert not [each for each in findings[1:] if each["place"] == top["place"]]
