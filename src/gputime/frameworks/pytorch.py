"""PyTorch, with torch.compile and the files of torch.profiler."""

import re
from functools import cache

from gputime.frameworks.framework import Chore, ChoreFrames, Framework, KernelKind, Phase

FRAMEWORK = Framework(
    "PyTorch",
    packages=r"torch\w*",
    generated_files=r"torchinductor_",
    code_runners=r"torch._inductor.",
    kernels=r"\b(at|at_cuda_detail|c10|fbgemm_gpu|(pytorch_)?flash|flash_attn\w*)::|fmha_(cutlass|v2|fprop|bprop|dgrad)"
    r"|(^|\s)triton_(poi|red|per|tem)_|\bsoftmax_warp_(forward|backward)<",
    kernel_kinds={
        KernelKind.ATTENTION: r"flash\w*::|fmha_|triton_tem_\w*flex_attention",
        KernelKind.CONVOLUTION: r"conv_depthwise|(im|vol)2col|col2(im|vol)",
        KernelKind.MATRIX_PRODUCT: r"triton_tem_\w*mm",
        KernelKind.NORMALIZATION: r"at::.*((batch|layer|rms|group)_?[nN]orm"
        r"|(Layer|Group)Norm|GammaBeta|RowwiseMoments)",
        KernelKind.SOFTMAX: r"at::.*SoftMax|softmax_warp_",
        KernelKind.OPTIMIZER: r"at::.*Fused(Adam|Sgd|Adagrad)",
        KernelKind.SORT_OR_SCAN: r"at::.*(Sort|sort|topk|TopK|_scan)",
        KernelKind.REDUCTION: r"at::.*(reduce_kernel|_pool|nll_loss)|triton_(red|per)_",
        KernelKind.INDEXING: r"at::.*(index|scatter|gather|embedding)",
        KernelKind.CAST_OR_COPY: r"at::.*(copy_kernel|CatArray)",
        KernelKind.ELEMENTWISE: r"at::.*(elementwise|multi_tensor_apply|dropout)|triton_poi_",
    },
    telltale_kernels=r"\bat::|(^|\s)triton_(poi|red|per|tem)_",
    autotuner_frames=r"_inductor.runtime.benchmarking\.py:",
    chores=(
        ChoreFrames(
            Chore.COMPILING,
            "torch.compile",
            r"torch/_dynamo/convert_frame\.py:|torch/_inductor/compile_fx\.py:.*compile"
            r"|torch/_inductor/runtime/triton_heuristics\.py:(.*\.)?(autotune_|_?precompile|bench)",
        ),
        ChoreFrames(Chore.DATA_LOADING, "DataLoader", r"torch/utils/data/dataloader\.py:"),
        ChoreFrames(Chore.FILE_IO, "torch.save", r"torch/serialization\.py:save$"),
        ChoreFrames(
            Chore.FILE_IO, "torch.distributed.checkpoint", r"torch/distributed/checkpoint/"
        ),
        ChoreFrames(Chore.LOADING_WEIGHTS, "torch.load", r"torch/serialization\.py:load$"),
        ChoreFrames(
            Chore.LOADING_WEIGHTS,
            "set-up",
            r"torch/nn/init\.py:|torch/nn/modules/.*[:.](_apply|reset_parameters|load_state_dict)$",
        ),
        ChoreFrames(Chore.STARTING_CUDA, "CUDA", r"torch/cuda/__init__\.py:_lazy_init$"),
        ChoreFrames(Chore.DATA_LOADING, "torchvision", r"torchvision/(io|transforms|datasets)/"),
    ),
)

# backward() runs on threads of its own, while the thread that called it waits.
BACKWARD_THREAD_NAME = "pt_autograd"
# emit_nvtx numbers every operator's range, which would give each a row of its own.
OPERATOR_NUMBERS = r", (op_id|seq|stashed seq) = .*"
STEP_RANGE = "ProfilerStep"
# torch.profiler's stacks are ranges with such names. The line is the function's first.
PYTHON_FUNCTION_RANGE = re.compile(r"(?P<file>.+\.py)\((?P<line>\d{1,9})\): (?P<function>.*)")
LAYER_RANGE = re.compile(r"nn\.Module: (?P<type>.+)_\d+")
BACKWARD_RANGE = "autograd::engine::evaluate_function: "
OPTIMIZER_RANGE = "Optimizer.step#"
# The range frames of `--operators` have this domain, and a tab between the name and the inputs.
OPERATOR_DOMAIN = "gputime operators"
OPTIMIZER_KERNELS = re.compile(r"multi_tensor_apply|Fused(Adam|Sgd|Adagrad)")
EAGER_KERNELS = r"\bat::native::"  # which no compiler has fused
MODEL_PACKAGES = r"(^|/)torch(vision|audio|rec|tune|titan|_geometric)/"
# These only wrap a model, so they are left out of a layer's path.
WRAPPER_LAYERS = frozenset({
    "OptimizedModule", "DistributedDataParallel", "DataParallel", "FullyShardedDataParallel",
    "CheckpointWrapper",
})  # fmt: skip

# Frames are written as FILE:FUNCTION.
_PHASE_FRAMES = {
    Phase.OTHER: r":.*([cC]losure|training_step)$",  # an optimizer calls back into the model
    Phase.OPTIMIZER: r"torch/(distributed/)?optim/|torch/nn/utils/clip_grad|amp/grad_scaler\.py:(?!.*scale$)",
    Phase.BACKWARD: r"torch/autograd/(__init__|graph)\.py:(?!.*_hook)",
    Phase.FORWARD: r"_aot_autograd/runtime_wrappers\.py:",
}
# The DataLoader's own code, under which a dataset's runs; and the parts of it that matter to advice.
LOADER_FILE = re.compile(r"torch/utils/data/(dataloader|_utils/(worker|fetch))\.py$")
LOADER_WORKER_FUNCTION = "_worker_loop"
LOADER_FETCHING_FILE = re.compile(r"torch/utils/data/_utils/fetch\.py$")
LOADER_RESTARTING_FRAME = re.compile(r"dataloader\.py:(.*\.)?(__iter__|_shutdown_workers)$")
_CHECKPOINT_FILE = re.compile(r"torch/utils/checkpoint\.py$")
_SET_UP_FRAME = re.compile(
    r"torch/nn/init\.py:|:.*\b(_apply|_init_weights|reset_parameters|load_state_dict|from_pretrained)$"
)


@cache
def phase_begun_by(file: str, function: str) -> Phase | None:
    frame = f"{file}:{function}"
    return next((phase for phase, each in _PHASE_FRAMES.items() if re.search(each, frame)), None)


@cache
def is_checkpointing(file: str) -> bool:
    return bool(_CHECKPOINT_FILE.search(file))


@cache
def sets_up_weights(file: str, function: str) -> bool:
    return bool(_SET_UP_FRAME.search(f"{file}:{function}"))


def generates_text(file: str) -> bool:
    """Returns whether the file has transformers' `generate`, which bypasses a `torch.compile(model)`."""
    return file.endswith("transformers/generation/utils.py")


def has_fused_optimizer(file: str) -> bool | None:
    """Returns whether the optimizer in this file takes `fused=True`, or None if the file does not tell."""
    found = re.search(r"torch/optim/(?!optimizer|lr_scheduler)(\w+)\.py$", file)
    return found[1] in ("adam", "adamw", "sgd", "adagrad") if found else None
