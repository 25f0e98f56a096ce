"""Trains a vision transformer with one planted stall. Usage: stalls.py STALL [fixed]

A comment with the stall's name marks the line that the report should give.
"""

import collections
import gc
import io
import multiprocessing
import queue
import socket
import sys
import tempfile
import threading
import time

import torch
from own_clock import DEVICE, Clock
from PIL import Image
from torch import nn

STALL, FIXED = sys.argv[1], "fixed" in sys.argv
STEPS, BATCH, WIDTH = 40, 16, 1536 if DEVICE == "cuda" else 32


class Photos(torch.utils.data.Dataset):
    def __init__(self):
        file = io.BytesIO()
        Image.effect_noise((512, 384), 40).convert("RGB").save(file, "JPEG", quality=90)
        self.jpeg = file.getvalue()

    def __len__(self):
        return STEPS * BATCH

    def __getitem__(self, index):
        image = Image.open(io.BytesIO(self.jpeg)).resize((224, 224))
        return torch.frombuffer(bytearray(image.tobytes()), dtype=torch.uint8)


def count_words(text):
    while True:
        sum(len(word) for word in text * 100_000)  # gil
        time.sleep(0.01)


def produce(requests):
    while True:
        time.sleep(0.04)
        requests.put(None)


def serve(listener):
    connection, _ = listener.accept()
    while connection.recv(1):
        time.sleep(0 if FIXED else 0.03)
        connection.sendall(b"!")


def train_step(pixels):
    patches = pixels.to(DEVICE, non_blocking=True).view(BATCH, 196, 768).repeat(3, 1, 1)
    loss = model(patches.bfloat16() / 255).float().square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


batches = [torch.randint(255, (BATCH, 196 * 768), dtype=torch.uint8)] * STEPS
if STALL in ("decoding", "workers"):
    workers = 8 if FIXED else int(STALL == "workers")
    batches = torch.utils.data.DataLoader(
        Photos(), BATCH, num_workers=workers, pin_memory=DEVICE == "cuda"
    )
elif STALL == "garbage":
    vocabulary, recent = [[word] for word in range(1_000_000)], collections.deque(maxlen=5)
    if FIXED:
        gc.freeze()
        gc.set_threshold(100_000)
elif STALL == "gil":
    runner = multiprocessing.get_context("fork").Process if FIXED else threading.Thread
    batches = batches[:16]
elif STALL == "queue":
    requests = queue.Queue()
    for _ in range(8 if FIXED else 1):
        threading.Thread(target=produce, args=(requests,), daemon=True).start()
elif STALL == "socket":
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve, args=(listener,), daemon=True).start()
    server = socket.create_connection(listener.getsockname())

with torch.device(DEVICE):
    block = nn.TransformerEncoderLayer(WIDTH, WIDTH // 32, 4 * WIDTH, batch_first=True)
    model = nn.Sequential(nn.Linear(768, WIDTH), nn.TransformerEncoder(block, 3)).bfloat16()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
clock = Clock()
for step, pixels in enumerate(batches):  # decoding, workers
    if STALL == "gil" and step == 1:
        runner(target=count_words, args=(["a", "b", "c", "d"],), daemon=True).start()
    if STALL == "queue" and step == 1:
        requests.queue.clear()  # of what piled up during the start-up
    if STALL == "queue":
        requests.get()  # queue
    elif STALL == "socket":
        server.sendall(b"?")
        server.recv(1)  # socket
    loss = train_step(pixels)
    if STALL == "garbage":
        recent.append([[token] for token in range(50_000)])  # garbage
    value = loss.item()
    if STALL == "checkpoint" and step % (STEPS if FIXED else 10) == 9 + 30 * FIXED:
        with tempfile.TemporaryFile() as file:
            torch.save(model.state_dict(), file)  # checkpoint
    clock.end_step()
clock.print(round(value, 3))
