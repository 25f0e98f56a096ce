"""Where a CUDA program's time went, whether that answer is complete, and what to fix."""

__version__ = "0.1.0"
__all__: list[str] = []
