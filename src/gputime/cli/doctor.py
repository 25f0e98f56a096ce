import sys
from pathlib import Path

import click

from gputime.cli.options import PATH, complete_file, format_option
from gputime.errors import GputimeError, LaunchError
from gputime.system.places import Machine


@click.command("doctor")
@click.argument("program", required=False, shell_complete=complete_file)
@click.option("--cupti", type=PATH, help="Check this CUPTI, and compare it with its headers.")
@click.option(
    "--env", is_flag=True, help="Print the variables that a CUPTI tool of your own needs."
)
@click.option(
    "--shell", type=click.Choice(["sh", "csh", "powershell"]), help="For --env.  [default: yours]"
)
@format_option("text", "json")
def command(
    program: str | None, cupti: Path | None, env: bool, shell: str | None, format_: str
) -> int:
    """Say why profiling does or does not work here. Exits with 1 if it does not.

    With a PROGRAM, which is not run, also say which CUDA libraries it needs and where they are.

    \b
    Examples:
      gputime doctor
      gputime doctor ./app
      gputime doctor --cupti /usr/local/cuda-12.5
      eval "$(gputime doctor --env)"
    """
    from gputime.doctor.diagnosis import diagnose
    from gputime.doctor.text import doctor_lines
    from gputime.recording.environment import users_environment
    from gputime.reports.machine import write_json
    from gputime.reports.terminal import width_of, write_lines

    machine = Machine(users_environment())
    path = _locate(program) if program else None
    if env:
        return _print_variables(machine, path, cupti, shell, format_)
    diagnosis = diagnose(machine, path, cupti)
    if format_ == "json":
        write_json(diagnosis, sys.stdout)
    else:
        write_lines(doctor_lines(diagnosis, width_of(sys.stdout)), sys.stdout)
    return 0 if diagnosis.tracing_works else 1


def _locate(program: str) -> Path:
    """It need not be executable: a library can be checked too."""
    if Path(program).is_file():
        return Path(program).absolute()
    from gputime.recording.executables import find_program

    try:
        return find_program(program)
    except LaunchError as error:
        raise GputimeError(error.cause, error.fix) from None


def _print_variables(
    machine: Machine, program: Path | None, cupti: Path | None, shell: str | None, format_: str
) -> int:
    from gputime.doctor import own_tool, shells
    from gputime.reports.machine import write_json
    from gputime.system.choice import choose_cupti

    choice = choose_cupti(machine, program, cupti, judge_all=True)
    if not choice.best:
        raise GputimeError("No usable CUPTI was found.", "`gputime doctor` says why.")
    library = choice.best.candidate.path
    variables = own_tool.variables_for(library, machine)
    route = (
        "there is no working driver to try it with"
        if choice.problem
        else own_tool.try_route(library, machine)
    )
    if format_ == "json":
        write_json({"variables": variables, "nvtx_callbacks": route}, sys.stdout)
    else:
        for name, value in variables.items():
            print(shells.assignment(shell or shells.users_shell(machine), name, value))
        outcome = (
            "With these, CUPTI loads and NVTX callbacks arrive"
            if route == "works"
            else f"NVTX callbacks did not arrive: {route}"
        )
        print(f"gputime: {outcome}. Unset them before you use gputime itself.", file=sys.stderr)
    return 0 if route == "works" else 1
