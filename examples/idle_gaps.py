"""A training loop whose data loader starves the GPU. With the argument `fixed`, workers feed it."""

import sys
import time

import torch


class SlowSamples(torch.utils.data.Dataset):
    def __len__(self):
        return 60

    def __getitem__(self, index):
        time.sleep(0.05)  # reading and decoding a file
        return torch.randn(4096)


if __name__ == "__main__":
    workers = 4 if "fixed" in sys.argv else 0
    loader = torch.utils.data.DataLoader(SlowSamples(), num_workers=workers, pin_memory=True)
    model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096, device="cuda") for _ in range(4)))
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-4)

    for sample in loader:
        with torch.cuda.nvtx.range("step"):
            batch = sample.cuda(non_blocking=True).repeat(4096, 1)
            loss = model(batch).square().mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    print(loss.item())
