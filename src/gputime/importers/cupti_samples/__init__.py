"""The sample programs that come with CUPTI."""
