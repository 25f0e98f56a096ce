"""Python itself, and the libraries with which programs read data and save models."""

from gputime.frameworks.framework import Chore, ChoreFrames, Framework

FRAMEWORK = Framework(
    "Python",
    chores=(
        ChoreFrames(Chore.IMPORTING, "import", r"importlib\._bootstrap>:_find_and_load$"),
        ChoreFrames(Chore.FILE_IO, "save_pretrained", r"-packages/.*[:.]save_pretrained$"),
        ChoreFrames(Chore.FILE_IO, "save_checkpoint", r"-packages/.*[:.]_?save_checkpoint$"),
        ChoreFrames(Chore.FILE_IO, "safetensors", r"/safetensors/.*:save"),
        ChoreFrames(Chore.FILE_IO, "numpy.save", r"/numpy/lib/_?npyio\w*\.py:save"),
        ChoreFrames(Chore.FILE_IO, "Image.save", r"/PIL/Image\.py:(Image\.)?save$"),
        ChoreFrames(
            Chore.LOADING_WEIGHTS, "from_pretrained", r"/modeling_utils\.py:(.*\.)?from_pretrained$"
        ),
        ChoreFrames(Chore.LOADING_WEIGHTS, "safetensors", r"/safetensors/.*:load"),
        ChoreFrames(
            Chore.DATA_LOADING,
            "decoding",
            r"-packages/(PIL|imageio|albumentations|librosa|soundfile|decord|datasets|webdataset)[/.]",
        ),
    ),
)
