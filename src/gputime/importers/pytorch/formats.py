from gputime.importers.pytorch.ownership import peek
from gputime.importers.pytorch.trace import import_torch_traces, is_torch_trace
from gputime.importers.shared.format import TextFormat

FORMATS = (
    TextFormat(
        "torch.profiler trace",
        lambda path, sink: import_torch_traces([path], sink),
        recognises=is_torch_trace,
        peek=peek,
        read_windows=import_torch_traces,
    ),
)
