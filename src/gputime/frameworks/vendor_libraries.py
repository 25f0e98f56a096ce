"""The maths libraries of the GPU vendors: cuBLAS, cuDNN, cuFFT, CUTLASS, CUB and their kin.

Users name their own kernels `sgemm_kernel` or `my_fft` too, so these patterns match only the
libraries' namespaces and their own spellings.
"""

from gputime.frameworks.framework import Framework, KernelKind

_NAMESPACES = (
    r"\b(cutlass\w*|cudnn\w*|cask\w*|cub|thrust|cublas\w*|cusparse|transformer_engine|gemvx)::"
)
_TYPES = r"\bcublas(Gemv|SplitK|Dot|Lt)\w*|\bcudnn\w+_t\b"
_ARCHITECTURES = "ampere|volta|turing|maxwell|hopper"
_PRODUCT_KERNELS = (
    r"gemv(2[NT]|NSP)_kernel|gemmk1_kernel|gemmSN_\w\w_kernel|gemm_kernel\dx\d_core|splitKreduce_kernel"
    r"|[sdcz]gemm_largek_lds|magma_[sdcz]gemm|nvjet_|Cijk_"
)
FFT_CONVOLUTION_KERNELS = (
    r"fft[123]d_(r2c|c2r)_\d+(x\d+)*|pointwise_mult_and_sum_complex|flip_filter"
)
_CONVOLUTION_KERNELS = (
    r"((im|ex)plicit|precomputed)_convolve(Nd)?_[sh]gemm<|[dw]grad\w*_engine\w*<|im2col\dd_kernel<"
    rf"|({FFT_CONVOLUTION_KERNELS})<"
)
_FFT_KERNELS = r"(regular|vector|composite_2way|prime|multi_bluestein)_fft\w*<"
_GENERATED = (
    rf"(cutlass|cudnn|xmma)\w*_|sm\d+_(xmma|gemm)"
    rf"|({_ARCHITECTURES})_(\w*gemm|[shdci]\d|(fp|bf)16|\w*cudnn|int8)"
)

# Kernels that use tensor cores. Where the inputs are fp32, they compute in TF32.
TF32_KERNELS = r"tf32|tensorop|s1688|nvjet_|fmha_cutlass"

# The NVTX domains in which libraries mark their own calls.
RANGE_DOMAINS = frozenset(
    {"CCCL", "cub", "thrust", "cuBLAS", "cuDNN", "cuFFT", "cuSPARSE", "cuSOLVER", "NCCL"}
)

FRAMEWORK = Framework(
    "CUDA's libraries",
    libraries=r"cu(blas|dnn|fft|rand|solver|sparse|tensor)|nv(rtc|[jJ]it|jpeg|Tools|idia|shmem|perf|fatbin|cpumath|omp|hpc|[cf]\b)",
    kernels=rf"{_NAMESPACES}|{_TYPES}|(^|\s)({_GENERATED}|{_PRODUCT_KERNELS}|{_CONVOLUTION_KERNELS}|{_FFT_KERNELS})",
    kernel_kinds={
        KernelKind.ATTENTION: r"cudnn\w*_(sdpa|flash)|cudnn::fusion::(compute_dot_do_o|convert_dq)",
        KernelKind.LAYOUT: r"nchwToNhwc|nhwcToNchw|tensorTransformGeneric|nhwcAddPadding",
        KernelKind.CONVOLUTION: r"fprop|dgrad|wgrad|[cC]onvol|conv[23]d|im2col|winograd|_[sh]\d*cudnn"
        rf"|{FFT_CONVOLUTION_KERNELS}",
        KernelKind.MATRIX_PRODUCT: rf"(?<!fb)[gG]em[mv]|{_PRODUCT_KERNELS}",
        KernelKind.FFT: _FFT_KERNELS,
        KernelKind.NORMALIZATION: r"cudnn.*(bn_[fb]w|batchnorm)",
        KernelKind.SORT_OR_SCAN: r"cub::.*(Sort|Scan|Select)",
        KernelKind.REDUCTION: r"cub::.*Reduce|cudnn.*pooling",
    },
)
