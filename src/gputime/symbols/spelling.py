"""One C++ name, as different tools spell it."""

import re
from collections.abc import Iterable

CAST = re.compile(r"\((?:unsigned )?(?:int|bool|long long|long|short|char)\)(?=[-\d])")

_RETURN_TYPE = re.compile(r"^(void|[\w:]*enable_if<.*?>::type) (?!const\b)")

_RESPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\(anonymous namespace\)|<unnamed>|_GLOBAL__N_\w+", "anonymous"),
        (r"\[lambda(\(.*?\)) \(instance (\d+)\)\]", r"{lambda\1#\2}"),
        (r"\(bool\)1|bool=1", "true"),
        (r"\(bool\)0|bool=0", "false"),
        (CAST.pattern + r"|\b(?:unsigned )?(?:int|long|char)=", ""),
        (r"(?<=\d)(?:ull|ul|ll|u|l)\b", ""),
        (r"\bconst\b|^void |\s", ""),
        (r"\(void\)", "()"),
    )
]


def common_spelling(name: str) -> str:
    """Returns a form of the name that is the same whichever demangler wrote it.

    It covers GNU's, nvprof's and Nsight Systems' demanglers, and is only for comparing names.
    """
    for pattern, replacement in _RESPELLINGS:
        name = pattern.sub(replacement, name)
    return name


def without_return_type(name: str) -> str:
    return _RETURN_TYPE.sub("", name)


def without_signature(name: str) -> str:
    """Returns `ns::scale<float>` for `void ns::scale<float>(float*, int)`."""
    if name.endswith(")"):
        depth = 0
        for place in reversed(range(len(name))):
            depth += (name[place] == ")") - (name[place] == "(")
            if depth == 0:
                if place and name[place - 1] != " ":
                    name = name[:place]
                break
    return without_return_type(name)


def bare_name(name: str) -> str:
    """Returns a name short enough for a sentence: `ns::scale` for `void ns::scale<float>(int)`."""
    stem = without_signature(name).partition("<")[0].replace("(anonymous namespace)::", "")
    return stem if len(stem) <= 50 else f"…{stem[-49:]}"


def names_shortened_to(short: str, names: Iterable[str]) -> list[str]:
    """Returns the names that a report could have shortened to `short`.

    Reports keep a name's start and a few of its words, as in `elementw…<AddFunctor> [128] #2`.
    """
    stem, *words = re.findall(r"\w+", re.sub(r" #\d+$", "", short)) or [""]
    if not (stem and re.search(r"[<…\[]", short)):
        return []
    patterns = [
        rf"\b{stem}",
        *(rf"(?<!\d){word}(?!\d)" if word.isdigit() else word for word in words),
    ]
    bare = {name: without_signature(name) for name in names if stem in name}
    return [name for name in bare if all(re.search(pattern, bare[name]) for pattern in patterns)]
