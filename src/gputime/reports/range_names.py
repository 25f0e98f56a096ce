"""How ranges are named in tables, and which of them a brief report leaves out."""

from gputime.frameworks import pytorch, vendor_libraries, xla

_NOTABLE = 0.2  # of the GPU time


def range_title(name: str, domain: str | None) -> str:
    if domain == xla.RANGE_DOMAIN and (function := xla.function_run_in(name)):
        return function
    return f"{domain}:{name}" if domain else name


def is_worth_a_row(name: str, domain: str | None, gpu_ns: int | None, all_gpu_ns: int) -> bool:
    """The user's own ranges always are. A library's must hold much of the GPU time."""
    if domain == xla.RANGE_DOMAIN:
        return bool(gpu_ns and xla.function_run_in(name))
    if domain in vendor_libraries.RANGE_DOMAINS:
        return (gpu_ns or 0) >= max(1, _NOTABLE * all_gpu_ns)
    return domain != pytorch.OPERATOR_DOMAIN
