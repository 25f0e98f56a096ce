"""A small workload that needs only the driver, and a recording of it."""
