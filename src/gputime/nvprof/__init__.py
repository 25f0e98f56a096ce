"""nvprof's flags and text layout, in front of our own recording and tables."""
