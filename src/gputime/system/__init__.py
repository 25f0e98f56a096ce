"""Finding and probing the driver and CUPTI."""
