"""Names the layers of a model, from the modules that were running and the tree that they belong to."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

from gputime.profile.profile import Profile

_DEEPEST_CONTAINERS = 8


class Layer(NamedTuple):
    name: str | None  # the attribute that holds it, such as `layers.3`
    type: str | None

    def __str__(self) -> str:
        if self.name and self.type and not self.name.startswith(f"{self.type}_"):
            return f"{self.name} ({self.type})"
        return self.name or self.type or ""


LayerPath = tuple[Layer, ...]  # outermost first


def path_text(path: LayerPath) -> str:
    return " > ".join(map(str, path))


def dotted_name(path: LayerPath) -> str:
    """Returns a name such as `model.layers.3.mlp`, as PyTorch's named_modules() gives it."""
    return ".".join(each.name for each in path if each.name)


def without_numbers(path: LayerPath) -> LayerPath:
    """Returns the path with `layers.*` for `layers.3`."""
    return tuple(
        Layer(name and re.sub(r"(^|[._])\d+(?=\.|$)", r"\1*", name), type_) for name, type_ in path
    )


def layer_matcher(text: str) -> Callable[[LayerPath], bool]:
    """Returns a test of whether a path lies in a layer that the user named.

    The text may be a part of a name or a class, a dotted name, or a row of a report. `layers.1` does
    not match `layers.12`.
    """
    pieces = (re.sub(r" (×\d+( \[.*\])?|itself)$", "", each.strip()) for each in text.split(">"))
    pattern = re.compile(
        ".*".join(re.escape(each) + (r"(?!\d)" if each[-1:].isdigit() else "") for each in pieces),
        re.IGNORECASE,
    )
    return cache(
        lambda path: bool(path) and any(map(pattern.search, (path_text(path), dotted_name(path))))
    )


class ModuleTree:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile

    def name_within(self, process: int, parent: int | None, instance: int | None) -> str | None:
        """Returns the attributes that lead from the parent to the instance, or None if none do.

        There are several where a container lies between them that never runs, such as a ModuleList.
        """
        paths: list[tuple[int | None, list[str]]] = [(instance, [])]
        for _ in range(_DEEPEST_CONTAINERS):
            paths = list(
                {
                    holder: [name, *names]
                    for child, names in paths
                    for holder, name in reversed(self._holders.get((process, child), []))
                }.items()
            )
            if names := next((names for holder, names in paths if holder == parent), None):
                return ".".join(names)
        return None

    def type_of_attribute(self, process: int, owner_type: str | None, name: str) -> str | None:
        return self._attribute_types.get((process, owner_type, name))

    @cached_property
    def _rows(self) -> list[tuple[int, int, int, str, str]]:
        if not self._profile.has("submodules"):
            return []
        return self._profile.rows(
            "SELECT DISTINCT process, parent, instance, name, type FROM submodules WHERE name NOT NULL ORDER BY ALL"
        )

    @cached_property
    def _holders(self) -> dict[tuple[int, int | None], list[tuple[int, str]]]:
        holders: defaultdict[tuple[int, int | None], list[tuple[int, str]]] = defaultdict(list)
        for process, parent, instance, name, _ in self._rows:
            holders[process, instance].append((parent, name))
        return holders

    @cached_property
    def _attribute_types(self) -> dict[tuple[int, str | None, str], str | None]:
        """Returns the class of each attribute, by its owner's class. An outermost module's class is None."""
        types = {(process, instance): type_ for process, _, instance, _, type_ in self._rows}
        found: dict[tuple[int, str | None, str], str | None] = {}
        for process, parent, _, name, type_ in self._rows:
            key = process, types.get((process, parent)), name
            found[key] = type_ if found.get(key, type_) == type_ else None
        return found
