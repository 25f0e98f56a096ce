"""What users' scripts rely on. A name may be added to surface.txt, and none may leave it."""

from importlib import import_module

from gputime.cli.main import COMMANDS
from tests.building import TESTS


def key_paths(value, path="report"):
    if isinstance(value, list):
        return {each for item in value for each in key_paths(item, path)}
    if isinstance(value, dict):
        return {path}.union(*(key_paths(item, f"{path}.{key}") for key, item in value.items()))
    return {path}


def surface(run):
    names = key_paths(run.report)
    for name in COMMANDS:
        for option in import_module(f"gputime.cli.{name}").command.params:
            choices = getattr(option.type, "choices", [""])
            flags = [each for each in option.opts if each.startswith("-")]
            names |= {
                f"gputime {name} {flag} {choice}".strip() for flag in flags for choice in choices
            }
        names.add(f"gputime {name}")
    for (table,) in run.rows("SHOW TABLES"):
        names |= {f"table {table} {column[0]}" for column in run.rows(f"DESCRIBE {table}")}
    return sorted(names)


def test_commands_flags_tables_and_json_keys_are_pinned(load):
    run = load(TESTS / "profile/stored/profile-1.zip")
    pinned = (TESTS / "surface.txt").read_text().splitlines()

    assert surface(run) == pinned
