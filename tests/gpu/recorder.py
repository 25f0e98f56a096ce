"""Records programs on the real GPU, each in its turn."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from gputime.analyses.report import ReportOptions
from gputime.model.selection import Selection
from gputime.profile.folder import read_invocations
from tests.gpu.turns import Gpu
from tests.running import GPUTIME, Recorded, Recorder, report_of


@dataclass
class GpuRecorder(Recorder):
    gpu: Gpu = field(kw_only=True)

    def run(self, command, *options, status=0, env=None, **keywords):
        """The turn ends with the program, so gputime's report overlaps the next test's turn."""
        path = self._next_path()
        result = self.gpu.run(
            command,
            under=[*GPUTIME, *self.options, "-o", path, *options],
            is_done=lambda: any(each.status is not None for each in read_invocations(path)),
            env=self.environment | (env or {}),
            cwd=self.folder,
            **keywords,
        )
        assert result.returncode == status, result.stderr
        assert "Cannot report" not in result.stderr or not path.exists(), result.stderr
        return Recorded(path, result, self.resources)

    def run_each(self, commands, *options):
        """Starts the programs together, so that their imports overlap. Each has its own turn."""
        first, self.runs = self.runs, self.runs + len(commands)

        def run(number, command):
            return replace(self, runs=first + number, gpu=self.gpu.another()).run(command, *options)

        with ThreadPoolExecutor(len(commands)) as pool:
            return list(pool.map(run, range(len(commands)), commands))

    def start(self, *arguments, **keywords):
        assert self.gpu.is_held_alone, "start a program inside `with gpu.turn():`"
        return super().start(*arguments, **keywords)


def findings_without_the_wait(run):
    """Returns the findings, by id, as if the program had not waited for its turn.

    The wait lengthens the start-up, and some findings need a share of the whole wall time. The
    program makes no CUDA call until after the wait, so cutting that much off the start loses nothing.
    """
    options = ReportOptions(selection=Selection(from_ns=run.result.waited_ns or None))
    return {each["id"]: each for each in report_of(run.profile, options)["findings"]}
