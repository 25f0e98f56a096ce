"""The Jacobi example, and what its report must say."""

from tests.building import ROOT
from tests.running import line_of

JACOBI = ROOT / "examples" / "jacobi.c"
REACHED = {
    (str(JACOBI), line_of(JACOBI, "acc data"), "data"): 1,
    (str(JACOBI), line_of(JACOBI, "// average"), "compute"): 50,
    (str(JACOBI), line_of(JACOBI, "// store"), "compute"): 50,
    (str(JACOBI), line_of(JACOBI, "acc update"), "update"): 5,
}


def regions_of(run):
    return {(each["file"], each["line"], each["kind"]): each for each in run.report["openacc"]}
