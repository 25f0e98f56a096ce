from tests.profiles import kernel
from tests.running import flat, gputime


def samples(*values):
    return [
        (
            "samples",
            {"name": "sm_active", "start_ns": 10 * at, "end_ns": 10 * at + 10, "value": value},
        )
        for at, value in enumerate(values)
    ]


def test_samples_count_from_a_windows_start_to_the_end_of_its_work(make):
    windowed = [("windows", {"start_ns": 10, "end_ns": 15}), kernel(12, 30), *samples(1, 50, 70, 2)]
    made = make(windowed, samples(1, 3))

    assert [each["mean"] for each in made.report["samples"]] == [60, 2]


def test_nvprofs_section_on_power_keeps_to_the_windows_too(make):
    rows = [(table, row | {"name": "power", "device": 0}) for table, row in samples(1, 50, 70, 2)]
    made = make([("windows", {"start_ns": 10, "end_ns": 30}), kernel(12, 30), *rows])

    result = gputime("nvprof", "-i", made.path)
    assert "Power (mW) 2 60000.00" in flat(result.stdout + result.stderr)


def test_the_whole_gpus_samples_are_not_shown_as_one_kernels(make):
    made = make([kernel(12, 30), *samples(1, 50)])

    assert "sm_active" in flat(gputime("report", made.path).stdout)
    assert "sm_active" not in flat(gputime("report", made.path, "--kernel", "k").stdout)
