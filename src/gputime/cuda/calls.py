"""What a CUDA call does, judged by its name."""

import re

_API_PREFIX = re.compile(r"^(cuda|cu|hipModule(?=Launch)|hipExtModule|hipExt|hip)")
_KINDS = {
    "launch": r"Launch(?!HostFunc)",
    "graph": r"GraphLaunch",
    "copy": r"Memcpy|MemPrefetch",
    "memset": r"Memset",
    "wait": r".*Synchronize|.* \(polling\)",
    "order": r"EventRecord|Stream(Wait|WriteValue|BatchMemOp)|\w*Ctx(Record|Wait)Event"
    r"|(Wait|Signal)ExternalSemaphores",
    "capture": r"Stream(Begin|End)Capture",
    "allocate": r"Malloc|Free|(Mem)?Host(Alloc|Register|Unregister|Malloc|Free)|Array(3D)?Create"
    r"|Mem(Alloc|Free|Create|Release|Map|Unmap|SetAccess)",
    "load": r"ModuleLoad|LibraryLoad|Link(Add|Complete)",
}

# The runtime asks these of the driver as it starts, hundreds of times.
START_UP_QUERIES = (
    "cuDeviceGet", "cuDeviceGetAttribute", "cuDeviceGetCount", "cuDeviceGetLuid", "cuDeviceGetName",
    "cuDeviceGetPCIBusId", "cuDeviceGetUuid", "cuDeviceTotalMem", "cuDriverGetVersion",
    "cuGetExportTable", "cuModuleGetLoadingMode",
)  # fmt: skip
# And these whenever it first needs a function or a kernel, or a profiler is attached.
RUNTIME_LOOK_UPS = ("cuGetProcAddress", "cuKernelGetName", "cuLibraryGetKernel")


def is_driver_call(name: str) -> bool:
    return name.startswith("cu") and not name.startswith("cuda")


def plain_name(traced_name: str) -> str:
    """Returns the name as users write it: `cudaLaunchKernel` for `cudaLaunchKernel_ptsz_v7000`."""
    return re.sub(r"^__|(_ptsz|_ptds|_v\d+)+$", "", traced_name)


def call_kind(name: str) -> str:
    verb = _API_PREFIX.sub("", name)
    return next((kind for kind, start in _KINDS.items() if re.match(start, verb)), "other")
