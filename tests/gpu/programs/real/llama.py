"""A small Llama with random weights. The argument says what is done with it."""

import sys

import torch
from own_clock import DEVICE, Clock
from torch.utils.flop_counter import FlopCounterMode
from transformers import LlamaConfig, LlamaForCausalLM

WAY = sys.argv[1]
BATCH, LENGTH, WIDTH = (8, 1024, 1024) if DEVICE == "cuda" else (2, 64, 64)

torch.manual_seed(0)
config = LlamaConfig(
    vocab_size=8000,
    hidden_size=WIDTH,
    intermediate_size=3 * WIDTH,
    num_hidden_layers=4,
    num_attention_heads=8,
    attn_implementation="eager" if WAY in ("train", "profiled") else "sdpa",
)
with torch.device(DEVICE):
    model = LlamaForCausalLM(config).to(torch.bfloat16)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
tokens = torch.randint(config.vocab_size, (BATCH, LENGTH), device=DEVICE)
clock = Clock()


def train_step(lengths=(LENGTH,)):
    for length in lengths:
        loss = model(tokens[:, :length], labels=tokens[:, :length], use_cache=False).loss
        loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()


def train(lengths_at=lambda step: (LENGTH,), **more):
    clock.restart()
    for step in range(16):
        loss = train_step(lengths_at(step))
        clock.end_step()
    clock.print(round(loss), **more)


class Streamer:
    """generate() gives it the prompt, and then each token. The first token is the prefill's."""

    given = 0

    def put(self, _):
        self.given += 1
        clock.end_step() if self.given > 2 else clock.restart()

    def end(self):
        self.given = 0


if WAY == "generate":
    model.eval()
    for _ in range(3):
        length = {"min_new_tokens": 32, "max_new_tokens": 32}
        text = model.generate(tokens[:1], do_sample=False, streamer=Streamer(), **length)
    clock.print(text[0, -8:].tolist())
elif WAY == "accumulate":
    train(lambda step: [LENGTH - LENGTH // 16 * ((step + part) % 3) for part in range(4)])
elif WAY == "checkpointed":
    model.gradient_checkpointing_enable()
    train()
elif WAY == "flops":
    with FlopCounterMode(display=False) as counter:
        train_step()
    clock.print(counter.get_total_flops())
elif WAY == "profiled":
    train_step(), train_step()
    with torch.profiler.profile(with_stack=True, record_shapes=True) as profiler:
        train_step(), train_step(), train_step()
    profiler.export_chrome_trace(sys.argv[2])
else:
    train()
