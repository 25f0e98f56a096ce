from gputime.importers.jax.trace import import_jax_trace, is_jax_trace
from gputime.importers.shared.format import TextFormat

FORMATS = (TextFormat("JAX trace", import_jax_trace, recognises=is_jax_trace),)
