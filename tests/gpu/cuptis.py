"""The copies of CUPTI to try, besides the one that gputime would choose."""

import os
from importlib.util import find_spec
from pathlib import Path


def _tritons():
    """Triton brings a CUPTI 12, so most machines with PyTorch have an older release to try."""
    spec = find_spec("triton")
    return sorted(Path(spec.origin).parent.rglob("libcupti.so.12")) if spec else []


OTHER_CUPTIS = [*map(str, _tritons()), *filter(None, os.environ.get("TEST_CUPTIS", "").split(":"))]
