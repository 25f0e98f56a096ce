from rich.text import Text

from gputime.doctor.check import Check
from gputime.doctor.diagnosis import Diagnosis
from gputime.reports.prose import paragraph
from gputime.reports.terminal import printable

_LEADS = {
    "ok": ("  ok    ", "green"),
    "info": ("  note  ", "dim"),
    "warning": ("  warn  ", "yellow"),
    "failure": ("  FAIL  ", "bold red"),
}
_INDENT = " " * 8
_STILL_WORKS = (
    "What still works: report, query, diff and export on saved profiles, other tools' too, "
    "and `gputime demo`."
)
_COPIES_WITH_NO_DRIVER = 3


def doctor_lines(diagnosis: Diagnosis, width: int) -> list[Text]:
    works = diagnosis.tracing_works
    lines = [
        Text("Tracing works here.", "bold green")
        if works
        else Text("Tracing does not work here.", "bold red")
    ]
    for check in diagnosis.checks:
        lines += _check_lines(check, width)

    has_driver = all(check.id != "no_driver" for check in diagnosis.checks)
    shown = diagnosis.cupti[: None if has_driver else _COPIES_WITH_NO_DRIVER]
    if shown:
        count = len(diagnosis.cupti)
        more = f" ({len(shown)} of {count}; JSON has all)" if len(shown) < count else ""
        lines += [Text(), Text(f"Copies of CUPTI{more}", "bold")]
    for copy in shown:
        lead = ("  used  ", "green") if copy.chosen else (_INDENT, "")
        lines.append(Text.assemble(lead, f"{copy.version or '?':<9} {printable(copy.path)}"))
        lines += paragraph(_INDENT + " " * 10, f"From {copy.origin}; {copy.reason}.", width)
    return lines if works else [*lines, Text(), *paragraph("", _STILL_WORKS, width)]


def _check_lines(check: Check, width: int) -> list[Text]:
    lead, style = _LEADS[check.status]
    lines = paragraph(lead, check.message, width, style)
    for label, text in (
        ("Found:  ", check.found),
        ("Needed: ", check.needed),
        ("Fix:    ", check.fix),
    ):
        lines += paragraph(_INDENT + label, text, width, "dim") if text else []
    return lines
