"""--every, --keep-last, and the change of a long run's step time."""

import os
import random
import re
import select
import signal

import pytest

from gputime.analyses.history import keeper
from gputime.profile import folder as layout
from gputime.profile.database import connect
from tests.looping import LOOP
from tests.profiles import MS
from tests.running import flat, gputime, line_of, wait_for
from tests.staging import Stage


def test_every_records_and_samples_once_in_each_period(record):
    run = record.run([*record.script(LOOP), "4.2", "99"], "--every", "1s", "--duration", "0.3s")

    starts, lengths = zip(
        *run.rows(
            "SELECT start_ns, end_ns - start_ns FROM windows WHERE start_ns > 0.5e9 AND end_ns > 0 ORDER BY 1"
        ),
        strict=True,
    )
    assert [round(each / 1e9) for each in starts[:3]] == [1, 2, 3]
    assert sorted(lengths)[1] == pytest.approx(0.3e9, abs=0.1e9)
    assert run.report["capture"]["complete"]
    assert run.report["step"]["parts"]["kernels"] == pytest.approx(16 * MS, rel=0.02)
    assert run.count("host_samples WHERE start_ns > 3e9") > 10
    assert run.count("host_samples WHERE start_ns % 1e9 BETWEEN 0.55e9 AND 0.95e9") == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--every", "1s"], "needs a --duration that is shorter"),
        (["--every", "1s", "--duration", "2s"], "needs a --duration that is shorter"),
        (["--keep-last", "10ms"], "at least 1s"),
        (["--keep-last", "1s", "--metrics", "ipc"], "would drop them"),
    ],
)
def test_options_that_cannot_work_are_refused(options, words):
    result = gputime(*options, "true")

    assert (result.returncode, words in flat(result.stderr)) == (125, True)


def test_keep_last_survives_a_kill_with_its_names_and_finds_a_change_that_it_dropped(record):
    run = record.run([*record.script(LOOP), "14", "6", "kill"], "--keep-last", "2s", status=-9)

    program, (first_ns, last_ns) = (
        record.folder / "program.py",
        run.rows("SELECT min(start_ns), max(end_ns) FROM kernels")[0],
    )
    assert 2e9 <= last_ns - first_ns < 7e9
    assert set(run.problems) - {"missing_kernels"} == {"ended_early"}
    assert (
        "only_the_last" in run.notes
        and "CUPTI gave no reason" not in run.text
        and "Start-up" not in run.text
    )
    assert dict(
        run.rows("SELECT DISTINCT name, line FROM origins WHERE name <> 'second' AND line NOT NULL")
    ) == {name: line_of(program, f"# {name}") for name in ("first", "captured")}
    assert run.rows("SELECT bytes FROM allocations") == [(5_000_000,)]
    assert run.report["capture"]["counts"]["kernels"] == run.count("kernels")
    assert run.value("SELECT name FROM devices") == "Double GPU"
    assert run.value("SELECT sum(total_ns) FROM past_steps") == pytest.approx(first_ns, rel=0.25)
    change = run.report["step_change"]
    assert (change["name"], change["own_change_ns"]) == ("second", pytest.approx(10 * MS, rel=0.02))
    assert change["time_ns"] - run.value("SELECT min(start_ns) FROM past_steps") == pytest.approx(
        6e9, abs=0.3e9
    )
    assert "second takes 10.0 ms more" in run.text

    gputime("export", run.path, "--to", "gputime", "-o", copy := record.folder / "copy.gputime")
    assert record.open(copy).report["step_change"] == change


def test_a_job_can_be_read_while_its_past_is_dropped_and_a_hang_keeps_what_led_to_it(record):
    launcher, path = record.start([*record.script(LOOP), "7", "99", "hang"], "--keep-last", "1s")
    wait_for(lambda: path.exists() and layout.process_folders(path))
    while not select.select([launcher.stdout], [], [], 0.05)[0]:
        assert set(record.open(path).problems) <= {"still_running"}

    (folder,) = layout.process_folders(path)
    wait_for(
        lambda: (
            record.open(path).value("SELECT max(end_ns) FROM processes WHERE cupti NOT NULL") > 11e9
        )
    )
    assert layout.last_dropped(folder) >= 0
    assert record.open(path).count("kernels") > 100


def record_with_a_stopped_launcher(record, *arguments):
    launcher, path = record.start([*record.script(LOOP), *arguments], "--keep-last", "1s")
    wait_for(lambda: path.exists() and layout.process_folders(path))
    os.kill(launcher.pid, signal.SIGSTOP)
    launcher.stdout.readline()
    os.kill(launcher.pid, signal.SIGCONT)
    assert launcher.wait(120) == 0
    return record.open(path)


def test_a_small_backlog_loses_no_step(record):
    run = record_with_a_stopped_launcher(record, "6", "99")

    assert run.value("SELECT sum(total_ns) FROM past_steps") > 3e9


def test_a_large_backlog_that_would_be_dropped_is_not_converted(record):
    run = record_with_a_stopped_launcher(record, "6", "99", "flood")

    assert run.problems == {}
    assert 1e9 <= run.value("SELECT max(end_ns) - min(start_ns) FROM kernels") < 3e9
    assert run.value("SELECT coalesce(sum(total_ns), 0) FROM past_steps") < 3e9
    assert run.count("origins WHERE name = 'captured' AND line IS NULL") == 0


def test_the_summary_of_the_past_stays_bounded_and_loses_no_step(tmp_path, monkeypatch):
    monkeypatch.setattr(keeper, "_MOST_STEP_ROWS", 50)
    with connect(tmp_path) as database:
        database.execute(
            "CREATE TABLE past (start_ns BIGINT, end_ns BIGINT, steps BIGINT, total_ns BIGINT)"
        )
        for first in range(0, 3000, 30):
            new = f"SELECT range * 10, range * 10 + 10, 1, 10 FROM range({first}, {first + 30})"
            database.execute(
                f"CREATE OR REPLACE TABLE past AS {keeper._coarser_steps(f'FROM past UNION ALL {new}')}"
            )
        totals = database.execute(
            "SELECT count(*), max(steps), sum(steps), sum(total_ns) FROM past"
        ).fetchone()

    assert totals == (47, 64, 3000, 30_000)


def long_run(slowed=lambda stage, step: 0, paused=lambda step: 0):
    stage, chance = Stage(), random.Random(0)
    for step in range(200):
        with stage.range("step"), stage.layer("Model", 1):
            for instance, name in enumerate(("attention", "mlp"), 2):
                with stage.layer(name.title(), instance, 1, name):
                    stage.launch("k", 30_000 + chance.randrange(3000) + slowed(name, step))
            stage.pause(paused(step))
    return stage.rows


def test_a_lasting_change_has_its_time_and_its_layer(make):
    run = make(long_run(slowed=lambda name, step: 20_000 * (name == "mlp" and step >= 130)))

    change = run.report["step_change"]
    assert change["time_ns"] == run.value("SELECT start_ns FROM steps WHERE step = 130")
    assert (change["layer"], change["own_change_ns"]) == (
        "Model > mlp (Mlp)",
        pytest.approx(20 * MS, rel=0.05),
    )


def test_a_change_in_the_idle_time_is_not_blamed_on_a_layer(make):
    run = make(long_run(paused=lambda step: 30_000 * (step >= 60)))

    assert run.report["step_change"]["layer"] is None
    assert re.search(r"the GPU is idle for (29|30)\.\d ms more", flat(" ".join(run.lines())))


@pytest.mark.parametrize(
    "paused",
    [
        lambda step: 0,
        lambda step: 10**6 * (step % 25 == 0),
        lambda step: 40_000 * (90 <= step < 120),
    ],
    ids=["noise", "checkpoints", "a passing slowdown"],
)
def test_what_does_not_last_is_no_change(make, paused):
    assert make(long_run(paused=paused)).report["step_change"] is None
