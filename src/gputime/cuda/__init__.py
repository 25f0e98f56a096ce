"""Facts about CUDA itself: the names of its calls, errors and kinds of memory."""
