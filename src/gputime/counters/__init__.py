"""Which hardware counters there are, and how a request for some is met."""
