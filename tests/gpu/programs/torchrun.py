"""The `torchrun` command, as a script that can wait for its turn after importing PyTorch."""

from torch.distributed.run import main

main()
