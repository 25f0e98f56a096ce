import os
import weakref
from contextlib import ExitStack
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Self

from gputime.analyses.model_tables import with_model_tables
from gputime.analyses.origins.breakdown import ASPECTS
from gputime.analyses.report import ReportOptions
from gputime.api.table import Table
from gputime.errors import GputimeError
from gputime.model.selection import Selection
from gputime.profile import profile as stored
from gputime.reports import diff as diffing
from gputime.reports.diff import Diff
from gputime.reports.report import Report, build_report
from gputime.reports.text import TextOptions, report_lines
from gputime.sources.opening import open_profile
from gputime.units import parse_steps
from gputime.viewer.standalone import standalone_page

PathName = str | os.PathLike[str]

_TEXT_WIDTH = 100


class _TableAttribute:
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, profile: "Profile", owner: type | None = None) -> Table:
        return profile.sql(f"FROM {self._name}") if profile is not None else self


class Profile:
    """Made by `gputime.open` and `gputime.record`."""

    def __init__(self) -> None:
        self._resources = ExitStack()
        self._stored: stored.Profile | None = None
        self._absence = ("This recording has not ended.", "Use it after the `with` block.")
        self._pid = os.getpid()
        weakref.finalize(self, _close_in, self._pid, self._resources)

    @cached_property
    def report(self) -> Report:
        """Returns the report, with the sections and names of `gputime report --format json`."""
        return build_report(self._opened, ReportOptions())

    def report_on(
        self,
        *,
        by: str | None = None,
        layer: str | None = None,
        step: int | tuple[int, int] | None = None,
        whole_run: bool = False,
        unfold: bool = False,
        critical_path: bool = False,
    ) -> Report:
        """Returns the report that `gputime report` gives with these options.

        `step` is one step's number, or the first and the last.
        """
        if by is not None and by not in ASPECTS:
            raise GputimeError(
                f"GPU time cannot be grouped by {by!r}.", f"Choose one of {', '.join(ASPECTS)}."
            )
        if step is not None and whole_run:
            raise GputimeError(
                "A report is about chosen steps or the whole run.", "Pass only one of the two."
            )
        steps = (
            None
            if step is None
            else parse_steps("-".join(map(str, step)) if isinstance(step, tuple) else str(step))
        )
        options = ReportOptions(
            Selection(layer=layer),
            unfold=unfold,
            by=by,
            steps=steps,
            whole_run=whole_run,
            critical_path=critical_path,
        )
        return build_report(self._opened, options)

    def sql(self, query: str) -> Table:
        """Returns the result of a query, which must be one SELECT in DuckDB's dialect."""
        return Table(lambda: self._opened, query)

    # The tables of docs/format.md.
    kernels = _TableAttribute()
    copies = _TableAttribute()
    memsets = _TableAttribute()
    graphs = _TableAttribute()
    gpu_work = _TableAttribute()
    origins = _TableAttribute()
    steps = _TableAttribute()
    calls = _TableAttribute()
    ranges = _TableAttribute()
    page_faults = _TableAttribute()
    memory_events = _TableAttribute()
    tensor_events = _TableAttribute()
    collective_calls = _TableAttribute()
    collectives = _TableAttribute()
    openacc = _TableAttribute()
    kernel_lines = _TableAttribute()
    metrics = _TableAttribute()
    samples = _TableAttribute()
    frames = _TableAttribute()
    submodules = _TableAttribute()
    generated_lines = _TableAttribute()
    past_steps = _TableAttribute()
    past_work = _TableAttribute()
    green_contexts = _TableAttribute()
    failed_launches = _TableAttribute()
    overheads = _TableAttribute()
    windows = _TableAttribute()
    devices = _TableAttribute()
    threads = _TableAttribute()
    streams = _TableAttribute()
    allocations = _TableAttribute()
    tensors = _TableAttribute()
    processes = _TableAttribute()
    host_samples = _TableAttribute()

    def close(self) -> None:
        """Removes its temporary files now, rather than when it is collected."""
        self._stored, self._absence = None, ("This profile is closed.", "Open it again.")
        _close_in(self._pid, self._resources)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __str__(self) -> str:
        return "\n".join(map(str, report_lines(self.report, TextOptions(_TEXT_WIDTH))))

    def __repr__(self) -> str:
        return f"<gputime.Profile: {self._stored.name if self._stored else self._absence[0]}>"

    def _repr_html_(self) -> str:
        page, _ = standalone_page(self._opened)
        style = "width: 100%; height: 820px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(page)}"></iframe>'

    @property
    def _opened(self) -> stored.Profile:
        if os.getpid() != self._pid:  # DuckDB's threads are gone, and a query would wait for them
            raise GputimeError("A profile cannot be used after a fork.", "Open it in this process.")
        if not self._stored:
            raise GputimeError(*self._absence)
        return self._stored

    def _open(self, *paths: Path) -> None:
        self._stored = with_model_tables(self._resources.enter_context(open_profile(*paths)))


def open(path: PathName, *more: PathName) -> Profile:
    """Opens a recording, or other tools' files as the ranks of one job."""
    profile = Profile()
    profile._open(*map(Path, (path, *more)))
    return profile


def diff(old: Profile | PathName, new: Profile | PathName) -> Diff:
    """Compares the steps, the memory and the kernels, as `gputime diff` does."""
    before, after = (each if isinstance(each, Profile) else open(each) for each in (old, new))
    return diffing.diff(before._opened, after._opened)


def _close_in(pid: int, resources: ExitStack) -> None:
    if os.getpid() == pid:  # a forked child must leave its parent's files alone
        resources.close()
