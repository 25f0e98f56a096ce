"""Run as a script, in a process of its own, because a driver can hang and some CUPTIs crash.

Prints one JSON object. It imports little, since every `gputime run` waits for it.
"""

import ctypes
import json
import os
import sys
from collections.abc import Callable
from ctypes import byref

_NEEDED = (
    "cuptiGetVersion", "cuptiSubscribe", "cuptiActivityEnable", "cuptiActivityRegisterCallbacks",
    "cuptiActivityRegisterTimestampCallback",
)  # fmt: skip


def driver_path(cuda: ctypes.CDLL) -> str:
    if sys.platform == "win32":
        path = ctypes.create_unicode_buffer(32_768)
        ctypes.windll.kernel32.GetModuleFileNameW(ctypes.c_void_p(cuda._handle), path, len(path))
        return path.value
    info = (ctypes.c_char_p * 4)()  # a Dl_info, whose first field is the file
    ctypes.CDLL(None).dladdr(cuda.cuDriverGetVersion, info)
    return os.fsdecode(info[0] or b"")


def driver(name: str) -> dict[str, object]:
    cuda = ctypes.CDLL(name)
    version = ctypes.c_int()
    result = cuda.cuDriverGetVersion(byref(version))
    return {"path": driver_path(cuda), "result": result, "cuda": version.value}


def gpus(name: str) -> dict[str, object]:
    """Through NVML, which answers without the second or so that cuInit takes."""
    nvml = ctypes.CDLL(name)
    if result := nvml.nvmlInit_v2():
        return {"error": f"NVML error {result}"}
    text, count = ctypes.create_string_buffer(256), ctypes.c_uint()
    nvml.nvmlSystemGetDriverVersion(text, len(text))
    release = text.value.decode()
    nvml.nvmlDeviceGetCount_v2(byref(count))
    found = []
    for index in range(count.value):
        handle, major, minor = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
        if nvml.nvmlDeviceGetHandleByIndex_v2(index, byref(handle)):
            continue
        nvml.nvmlDeviceGetName(handle, text, len(text))
        nvml.nvmlDeviceGetCudaComputeCapability(handle, byref(major), byref(minor))
        mig, pending = ctypes.c_uint(), ctypes.c_uint()
        if hasattr(nvml, "nvmlDeviceGetMigMode"):
            nvml.nvmlDeviceGetMigMode(handle, byref(mig), byref(pending))
        capability = [major.value, minor.value]
        found.append({"name": text.value.decode(), "capability": capability, "mig": bool(mig)})
    return {"release": release, "gpus": found}


def cupti(path: str) -> dict[str, object]:
    version = ctypes.c_uint32()
    library = ctypes.CDLL(path)
    if missing := [name for name in _NEEDED if not hasattr(library, name)]:
        return {"missing": missing[:3]}
    result = library.cuptiGetVersion(byref(version))
    return {"result": result, "api_version": version.value}


def answer_and_exit(work: Callable[[], object]) -> None:
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(3)  # no dialogs, for a missing DLL or for a crash
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the libraries may print
    try:
        answer = work()
    except (OSError, AttributeError) as error:
        answer = {"error": str(error)}
    answers.write(json.dumps(answer))
    answers.close()
    os._exit(0)


if __name__ == "__main__":
    answer_and_exit(lambda: globals()[sys.argv[1]](*sys.argv[2:]))
