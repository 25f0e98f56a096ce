"""A program with steps, which runs for a given time and can slow down, flood, hang or die."""

LOOP = """
    import os, sys, time, double_cuda as cuda
    cuda.allocate(4096, 5_000_000)  # weights
    cuda.allocate(1 << 30, 2_000_000), cuda.free(1 << 30, 2_000_000)
    with cuda.Graph() as graph:
        cuda.launch("captured", ns=2_000_000)  # captured
    began = time.monotonic()
    while (now := time.monotonic() - began) < float(sys.argv[1]):
        cuda.launch("first", ns=8_000_000)  # first
        cuda.launch("second", ns=6_000_000 if now < float(sys.argv[2]) else 16_000_000)
        graph.replay()
        for _ in range(2000 * (sys.argv[3:] == ["flood"])):
            cuda.launch("small", ns=1000)
        cuda.synchronize()
    if sys.argv[3:] == ["hang"]:
        print("hanging", flush=True)
        cuda.launch("endless", ns=10**12), cuda.synchronize()
    if sys.argv[3:] == ["kill"]:
        os.kill(os.getpid(), 9)
    print("done")
"""
