"""Files as servers, mergers and other profilers really leave them. Times are in microseconds."""

import csv
import io
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from gputime.errors import GputimeError
from gputime.importers.nsys import report as nsys_report
from gputime.model.kernel_kinds import is_communication
from tests.importers.samples import NCU_CSV, NCU_TEXT, NSYS_CSV, TOTALS, jax_trace
from tests.profiles import MS, SHARED, needs_shared, totals
from tests.running import by_name, flat, gputime

NCCL = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL"
NCU = next(
    (each.parents[2] / "ncu" for each in map(Path, filter(None, [shutil.which("nsys")]))),
    Path("none"),
)
needs_ncu = pytest.mark.skipif(
    not NCU.is_file(), reason="no Nsight Compute, with its sample reports"
)


def event(category, name, start, duration, pid=100, **arguments):
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": pid,
        "tid": 7,
        "ts": start,
        "dur": duration,
        "args": arguments,
    }


def launched(name, id, at, start, duration, pid=100, gpu=0, stream=7, **more):
    return [
        event("cuda_runtime", "cudaLaunchKernel", at, 5, pid, correlation=id),
        event(
            "kernel", name, start, duration, gpu, correlation=id, device=0, stream=stream, **more
        ),
    ]


def steps(rank=0, prefix=None, first=1000, all_reduce=NCCL, name="layer"):
    """Ten steps of 10 ms. Rank 2 computes for 3 ms longer, and the others wait for it."""
    pid, gpu = (100 + rank, 0) if prefix is None else (f"{prefix} {100 + rank}", f"{prefix} 0")
    own, events = 9000 if rank == 2 else 6000, []
    for step in range(10):
        now = first + 10_000 * step
        events.append(event("user_annotation", f"ProfilerStep#{step}", now, 9990, pid))
        events += launched(name, 2 * step + 1, now + 1, now + 20, own, pid, gpu)
        shape = {"grid": [36, 1, 1], "block": [512, 1, 1]}
        events += launched(
            all_reduce, 2 * step + 2, now + 10, now + 20 + own, 10_000 - own, pid, gpu, **shape
        )
    return events


@pytest.fixture
def write(tmp_path):
    def trace(name, events, rank=None, size=4):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        about = {"deviceProperties": [{"id": 0, "numSms": 132}]}
        about |= {} if rank is None else {"distributedInfo": {"rank": rank, "world_size": size}}
        path.write_text(
            events if isinstance(events, str) else json.dumps(about | {"traceEvents": events})
        )
        return path

    return trace


def straggler(job):
    found = job.report["ranks"]["straggler"]
    return found and (found["rank"], found["extra_ns"])


def test_time_that_went_to_work_from_before_the_trace_is_left_out(write, load):
    events = launched("tiny", 1, 10, 20, 5, stream=9) + launched("decode", 2, 100, 200_000, 10_000)
    file = load(write("t.json", events))

    assert file.report["accounting"][0]["wall_ns"] == 10_005_000
    assert "For 200 ms at the start" in file.notes["earlier_work"]["message"]
    assert file.findings == {}


@pytest.mark.parametrize(
    "before",
    [
        launched("other", 1, 10, 20, 199_900, stream=9),
        [event("cuda_runtime", "cudaMalloc", 10, 20, correlation=1)],
    ],
    ids=["it waits for another stream", "the trace began with the program"],
)
def test_other_late_starts_are_not_earlier_work(write, load, before):
    file = load(write("t.json", before + launched("decode", 2, 100, 200_000, 10_000)))

    assert "earlier_work" not in file.notes
    assert file.report["accounting"][0]["wall_ns"] == 209_990_000


@pytest.mark.parametrize(
    "all_reduce",
    [
        NCCL,
        "void vllm::cross_device_reduce_2stage<__nv_bfloat16, 4>(vllm::RankData*)",
        "void deep_ep::intranode::combine<__nv_bfloat16, 8, 768>(int)",
        "void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(int)",
        "nvshmemi_barrier_on_stream_kernel_threadgroup",
        "mscclKernel_Sum_half_Simple",
    ],
)
def test_every_librarys_collectives_are_communication(write, load, all_reduce):
    job = load(
        *(write(f"r{rank}.json", steps(rank, all_reduce=all_reduce), rank) for rank in range(4))
    )

    assert straggler(job) == (2, 30 * MS)
    assert "small_grid" not in job.findings
    assert not is_communication("void my_reduce_kernel<float>(float*)")


@pytest.mark.parametrize("label", ["[TP0{}]", "rank {}:", "[TP0{0}-DP00]"])
def test_a_merged_trace_is_its_ranks(write, load, label):
    job = load(
        write(
            "m.json",
            [each for rank in range(4) for each in steps(rank, label.format(rank))],
            rank=0,
        )
    )

    assert (job.problems, job.count("kernels"), straggler(job)) == ({}, 80, (2, 30 * MS))
    assert by_name(job.report["ranges"])["ProfilerStep#3"]["gpu_ns"] == 40 * MS


def test_a_merged_file_beside_the_ranks_own_is_passed_over(write, load, tmp_path):
    for rank in range(4):
        write(f"TP-{rank}.json", steps(rank), rank)
    write(
        "merged.json", [each for rank in range(4) for each in steps(rank, f"[TP0{rank}]")], rank=0
    )
    job = load(tmp_path)

    assert (job.count("kernels"), straggler(job)) == (80, (2, 30 * MS))
    assert "merged.json" in job.notes["merged_file_passed_over"]["message"]


def test_the_files_of_one_process_are_its_windows(write, load, tmp_path):
    for cycle in (1, 2):
        write(f"node_100.170000000{cycle}000000000.pt.trace.json", steps(first=cycle * 10**6))
    file = load(tmp_path)

    assert (file.count("processes"), file.count("windows"), file.report["ranks"]) == (1, 2, None)
    assert (file.problems, file.report["step"]["steps"], file.report["step"]["mean_ns"]) == (
        {},
        18,
        10 * MS,
    )


def test_equal_pids_on_two_hosts_stay_two_ranks(write, load, tmp_path):
    for host in (1, 2):
        write(f"node{host}_100.1700000000000000000.pt.trace.json", steps(first=1000 + host))

    assert load(tmp_path).report["ranks"]["count"] == 2


def test_the_stated_size_of_the_job_shows_who_is_missing(write, load):
    job = load(*(write(f"r{rank}.json", steps(rank), rank) for rank in (0, 2, 3)))

    assert job.report["ranks"]["missing"] == [1]
    assert any(each.startswith("3 of 4 ranks:") for each in job.lines())


def test_a_front_end_is_no_rank(write, load, tmp_path):
    write("a_front.json", [event("python_function", "engine.py(10): generate", 10, 5, pid=90)])
    for rank in (0, 1):
        write(f"worker{rank}.json", steps(rank))
    alone = json.loads(gputime("report", tmp_path, "--ranks", "--format", "json").stdout)

    assert [each["rank"] for each in load(tmp_path).report["ranks"]["times"]] == [0, 1]
    assert alone["ranks"]["count"] == 2


def test_a_folder_of_folders_names_those_to_open(write, load, tmp_path):
    write("plugins/profile/today/host.trace.json", steps())
    write("logs/out.txt", "loss 0.5")

    with pytest.raises(GputimeError) as refusal:
        load(tmp_path).profile  # noqa: B018
    assert str(refusal.value).endswith(
        f"Open one of the folders in it: {tmp_path}/plugins/profile/today."
    )


def test_jax_has_shapes_layers_and_no_double_counting(write, load):
    file = load(write("t.json", jax_trace()))

    assert (file.report["run"]["source"], totals(file.profile), file.problems) == (
        "JAX trace",
        TOTALS,
        {},
    )
    assert file.rows("SELECT DISTINCT grid_x, block_x, registers FROM kernels") == [(4096, 256, 16)]
    assert file.rows("SELECT layer, phase, operator FROM origins WHERE layer NOT NULL") == [
        ("Net > Dense_0", "backward", "mul")
    ]
    assert file.rows("SELECT name FROM ranges") == [("train",)]


def test_events_after_the_end_make_it_incomplete(write, load):
    whole = json.dumps({"traceEvents": steps()})
    file = load(
        write("t.json", json.dumps({"traceEvents": steps()[:20]}) + whole[len(whole) // 2 :])
    )

    assert "more events after its end" in file.problems["cut_off"]["message"]
    assert file.count("kernels") == 8


def test_a_record_that_spans_later_ones_gets_a_note(write, load):
    events = [
        each
        for id in range(1, 101)
        for each in launched("k", id, 100 * id, 100 * id + 10, 10**6 if id == 11 else 90)
    ]

    assert (
        "lasts 1.00 s and spans 89 later"
        in load(write("t.json", events)).notes["overlong_record"]["message"]
    )
    assert load(write("sound.json", steps())).notes == {}


def test_kernels_with_the_id_0_are_not_lost(write, load):
    events = steps()
    for each in events:
        if each["name"] == "layer":
            each["args"]["correlation"] = 0
    file = load(write("t.json", events))

    assert (file.problems, file.count("kernels")) == ({}, 20)
    assert "10 kernels" in file.notes["untied_kernels"]["message"]


@pytest.mark.parametrize("is_cut", [True, False])
def test_missing_work_is_not_taken_for_idle_time(write, load, is_cut):
    events = sorted(steps(), key=lambda each: each["name"] == "layer")
    text = json.dumps({"traceEvents": events[:-10]})
    file = load(write("t.json", text[:-2] if is_cut else text))

    assert file.problems
    assert file.findings == {}


def test_an_empty_nsys_export_gives_its_own_reason(load, tmp_path):
    reason = (
        "Installed CUDA driver version (13.2) is not supported by this build of Nsight Systems."
    )
    with closing(sqlite3.connect(tmp_path / "r.sqlite")) as database, database:
        database.executescript(
            "CREATE TABLE StringIds(id, value); CREATE TABLE DIAGNOSTIC_EVENT(text);"
        )
        database.executescript("CREATE TABLE TARGET_INFO_SESSION_START_TIME(utcEpochNs);")
        database.executemany(
            "INSERT INTO DIAGNOSTIC_EVENT VALUES (?)", [("No CUDA events collected.",), (reason,)]
        )

    assert (
        load(tmp_path / "r.sqlite")
        .problems["no_gpu_work"]["message"]
        .endswith(f"nsys said: {reason}")
    )


def resaved(text, delimiter, number):
    saved = io.StringIO()
    for row in csv.reader(io.StringIO(text)):
        csv.writer(saved, delimiter=delimiter).writerow(
            number(cell) if cell.replace(",", "").replace(".", "").isdigit() else cell
            for cell in row
        )
    return saved.getvalue()


def german(cell):
    return cell.translate(str.maketrans(",.", ".,"))


def test_nsys_csv_in_another_locale_and_after_a_spreadsheet(write, load):
    assert totals(load(write("de.csv", resaved(NSYS_CSV, ";", german))).profile) == TOTALS
    rounded = load(write("e.csv", NSYS_CSV.replace("1100750.000", "1.10E+06")))
    assert "line 5: '1.10E+06' has lost its last digits" in rounded.problems["skipped"]["message"]


@pytest.mark.parametrize(
    "text",
    [NCU_CSV, NCU_TEXT, resaved(NCU_CSV, ",", german), NCU_TEXT.replace("2,016", "2.016").replace("1,696", "1.696")
     .replace("61.50", "61,50").replace("1,376.25", "1.376,25").replace("3.20", "3,20")],
    ids=["csv", "text", "German csv", "German text"],
)  # fmt: skip
def test_ncu_counters_are_in_base_units(write, load, text):
    file = load(write("ncu.txt", text))

    (kernel,) = file.report["counters"]["kernels"]
    means = {
        name: (each["mean"], each["unit"])
        for name, each in kernel["metrics"].items()
        if name != "Waves Per SM"
    }
    assert means == {
        "duration": (1856, "nsecond"),
        "Memory Throughput": (61.5, "percent"),
        "Memory Throughput (byte/second)": (1376.25e9, "byte/second"),
    }
    assert (file.problems, file.report["step"], "no_timeline" in file.notes) == ({}, None, True)


@needs_ncu
@pytest.mark.parametrize(
    "options", ["", "--csv", "--page raw", "--csv --page raw", "--print-units base"]
)
def test_ncus_real_output_agrees_with_its_report(load, tmp_path, options):
    report = NCU.parent / "extras/samples/sharedBankConflicts/transposeCoalesced.ncu-rep"
    (tmp_path / "out").write_bytes(
        subprocess.check_output([NCU, "--import", report, *options.split()])
    )
    exact, printed = load(report), load(tmp_path / "out")

    shape = "SELECT name, grid_x, grid_y, block_x, block_y, registers, stream FROM kernels"
    assert (printed.rows(shape), printed.problems) == (exact.rows(shape), {})
    assert totals(printed.profile) == pytest.approx(totals(exact.profile), rel=0.004)
    rate = "SELECT value FROM metrics WHERE name IN ('dram__bytes.sum.per_second', 'Memory Throughput (byte/second)')"
    assert printed.value(rate) == pytest.approx(exact.value(rate), rel=1e-4)


def test_a_damaged_ncu_report_is_refused(tmp_path):
    (tmp_path / "a.ncu-rep").write_bytes(b"NVR\0" + bytes(range(256)))
    result = gputime("report", tmp_path / "a.ncu-rep")

    assert (result.returncode, "--csv --page raw" in flat(result.stderr)) == (2, True)


def test_nsys_is_found_where_it_is_installed(tmp_path, monkeypatch):
    for release in ("2024.5.1", "2024.10.1"):
        program = tmp_path / f"nsight-systems-{release}/target-linux-x64/nsys"
        program.parent.mkdir(parents=True)
        program.touch(0o755)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setattr(nsys_report, "_ROOTS", ())

    assert nsys_report.find_nsys() == str(program)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        (
            "results.json",
            '{"traceEvents":[{"args":{"name":"CPU HIP API"},"ph":"M","pid":2}]}',
            "rocprof",
        ),
        ("host.xplane.pb", "\n\x10\x12\x09/host:CPU\0\0", ".trace.json.gz"),
        ("p.hatchet", '[{"children": [], "frame": {"name": "ROOT"}}]', "Proton"),
        ("t.txt", " Start (ns)  Duration (ns)  CorrId  GrdX  GrdY", "--format csv"),
        ("t.json.zst", "(\x01/\0", "Unpack it"),
    ],
)
def test_other_tools_files_are_refused_by_name(write, load, name, content, words):
    with pytest.raises(GputimeError, match=words):
        load(write(name, content)).profile  # noqa: B018


@needs_shared
@pytest.mark.parametrize("name", ["sglang-decode", "vllm-piecewise"])
def test_real_servers_are_busy(load, name):
    (account,) = load(SHARED / f"serving/{name}.json.gz").report["accounting"]

    assert account["parts"]["kernels"] > 0.9 * account["wall_ns"]
