"""The tables of nvprof's schema 16 that we fill. A column that we have no value for holds 0."""

VERSION = 16

_WORK = "start end deviceId contextId streamId"
_COPY = f"copyKind srcKind dstKind flags bytes {_WORK}"
_CALL = "cbid start end processId threadId correlationId returnValue"
_KERNEL = """
    cacheConfig sharedMemoryConfig registersPerThread partitionedGlobalCacheRequested
    partitionedGlobalCacheExecuted start end completed deviceId contextId streamId gridX gridY gridZ
    blockX blockY blockZ staticSharedMemory dynamicSharedMemory localMemoryPerThread localMemoryTotal
    correlationId gridId name queued submitted launchType isSharedMemoryCarveoutRequested
    sharedMemoryCarveoutRequested sharedMemoryExecuted graphNodeId shmemLimitConfig graphId
    pAccessPolicyWindow"""
_OPENACC = """
    eventKind parentConstruct version implicit deviceType deviceNumber threadId async asyncMap lineNo
    endLineNo funcLineNo funcEndLineNo start end cuDeviceId cuContextId cuStreamId cuProcessId
    cuThreadId externalId srcFile funcName"""

COLUMNS = {
    "MEMCPY": f"{_COPY} correlationId runtimeCorrelationId graphNodeId graphId",
    "MEMCPY2": f"{_COPY} srcDeviceId srcContextId dstDeviceId dstContextId correlationId graphNodeId graphId",
    "MEMSET": f"value bytes {_WORK} correlationId flags memoryKind graphNodeId graphId",
    "KERNEL": _KERNEL,
    "CONCURRENT_KERNEL": _KERNEL,
    "DRIVER": _CALL,
    "RUNTIME": _CALL,
    "EVENT": "id value domain correlationId",
    "ENVIRONMENT": "deviceId timestamp environmentKind data",
    "METRIC": "id value correlationId flags",
    "DEVICE": """
        flags globalMemoryBandwidth globalMemorySize constantMemorySize l2CacheSize numThreadsPerWarp
        coreClockRate numMemcpyEngines numMultiprocessors maxIPC maxWarpsPerMultiprocessor
        maxBlocksPerMultiprocessor maxSharedMemoryPerMultiprocessor maxRegistersPerMultiprocessor
        maxRegistersPerBlock maxSharedMemoryPerBlock maxThreadsPerBlock maxBlockDimX maxBlockDimY
        maxBlockDimZ maxGridDimX maxGridDimY maxGridDimZ computeCapabilityMajor computeCapabilityMinor
        id eccEnabled uuid name isCudaVisible""",
    "CONTEXT": "contextId deviceId computeApiKind nullStreamId",
    "NAME": "objectKind objectId name",
    "MARKER": "flags timestamp id objectKind objectId name domain",
    "UNIFIED_MEMORY_COUNTER": "counterKind value start end address srcId dstId streamId processId flags",
    "MEMORY": "memoryKind address bytes start end allocPC freePC processId deviceId contextId name",
    "OPENACC_DATA": f"{_OPENACC} bytes hostPtr devicePtr varName",
    "OPENACC_LAUNCH": f"{_OPENACC} numGangs numWorkers vectorLength kernelName",
    "OPENACC_OTHER": _OPENACC,
}
BLANKS = {"cacheConfig": bytes(1), "pAccessPolicyWindow": bytes(8), "uuid": bytes(16)}
