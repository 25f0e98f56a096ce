"""Runs the examples of the manual and of --help, with the double for a GPU."""

import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module

import pytest

from gputime.cli.main import COMMANDS
from tests.building import DOUBLE, ROOT, build_numbered
from tests.running import GPUTIME, clean_environment, flat, gputime

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
# These serve, wait for another process, need another program, or are patterns and not commands.
NOT_RUN = re.compile(
    r"^gputime (view(?!.* -o )|start|stop|attach|top|\[)|&$|--cluster|--install|torchrun|small_grid|jacobi|/usr/local"
)
TRAIN = """
import time, nvtx, double_cuda as cuda
for _ in range(15):
    time.sleep(0.15)
    with nvtx.annotate("step"):
        cuda.launch("gemm")
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands_in(text):
    lines = (re.split(r"\s{2,}", line.strip())[0] for line in text.splitlines())
    return [line for line in lines if line.startswith("gputime ") and not NOT_RUN.search(line)]


EXAMPLES = {name: commands_in("".join(blocks(page, "sh"))) for name, page in PAGES.items()} | {
    f"{name} --help": commands_in(
        import_module(f"gputime.cli.{name}").command.help.partition("Example")[2]
    )
    for name in COMMANDS
}


@pytest.fixture(scope="module")
def files(tmp_path_factory, double):
    """What the examples speak of."""
    folder = tmp_path_factory.mktemp("docs")
    program = build_numbered(double)
    for name in ("app", "server"):
        (folder / name).write_text(f"#!/bin/sh\nexec {program} 10\n")
        (folder / name).chmod(0o755)
    (folder / "train.py").write_text(TRAIN)
    for rank in (0, 1):
        variables = environment(double, RANK=rank, WORLD_SIZE=rank + 1, SLURM_JOB_ID=1)
        gputime("-o", "job.gputime", "./app", cwd=folder, env=variables)
    gputime("-o", "app.gputime", "python", "train.py", cwd=folder, env=environment(double))
    for name in ("before", "after", "server"):
        shutil.copytree(folder / "app.gputime", folder / f"{name}.gputime")
    for format_, name in (
        ("chrome", "trace.json.gz"),
        ("nvprof", "run.sqlite"),
        ("nvprof", "main.sqlite"),
        ("chrome", "branch.json.gz"),
    ):
        gputime("export", "app.gputime", "--to", format_, "-o", name, cwd=folder)
    return folder


def environment(double, **added):
    return clean_environment(
        LD_LIBRARY_PATH=double,
        GPUTIME_CUPTI=double,
        DOUBLE_COUNTERS=1,
        PYTHONPATH=DOUBLE / "site-packages",
        PATH=f"{sys.prefix}/bin:{clean_environment()['PATH']}",
        **added,
    )


@pytest.mark.parametrize("place", [name for name, commands in EXAMPLES.items() if commands])
def test_the_commands_run(place, files, double, tmp_path):
    folder = shutil.copytree(files, tmp_path / "here")
    for file in (folder / "app.gputime", *(folder / "app.gputime").rglob("*")):
        file.touch()  # the newest profile
    for line in EXAMPLES[place]:
        words = shlex.split(line, comments=True)[1:]
        if words[0] == "demo" and "-o" in words:  # the page makes that profile itself
            shutil.rmtree(folder / words[-1], ignore_errors=True)
        if {"--layer", "layer", "operator"} & set(words) and "before.gputime" not in words:
            words.append(ROOT / "tests/analyses/recordings/llama_operators.zip")
        needs_no_driver = words[0] == "demo" or "--chip" in words
        variables = clean_environment() if needs_no_driver else environment(double)
        result = subprocess.run(
            [*GPUTIME, *words], cwd=folder, env=variables, capture_output=True, text=True
        )

        assert result.returncode == 0, f"{line}\n{result.stdout}{result.stderr}"


def test_the_tutorial_and_the_readme_quote_what_the_recordings_show(tmp_path):
    shown = flat(
        gputime("demo", "llama", "-o", "before.gputime", cwd=tmp_path).stdout
        + gputime("demo", "llama-fixed", "-o", "after.gputime", cwd=tmp_path).stdout
        + gputime("diff", "before.gputime", "after.gputime", cwd=tmp_path).stdout
    )
    quotes = [*blocks(PAGES["tutorial.md"], "text"), *blocks(PAGES["README.md"], "text")]
    (code,) = blocks(PAGES["tutorial.md"], "python")

    assert len(quotes) >= 4
    assert [line for each in quotes for line in each.splitlines() if flat(line) not in shown] == []
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert [each.split()[0] for each in printed.splitlines()] == [
        "unfused_attention",
        "unfused_elementwise",
        "18277",
    ]
    assert "never overwritten" in gputime("demo", "-o", tmp_path).stderr


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    page = PAGES[name]
    for target, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text()):
        assert (page.parent / target).exists()
        if anchor:
            assert f"# {anchor.replace('-', ' ')}" in (page.parent / target).read_text().lower()
