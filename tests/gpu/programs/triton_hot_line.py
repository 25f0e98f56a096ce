import torch
import triton
import triton.language as tl

SIDE, BLOCK = 8192, 256


@triton.jit
def transposed(source, target, side, block: tl.constexpr):
    places = tl.program_id(0) * block + tl.arange(0, block)
    values = tl.load(source + places % side * side + places // side)  # hot
    tl.store(target + places, 2 * values)


def launch():
    transposed[(SIDE * SIDE // BLOCK,)](source, target, SIDE, BLOCK)


source, target = (torch.zeros(SIDE * SIDE, device="cuda") for _ in range(2))
launch()
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    launch()
for _ in range(100):
    graph.replay()
torch.cuda.synchronize()
