"""One small run, as each text format would hold it: two kernels of 3,712 ns in all, and a copy."""

import json

TOTALS = (2, 3712, 1, 40_000)

NVPROF_CSV = """\
==77== NVPROF is profiling process 77, command: ./app 2
==77== Profiling application: ./app 2
==77== Profiling result:
"Start","Duration","Grid X","Grid Y","Grid Z","Block X","Block Y","Block Z","Registers Per Thread",\
"Static SMem","Dynamic SMem","Size","Throughput","SrcMemType","DstMemType","Device","Context","Stream",\
"Name","Correlation_ID"
ms,us,,,,,,,,B,B,KB,GB/s,,,,,,,
100.250000,8.256000,,,,,,,,,,39.062500,4.512222,"Pageable","Device","Tesla T4 (0)","1","7","[CUDA memcpy HtoD]",5
100.500100,2.016000,4096,1,1,256,1,1,8,0,0,,,,,"Tesla T4 (0)","1","7","scale(float const *, int)",6
1100.750000,1.696000,40,1,1,256,1,1,8,0,0,,,,,"Tesla T4 (0)","1","7","scale(float const *, int)",7
"""

NVPROF_TEXT = """\
==77== PGPROF is profiling process 77, command: ./app 2
Max error: 0.0
==77== Profiling application: ./app 2
==77== Profiling result:
   Start  Duration     Grid Size   Block Size  Regs*  SSMem*  DSMem*    Size  Throughput           Device  Context  Stream  Name
100.25ms  8.2560us             -            -      -       -       -  40000B  4.5122GB/s  GeForce GTX 950        1       7  [CUDA memcpy HtoD]
100.50ms  2.0160us    (4096 1 1)    (256 1 1)      8      0B      0B       -           -  GeForce GTX 950        1       7  scale(float const *, int) [6]
1.10075s  1.6960us      (40 1 1)    (256 1 1)      8      0B      0B       -           -  GeForce GTX 950        1       7  scale(float const *, int) [7]

Regs: Number of registers used per CUDA thread.
"""  # noqa: E501

CUPTI_LOG = """\
RUNTIME [ 900, 950 ] duration 50, "cudaLaunchKernel_v7000", cbid 211, processId 77, threadId 5, correlationId 6
MEMCPY "HtoD" [ 100, 800 ] duration 700, size 40000, srcKind PAGEABLE, dstKind DEVICE, correlationId 5
\tdeviceId 0, contextId 1, streamId 7, graphId 0, graphNodeId 0
CONCURRENT_KERNEL [ 1000, 3016 ] duration 2016, "_Z5scalePKfi", correlationId 6
\tgrid [ 4096, 1, 1 ], block [ 256, 1, 1 ], cluster [ 0, 0, 0 ], sharedMemory (static 0, dynamic 0)
\tdeviceId 0, contextId 1, streamId 7, graphId 0, graphNodeId 0
CONC KERNEL "_Z5scalePKfi" [ 4000 - 5696 ] device 0, context 1, stream 7, correlation 7
    grid [40,1,1], block [256,1,1], shared memory (static 0, dynamic 0)
"""


def torch_event(category, name, start, duration, **arguments):
    fields = json.dumps({"ph": "X", "cat": category, "name": name, "pid": 77, "tid": 77})[:-1]
    return f'{fields}, "ts": {start}, "dur": {duration},\n   "args": {json.dumps(arguments)}}}'


def torch_trace(name="scale(float const*, int)", more=()):
    place = {"device": 0, "stream": 7}
    events = [
        torch_event("kernel", name, "1712195495505582.988", "2.016", correlation=6, **place),
        torch_event(
            "cpu_op", "aten::mul", "1712195495505570.001", "9", nested=[{"name": 1}, {"name": 2}]
        ),
        torch_event("cuda_runtime", "cudaLaunchKernel", "1712195495505571", "5", correlation=6),
        torch_event("gpu_user_annotation", "step", "1712195495505582.988", "99", **place),
        *more,
        torch_event(
            "gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", "1712195495505560", "8", bytes=40_000
        ),
        torch_event("kernel", name, "1712195495505590.001", "1.696", correlation=7, **place),
    ]
    return (
        '{"schemaVersion": 1,\n"traceEvents": [\n  '
        + ",\n  ".join(events)
        + '\n],\n"distributedInfo": {"rank": 3}}\n'
    )


TEXTS = {
    "nvprof csv": NVPROF_CSV,
    "nvprof text": NVPROF_TEXT,
    "cupti": CUPTI_LOG,
    "torch": torch_trace(),
}
