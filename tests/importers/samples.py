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


NSYS_CSV = """\
Processing [run.sqlite] with [cuda_gpu_trace.py]...
Start (us),Duration (us),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Reg/Trd,StcSMem (MB),DymSMem (MB),Bytes (MB),\
Throughput (MB/s),SrcMemKd,DstMemKd,Device,Ctx,GreenCtx,Strm,Name
100250.000,8.256,5,,,,,,,,,,0.040,4844.961,Pageable,Device,Tesla T4 (0),1,,7,[CUDA memcpy Host-to-Device]
100500.100,2.016,6,4096,1,1,256,1,1,8,0.000,0.000,,,,,Tesla T4 (0),1,,7,"scale(float const *, int)"
1100750.000,1.696,7,40,1,1,256,1,1,8,0.000,0.000,,,,,Tesla T4 (0),1,,7,"scale(float const *, int)"
"""

_NCU_ROW = '"{}","77","app","node","scale(float const *, int)","1","7","(256, 1, 1)","({}, 1, 1)","0","7.5",{}\n'
NCU_CSV = (
    '==PROF== Connected to process 77 (./app)\n"ID","Process ID","Process Name","Host Name","Kernel Name","Context",'
    '"Stream","Block Size","Grid Size","Device","CC","Section Name","Metric Name","Metric Unit","Metric Value"\n'
    + _NCU_ROW.format(0, 4096, '"Speed Of Light","Duration","ns","2,016"')
    + _NCU_ROW.format(0, 4096, '"Speed Of Light","Memory Throughput","%","61.50"')
    + _NCU_ROW.format(0, 4096, '"Memory","Memory Throughput","Gbyte/s","1,376.25"')
    + _NCU_ROW.format(1, 40, '"Speed Of Light","Duration","ns","1,696"')
)

NCU_TEXT = """\
==PROF== Profiling "scale" - 0: 0%....50%....100% - 1 pass
[77] app@127.0.0.1
  scale(float const *, int) (4096, 1, 1)x(256, 1, 1), Context 1, Stream 7, Device 0, CC 7.5
    Section: Speed Of Light
    ----------------- ----------- ------------
    Metric Name       Metric Unit Metric Value
    ----------------- ----------- ------------
    Duration                   ns        2,016
    Memory Throughput           %        61.50
    Memory Throughput     Gbyte/s     1,376.25
    Waves Per SM                          3.20
    ----------------- ----------- ------------

    OPT   This kernel has a grid of 4096

  scale(float const *, int), 2021-Mar-04 10:11:12, Context 1, Stream 7
    Section: Speed Of Light
    ----------------- ----------- ------------
    Duration              nsecond        1,696
    ----------------- ----------- ------------
"""


def jax_trace():
    def named(what, pid, name, **more):
        return {"ph": "M", "pid": pid, "name": what, "args": {"name": name}, **more}

    def on(pid, tid, name, start, duration, **arguments):
        return {
            "ph": "X",
            "pid": pid,
            "tid": tid,
            "ts": start,
            "dur": duration,
            "name": name,
            "args": arguments,
        }

    name, shape = "scale(float const*, int)", "regs:16 static_shared:0 grid:4096,1,1 block:256,1,1"
    events = [
        named("process_name", 1, "/device:GPU:0"),
        named("thread_name", 1, "Stream #7(Compute,MemcpyH2D)", tid=7),
        named("thread_name", 1, "XLA Modules", tid=99),
        named("process_name", 701, "/host:CPU"),
        on(701, 5, "train", 1, 30, step_num="0"),
        on(701, 5, name, 2, 3, correlation_id="6"),
        on(
            1,
            7,
            "MemcpyH2D",
            1,
            8,
            memcpy_details="kind_src:pageable kind_dst:device size:40000 dest:0",
        ),
        on(1, 7, name, 10.001, 2.016, correlation_id="6", kernel_details=shape, hlo_op="fusion.1"),
        on(1, 7, name, 20, 1.696, correlation_id="7", kernel_details=shape, hlo_op="fusion.2"),
        on(1, 99, "jit_step(1)", 10, 12),
        {},
    ]
    events[-3]["args"]["name"] = "jit(step)/transpose(jvp(Net))/Dense_0/mul"
    return json.dumps({"displayTimeUnit": "ns", "traceEvents": events}, indent=1)


TEXTS = {
    "nsys csv": NSYS_CSV,
    "ncu csv": NCU_CSV,
    "ncu text": NCU_TEXT,
    "jax": jax_trace(),
    "nvprof csv": NVPROF_CSV,
    "nvprof text": NVPROF_TEXT,
    "cupti": CUPTI_LOG,
    "torch": torch_trace(),
}
