"""Programs that played no part in choosing the projections' speed-ups. Usage: FINDING [fixed]"""

import sys

import torch
import torchvision
from transformers import ViTConfig, ViTModel

FLAW, FIXED = sys.argv[1], "fixed" in sys.argv
torch.set_default_device("cuda")
if FLAW == "no_tensor_cores":
    torch.backends.cudnn.allow_tf32 = FIXED
    model, batch = torchvision.models.resnet34(), torch.randn(128, 3, 224, 224)
elif FLAW == "layout_conversions":
    layout = torch.channels_last if FIXED else torch.contiguous_format
    model = torchvision.models.wide_resnet50_2().half().to(memory_format=layout)
    batch = torch.randn(64, 3, 320, 320).half().to(memory_format=layout)
else:
    attention = "sdpa" if FIXED else "eager"
    config = ViTConfig(image_size=496, num_hidden_layers=6, attn_implementation=attention)
    model, batch = ViTModel(config).bfloat16(), torch.randn(32, 3, 496, 496).bfloat16()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-6, fused=True)

for _ in range(14):
    output = model(batch)  # model
    loss = getattr(output, "last_hidden_state", output).mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
print(loss.item())
