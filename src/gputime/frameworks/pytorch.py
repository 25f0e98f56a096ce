"""PyTorch, with torch.compile and the files of torch.profiler."""

import re

from gputime.frameworks.framework import Framework, KernelKind

FRAMEWORK = Framework(
    "PyTorch",
    packages=r"torch\w*",
    generated_files=r"torchinductor_",
    code_runners=r"torch._inductor.",
    kernels=r"\b(at|at_cuda_detail|c10|fbgemm_gpu|(pytorch_)?flash|flash_attn\w*)::|fmha_(cutlass|v2|fprop|bprop|dgrad)"
    r"|(^|\s)triton_(poi|red|per|tem)_",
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
    caching_kernels=r"\bat::",
    autotuner_frames=r"_inductor.runtime.benchmarking\.py:",
)

# backward() runs on threads of its own, while the thread that called it waits.
BACKWARD_THREAD_NAME = "pt_autograd"
# emit_nvtx numbers every operator's range, which would give each a row of its own.
OPERATOR_NUMBERS = r", (op_id|seq|stashed seq) = .*"
STEP_RANGE = "ProfilerStep"
# torch.profiler's stacks are ranges with such names. The line is the function's first.
PYTHON_FUNCTION_RANGE = re.compile(r"(?P<file>.+\.py)\((?P<line>\d{1,9})\): (?P<function>.*)")
