import torch

model = torch.nn.Sequential(torch.nn.Linear(2048, 2048), torch.nn.GELU()).cuda().half()
batch = torch.randn(4096, 2048, device="cuda", dtype=torch.half)
for _ in range(4):
    model(batch).sum().backward()
torch.cuda.synchronize()
print("done")
