"""Trains a small classifier under Lightning, with DataLoader workers."""

import lightning
import torch
from own_clock import DEVICE, Clock
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(256, 4096), nn.GELU(), nn.Linear(4096, 4096), nn.GELU())
        self.head = nn.Linear(4096, 10)

    def training_step(self, batch, _):
        features, labels = batch
        self.loss = nn.functional.cross_entropy(self.head(self.body(features)), labels)
        return self.loss

    def on_train_batch_end(self, *_):
        self.loss.item()
        clock.end_step()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


torch.manual_seed(0)
rows = TensorDataset(torch.randn(30 * 256, 256), torch.arange(30 * 256) % 10)
quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
model, clock = Classifier(), Clock()
trainer = lightning.Trainer(accelerator=DEVICE, devices=1, max_epochs=1, **quiet)
trainer.fit(model, DataLoader(rows, 256, num_workers=2))
clock.print(round(model.loss.item(), 4))
