"""PyTorch programs with no flaw that we know of. Usage: training|compiled|decoder"""

import sys

import torch
from own_clock import DEVICE
from transformers import AutoModelForCausalLM, GPTNeoXConfig, LlamaConfig, StaticCache

WAY = sys.argv[1]
WIDTH, LENGTH = (2048, 1024) if DEVICE == "cuda" else (128, 64)
SIZES = {
    "vocab_size": 8192,
    "hidden_size": WIDTH,
    "intermediate_size": 4 * WIDTH,
    "num_hidden_layers": 3,
    "num_attention_heads": 16,
}


def train(model, tokens):
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    for _ in range(20):
        loss = model(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return loss.item()


@torch.no_grad()
def decode(model, tokens):
    cache = StaticCache(model.config, max_cache_len=LENGTH)
    token = model(tokens[:, :8], past_key_values=cache).logits[:, -1:].argmax(-1)

    @torch.compile(mode="reduce-overhead")
    def next_token(token):
        return model(token, past_key_values=cache).logits.argmax(-1)

    for _ in range(LENGTH // 4):
        token = next_token(token).clone()
    return token.sum().item()


torch.manual_seed(0)
with torch.device(DEVICE):
    config = (GPTNeoXConfig if WAY == "training" else LlamaConfig)(**SIZES)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    tokens = torch.randint(config.vocab_size, (32 if WAY == "decoder" else 16, LENGTH))
if WAY == "decoder":
    print(decode(model.eval(), tokens))
else:
    print(train(torch.compile(model) if WAY == "compiled" else model, tokens))
