"""The traces of JAX's profiler."""
