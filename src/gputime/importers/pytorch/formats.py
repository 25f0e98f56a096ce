from gputime.importers.pytorch.trace import import_torch_trace, is_torch_trace
from gputime.importers.shared.format import TextFormat

FORMATS = (TextFormat("torch.profiler trace", import_torch_trace, recognises=is_torch_trace),)
