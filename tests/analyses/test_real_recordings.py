"""Steps and origins on recordings of tests/gpu/programs/real, made on an H100 and an H200.

`printed.json` has what each program printed in that run. For `llama_operators` it has the count of
PyTorch's flop counter instead. scripts/bundle_recording.py packs a new recording.
"""

import json
import re
import subprocess
import sys
import zipfile

import pytest

import gputime
from gputime.model.selection import Selection
from gputime.profile.schema import TABLES
from tests import real_programs, stalls
from tests.building import ROOT, TESTS
from tests.profiles import RECORDINGS
from tests.running import line_of

PRINTED = json.loads((RECORDINGS / "printed.json").read_text())


@pytest.mark.parametrize("name", real_programs.PROGRAMS)
def test_steps_and_origins(stored, name):
    run = stored(name)

    real_programs.check_steps_and_origins(name, run, PRINTED[name])
    assert len(run.lines()) <= 45


@pytest.mark.parametrize("name", ["planted_eager", "planted_graph", "planted_compiled"])
def test_backward_products_go_to_the_lines_of_their_layers(stored, name):
    program = TESTS / "gpu/programs/real/planted.py"
    lines = stored(name).rows(
        """SELECT DISTINCT line FROM origins JOIN steps USING (process, device, step)
        WHERE NOT warm_up AND phase = 'backward' AND origins.kind = 'matrix product' ORDER BY line"""
    )

    assert lines == [(line_of(program, "self.up(x)"),), (line_of(program, "self.down(hidden)"),)]


def test_compiling_does_not_seem_to_move_time_from_a_layer_to_its_block(stored):
    with (
        gputime.open(stored("planted_eager").path) as old,
        gputime.open(stored("planted_compiled").path) as new,
    ):
        parts = gputime.diff(old, new).parts

    assert parts
    assert all(each.old_ns and each.new_ns and abs(each.change_ns) < 10**6 for each in parts)


def test_the_optimizers_row_can_be_selected_like_a_layer(stored):
    run = stored("llama_train")
    chosen = run.with_options(selection=Selection(layer="optimizer"))

    assert sum(each["calls"] for each in chosen.report["gpu"]) == run.count(
        "origins WHERE phase = 'optimizer'"
    )


def test_steps_that_capture_graphs_are_warm_up(stored):
    step = stored("planted_compiled_graph").report["step"]

    assert (step["warm_up"]["count"], step["other_work"]) == (3, None)


def test_checkpointing_recomputes_only_the_decoder_layers(stored):
    layers = stored("llama_checkpointed").rows(
        "SELECT DISTINCT layer_name FROM origins WHERE recomputed"
    )

    assert {name.split(".")[2] for (name,) in layers} == {"0", "1", "2", "3"}
    assert all(name.startswith("model.layers.") for (name,) in layers)


def test_nearly_all_of_pytorchs_work_has_a_kind(stored):
    ns = "sum(end_ns - start_ns)"
    assert (
        stored("llama_train").value(f"SELECT {ns} FILTER (kind <> 'other') / {ns} FROM origins")
        > 0.99
    )


def test_a_slow_first_generation_is_warm_up_and_decoding_is_launch_bound(stored):
    run = stored("llama_generate")

    assert run.report["step"]["warm_up"]["last"] == 31
    assert next(iter(run.findings)) == "launch_bound"
    assert "idle_gaps" not in run.findings


def test_generate_is_not_told_to_compile_the_model_since_it_bypasses_that(stored):
    generating, training = (
        stored(each).findings["launch_bound"]["fix"] for each in ("llama_generate", "llama_train")
    )

    assert ("torch.compile" in generating, '"static"' in generating) == (False, True)
    assert ("torch.compile" in training, '"static"' in training) == (True, False)


def test_the_gaps_of_a_compilation_make_no_second_finding_in_the_whole_run(stored):
    whole = stored("stall_torch").with_options(whole_run=True)

    assert list(whole.findings) == ["compilation"]
    assert "Before the first step: importing torch" in "\n".join(whole.lines())


def test_a_librarys_file_with_the_name_of_the_users_has_its_package(stored):
    assert "BatchNorm2d, torchvision's resnet.py:269" in "\n".join(stored("resnet").lines())


def test_a_watched_first_step_counts_as_warm_up(stored):
    stages = stored("llama_operators").report["step"]["whole_run"]

    assert stages["warm_up"] > 5 * stages["steps"]


def test_flops_equal_pytorchs_counter(stored):
    step = stored("llama_operators").report["step"]

    assert step["flops"]["flops"] == PRINTED["llama_operators"]["result"]
    assert step["flops"]["utilisation"] == pytest.approx(
        step["flops"]["flops"] / step["mean_ns"] / 989_400, rel=0.01
    )


@pytest.mark.parametrize("name", [*stalls.STALLS, *stalls.COMPILERS])
def test_the_top_finding_names_the_stall(stored, name):
    run = stored(f"stall_{name}")

    stalls.check_report(name, False, run)
    assert len(run.lines()) <= 45


@pytest.mark.parametrize("name", ["workers", "torch"])
def test_the_finding_is_gone_once_the_stall_is_mended(stored, name):
    stalls.check_report(name, True, stored(f"stall_{name}_fixed"))


def test_a_checkpoint_is_counted_once_however_many_copies_it_makes(stored):
    (finding,) = stored("stall_checkpoint").report["findings"]

    assert finding["evidence"]["gaps"] == 3


def test_a_model_that_is_compiled_again_keeps_its_steps(stored):
    assert stored("stall_torch").count("steps") == 60


def absolute_paths_in(run):
    with zipfile.ZipFile(run.path) as archive:
        texts = [archive.read(each).decode() for each in archive.namelist() if ".json" in each]
    for table in ("frames", *filter(run.profile.has, TABLES)):
        for column, kind in TABLES[table].columns.items():
            if kind == "VARCHAR":
                texts += map(repr, run.rows(f'SELECT DISTINCT "{column}" FROM {table}'))
    return re.findall(r"""["' ]/\w+/.{0,40}""", "\n".join(texts))


@pytest.mark.parametrize("name", sorted(each.stem for each in RECORDINGS.glob("*.zip")))
def test_no_path_of_the_recording_machine_is_left(stored, name):
    assert absolute_paths_in(stored(name)) == []


def test_the_script_packs_a_new_recording(record, load, tmp_path):
    run = record.python("import double_cuda; double_cuda.launch()")
    script = ROOT / "scripts/bundle_recording.py"
    subprocess.run([sys.executable, script, run.path, tmp_path / "new.zip", "./app"], check=True)
    packed = load(tmp_path / "new.zip")

    assert absolute_paths_in(packed) == []
    assert packed.report["gpu"] == run.report["gpu"]
