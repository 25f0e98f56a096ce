"""The kinds of memory that other profilers spell out for the two sides of a copy."""

NAMED_KINDS = ("pageable", "pinned", "device", "array", "managed")


def kind_in_cell(cell: str | None) -> str | None:
    """A cell may go on after the kind, as "Device Static" does."""
    return next((kind for kind in NAMED_KINDS if (cell or "").lower().startswith(kind)), None)
