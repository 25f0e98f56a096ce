"""The one pass over a profile's events, which feeds the reducers, and the cache of its results."""
