"""Shortens kernel names so that different kernels still look different."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from rich.cells import cell_len, set_cell_size

from gputime.symbols.spelling import CAST, without_return_type, without_signature

_ELLIPSIS = "…"
_NAMESPACE = re.compile(r"(?:\(anonymous namespace\)|<unnamed>|\b[A-Za-z_]\w*)::")
_WORD = re.compile(r"\b[A-Za-z_]\w{2,}")
_TOKEN = re.compile(r"[^\W_]+")
_LAMBDA_NUMBER = re.compile(r"#\d+(?=})|\(instance \d+\)")
# What a framework's generic kernel computes, and the mark of a matrix product that is not aligned.
_OPERATION = re.compile(r"Functor|Ops?$|_(cuda|impl)$|^(cutlass|sm\d+)_")
_ENUM = re.compile(r"\d(u|ul|l)?")  # a template argument that says nothing by itself
_ALIGNMENT = re.compile(r"align[124](?!\d)")
_WRAPPERS = frozenset({
    "array", "Array", "AUnaryFunctor", "BinaryFunctor", "BUnaryFunctor", "const", "cudnnKernelDataType_t",
    "func_wrapper_t", "gpu_kernel_impl", "gpu_kernel_impl_nocast", "instance", "lambda", "LoadWithCast",
    "LoadWithoutCast", "OffsetCalculator", "OpaqueType", "operator", "ReduceOp", "StoreWithCast",
    "StoreWithoutCast", "TensorIterator", "TensorIteratorBase", "TensorListMetadata",
    "TrivialOffsetCalculator", "void",
})  # fmt: skip
_DULL_WORDS = _WRAPPERS | {
    "bool",
    "char",
    "double",
    "false",
    "float",
    "int",
    "long",
    "true",
    "unsigned",
}
_SHORTEST_STEM, _LONGEST_LABEL_KEPT, _TRIES = 12, 5, 3


def short_names(names: Iterable[str], width: int) -> dict[str, str]:
    distinct = list(dict.fromkeys(names))
    forms = _distinct_forms(distinct)
    commonness = Counter(word for form in forms.values() for word in set(_WORD.findall(form)))

    # Making room for a mark can cut off what told two groups apart, so those are tried as one.
    group_of = {name: _shorten(form, commonness, width) for name, form in forms.items()}
    short: dict[str, str] = {}
    for _ in range(_TRIES):
        for group in _grouped(group_of):
            apart = _tell_apart([forms[name] for name in group], commonness, width)
            short |= zip(group, apart, strict=True)
        merged = {
            group_of[name]: group_of[alike[0]] for alike in _grouped(short) for name in alike[1:]
        }
        if all(old == new for old, new in merged.items()):
            break
        group_of = {name: merged.get(key, key) for name, key in group_of.items()}
    return _numbered_if_equal({name: short[name] for name in distinct}, width)


def _grouped(keys: Mapping[str, str]) -> list[list[str]]:
    groups = defaultdict(list)
    for name, key in keys.items():
        groups[key].append(name)
    return list(groups.values())


def elide(text: str, width: int) -> str:
    if cell_len(text) <= width:
        return text
    tail = (width - 1) // 3
    end = set_cell_size(text[::-1], tail)[::-1]
    return set_cell_size(text, width - 1 - tail) + _ELLIPSIS + end


def launch_shape(grid: str | None, block: str | None) -> str:
    """Returns `<<<8, 32x4>>>` for the grid `8x1x1` and the block `32x4x1`."""
    sizes = ((each or "?").removesuffix("x1").removesuffix("x1") for each in (grid, block))
    return f"<<<{', '.join(sizes)}>>>"


def _distinct_forms(names: Sequence[str]) -> dict[str, str]:
    """Returns, for each name, its simplest form that differs from all the other names' forms."""

    def bare(name: str) -> str:
        return CAST.sub("", _NAMESPACE.sub("", without_signature(name))).replace(" >", ">")

    forms: dict[str, str] = {}
    for simplify in (bare, without_signature, without_return_type, str):
        tried = {name: simplify(name) for name in names if name not in forms}
        uses = Counter([*forms.values(), *tried.values()])
        forms |= {name: form for name, form in tried.items() if uses[form] == 1 and form}
    return {name: forms.get(name, name) for name in names}


def _shorten(form: str, commonness: Counter[str], width: int) -> str:
    """Shortens a kernel's name to `width` columns.

    A template keeps its own name, and the arguments that the fewest other kernels have.
    """
    stem, is_template, arguments = form.partition("<")
    if cell_len(form) <= width or not is_template:
        return elide(form, width) if " " in form else _cut(form, width)
    words = [word for word in dict.fromkeys(_WORD.findall(arguments)) if word not in _DULL_WORDS]
    if not words:
        return f"{_cut(stem, width - 3)}<{_ELLIPSIS}>"
    telling = sorted(
        words, key=lambda word: (not _OPERATION.search(word), commonness[word], -min(len(word), 7))
    )
    stem_room = max(min(_SHORTEST_STEM, width // 3), width - len(telling[0]) - 2)
    stem = _cut(stem if len(stem) <= stem_room else stem.removesuffix("_kernel"), stem_room)
    room = width - cell_len(stem) - 2
    kept = telling[:1]
    for word in telling[1:]:
        if len(_ELLIPSIS.join([*kept, word])) <= room:
            kept.append(word)
    return f"{stem}<{_cut(_ELLIPSIS.join(word for word in words if word in kept), room)}>"


def _cut(text: str, width: int) -> str:
    if cell_len(text) <= width:
        return text
    found = _ALIGNMENT.search(text)
    end = found[0] if found and found.end() >= width > 2 * len(found[0]) else ""
    return set_cell_size(text, max(0, width - 1 - len(end))) + _ELLIPSIS + end


def _tokens(form: str) -> list[str]:
    """Returns the parts that may tell a name from others: words, which say more, and then numbers."""
    tokens = _TOKEN.findall(_LAMBDA_NUMBER.sub("", form))
    return sorted(
        tokens, key=lambda token: (bool(re.fullmatch(r"\d+(u|ul|l)?", token)), token in _WRAPPERS)
    )


def _tell_apart(forms: list[str], commonness: Counter[str], width: int) -> list[str]:
    """Shortens names that would look the same, and adds the words that differ in brackets."""
    marks: dict[str, list[str]] = {form: [] for form in forms}
    unsettled = [({form: _tokens(form) for form in forms}, 0)]
    while unsettled:
        tokens, place = unsettled.pop()
        if len(tokens) == 1 or all(place >= len(each) for each in tokens.values()):
            continue
        branches: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
        for form, each in tokens.items():
            branches["".join(each[place : place + 1])][form] = each
        # Of tilesize64x64 and tilesize128x64, the numbers say it all.
        label = re.match(r"\D*", os.path.commonprefix(list(branches)))  # noqa: RUF071
        skipped = label.end() if label and label.end() > _LONGEST_LABEL_KEPT else 0
        for token, branch in branches.items():
            for form in branch if token and len(branches) > 1 else ():
                marks[form].append(
                    token[skipped:] if token[skipped : skipped + 1].isdigit() else token
                )
            unsettled.append((branch, place + 1))
    telling = {
        form: [each for each in own if each not in _WRAPPERS and not _ENUM.fullmatch(each)]
        for form, own in marks.items()
    }
    suffixes = [_cut(" ".join(telling[form][-3:]), width // 2 - 3) for form in forms]
    return [
        _shorten(form, commonness, width - cell_len(suffix) - 3) + f" [{suffix}]"
        if suffix
        else _shorten(form, commonness, width)
        for form, suffix in zip(forms, suffixes, strict=True)
    ]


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
