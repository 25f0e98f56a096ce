"""Shortens kernel names so that different kernels still look different."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from os.path import commonprefix

from rich.cells import cell_len, set_cell_size

_ELLIPSIS = "…"
_NAMESPACE = re.compile(r"(?:\(anonymous namespace\)|<unnamed>|\b[A-Za-z_]\w*)::")
_CAST = re.compile(r"\((?:unsigned )?(?:int|bool|long|char)\)(?=[-\d])")
_WORD = re.compile(r"\b[A-Za-z_]\w{2,}")
_DULL_WORDS = frozenset(
    "array Array bool char const false instance int lambda long operator TensorIterator "  # noqa: SIM905
    "TensorIteratorBase true unsigned void".split()
)
_SHORTEST_STEM = 14


def short_names(names: Iterable[str], width: int) -> dict[str, str]:
    distinct = list(dict.fromkeys(names))
    forms = _distinct_forms(distinct)
    commonness = Counter(word for form in forms.values() for word in set(_WORD.findall(form)))

    groups = defaultdict(list)
    for name, form in forms.items():
        groups[_shorten(form, commonness, width)].append(name)
    short: dict[str, str] = {}
    for shared, group in groups.items():
        apart = _tell_apart([forms[name] for name in group], shared, width)
        short |= zip(group, apart, strict=True)
    return _numbered_if_equal(short, width)


def elide(text: str, width: int) -> str:
    if cell_len(text) <= width:
        return text
    tail = (width - 1) // 3
    end = set_cell_size(text[::-1], tail)[::-1]
    return set_cell_size(text, width - 1 - tail) + _ELLIPSIS + end


def without_signature(name: str) -> str:
    """`void ns::scale<float>(float*, int)` is `ns::scale<float>`."""
    if name.endswith(")"):
        depth = 0
        for place in reversed(range(len(name))):
            depth += (name[place] == ")") - (name[place] == "(")
            if depth == 0:
                if place and name[place - 1] != " ":
                    name = name[:place]
                break
    return name.removeprefix("void ")


def _distinct_forms(names: Sequence[str]) -> dict[str, str]:
    """The barest form of each name that no other name shares."""

    def bare(name: str) -> str:
        return _CAST.sub("", _NAMESPACE.sub("", without_signature(name))).replace(" >", ">")

    forms: dict[str, str] = {}
    for simplify in (bare, without_signature, lambda name: name.removeprefix("void "), str):
        tried = {name: simplify(name) for name in names if name not in forms}
        uses = Counter([*forms.values(), *tried.values()])
        forms |= {name: form for name, form in tried.items() if uses[form] == 1 and form}
    return {name: forms.get(name, name) for name in names}


def _shorten(form: str, commonness: Counter[str], width: int) -> str:
    """Of a template, keep its name and the arguments that the fewest other kernels have."""
    stem, is_template, arguments = form.partition("<")
    words = [word for word in dict.fromkeys(_WORD.findall(arguments)) if word not in _DULL_WORDS]
    if cell_len(form) <= width or not is_template or not words:
        return elide(form, width)
    telling = sorted(words, key=lambda word: (commonness[word], -min(len(word), 8)))
    stem = elide(stem, max(_SHORTEST_STEM, width - len(telling[0]) - 3))
    room = width - cell_len(stem) - 3
    kept = telling[:1]
    for word in telling[1:]:
        if len(_ELLIPSIS.join([*kept, word])) <= room:
            kept.append(word)
    shown = _ELLIPSIS.join(word for word in words if word in kept)
    return f"{stem}<{elide(shown, room)}{_ELLIPSIS}>"


def _tell_apart(forms: list[str], shared: str, width: int) -> list[str]:
    """Names that shorten alike show the place where each parts from its nearest neighbour."""
    if len(forms) == 1:
        return [shared]
    room = width * 2 // 5
    head = set_cell_size(shared, width - room - 1).rstrip(_ELLIPSIS + " ")
    ordered = sorted(forms)
    shown = {}
    for place, form in enumerate(ordered):
        neighbours = ordered[max(0, place - 1) : place] + ordered[place + 1 : place + 2]
        parts_at = max(len(commonprefix([form, other])) for other in neighbours)
        start = max(0, min(parts_at - room // 2, len(form) - room))
        shown[form] = head + _ELLIPSIS + set_cell_size(form[start:], room).rstrip()
    return [shown[form] for form in forms]


def _numbered_if_equal(short: dict[str, str], width: int) -> dict[str, str]:
    taken: set[str] = set()
    copies: Counter[str] = Counter()
    numbered = {}
    for name, text in short.items():
        unique = text
        while unique in taken:
            copies[text] += 1
            suffix = f" #{copies[text] + 1}"
            unique = elide(text, width - len(suffix)) + suffix
        taken.add(unique)
        numbered[name] = unique
    return numbered
