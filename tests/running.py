"""Runs gputime as its users do, and reads back what it stored."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import StringIO
from pathlib import Path

from gputime.analyses.model_tables import with_model_tables
from gputime.analyses.report import ReportOptions
from gputime.reports.machine import write_report_json
from gputime.reports.report import build_report
from gputime.reports.text import TextOptions, report_lines
from gputime.sources.opening import open_profile

GPUTIME = [sys.executable, "-m", "gputime"]
_INHERITED_STATE = (
    "SLURM_",
    "PMI",
    "OMPI_COMM",
    "TORCHELASTIC",
    "GPUTIME_",
    "CUDA_GPUTIME_",
    "RANK",
    "PBS_",
    "PALS_",
    "LSB_",
    "FLUX_",
    "COLUMNS",
    "FORCE_COLOR",
)


def clean_environment(**added):
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(_INHERITED_STATE)
    }
    return kept | {name: str(value) for name, value in added.items()}


def gputime(*arguments, env=None, timeout=120, **options):
    return subprocess.run(
        [*GPUTIME, *map(str, arguments)],
        env=env or clean_environment(),
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )


def report_of(profile, options=None):
    stream = StringIO()
    write_report_json(build_report(profile, options or ReportOptions()), None, stream)
    return json.loads(stream.getvalue())


def by_name(rows):
    return {row["name"]: row for row in rows}


def line_of(path, text):
    return next(
        number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line
    )


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def flat(text):
    return " ".join(text.split())


@dataclass
class Recorded:
    path: Path
    result: subprocess.CompletedProcess | None
    resources: ExitStack
    more_paths: tuple = ()
    options: ReportOptions = field(default_factory=ReportOptions)

    @cached_property
    def profile(self):
        return with_model_tables(
            self.resources.enter_context(open_profile(self.path, *self.more_paths))
        )

    @cached_property
    def report(self):
        return report_of(self.profile, self.options)

    def with_options(self, **options):
        return replace(self, options=ReportOptions(**options))

    @cached_property
    def whole_run(self):
        return self.with_options(whole_run=True)

    @property
    def problems(self):
        return {problem["id"]: problem for problem in self.report["capture"]["problems"]}

    @property
    def findings(self):
        return {finding["id"]: finding for finding in self.report["findings"]}

    @property
    def notes(self):
        return {note["id"]: note for note in self.report["capture"]["notes"]}

    @property
    def text(self):
        return flat(self.result.stderr)

    def lines(self, width=100):
        report = build_report(self.profile, self.options)
        return [str(line) for line in report_lines(report, TextOptions(width, just_recorded=True))]

    def rows(self, sql):
        return self.profile.rows(sql)

    def value(self, sql):
        return self.profile.row(sql)[0]

    def count(self, rows):
        return self.value(f"SELECT count(*) FROM {rows}")


@dataclass
class Recorder:
    folder: Path
    environment: dict
    options: tuple
    resources: ExitStack
    runs: int = 0

    def script(self, source, name="program.py"):
        path = self.folder / name
        path.write_text(textwrap.dedent(source))
        return [sys.executable, path]

    def python(self, source, *options, **keywords):
        return self.run(self.script(source), *options, **keywords)

    def run(self, command, *options, status=0, env=None, **keywords):
        path = self._next_path()
        result = gputime(
            *self.options, "-o", path, *options, *command,
            env=self.environment | (env or {}), cwd=self.folder, **keywords,
        )  # fmt: skip
        assert result.returncode == status, result.stderr
        assert "Cannot report" not in result.stderr or not path.exists(), result.stderr
        return Recorded(path, result, self.resources)

    def start(self, command, *options, path=None, env=None, inside=()):
        """The launcher, in a process group of its own, and its profile's path."""
        path = path or self._next_path()
        launcher = subprocess.Popen(
            [*inside, *GPUTIME, *map(str, [*self.options, "-o", path, *options, *command])],
            env=self.environment | (env or {}),
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # `&` ignores it
        )
        self.resources.callback(_end_group, launcher)
        return launcher, path

    def open(self, path):
        return Recorded(path, None, self.resources)

    def _next_path(self):
        self.runs += 1
        return self.folder / f"run{self.runs}.gputime"


def _end_group(launcher):
    if launcher.poll() is None:
        os.killpg(launcher.pid, 9)
        launcher.wait()
