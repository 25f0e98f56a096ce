"""nvprof and the Visual Profiler."""
