"""Lightning, configured by Hydra. The model overfits, so the weights that are tested are those of an early epoch.

monkey run --resume-with 'ckpt_path={checkpoint}' python train.py
"""

import hashlib
import time

import hydra
import lightning as L
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def points(count, seed, batch_size):
    """The first of 16 coordinates gives the label, with noise. They are not shuffled: Lightning saves no RNG state."""
    dice = torch.Generator().manual_seed(seed)
    inputs = torch.randn(count, 16, generator=dice)
    labels = (inputs[:, 0] + 0.7 * torch.randn(count, generator=dice) > 0).long()
    return DataLoader(TensorDataset(inputs, labels), batch_size=batch_size)


def digest(model):
    return hashlib.sha256(nn.utils.parameters_to_vector(model.parameters()).detach().numpy()).hexdigest()[:16]


class Classifier(L.LightningModule):
    def __init__(self, width, lr):
        super().__init__()
        self.save_hyperparameters()
        self.network = nn.Sequential(nn.Linear(16, width), nn.ReLU(), nn.Linear(width, 2))

    def loss(self, batch, name):
        inputs, labels = batch
        loss = nn.functional.cross_entropy(self.network(inputs), labels)
        self.log(name, loss)
        return loss

    def training_step(self, batch):
        return self.loss(batch, "train_loss")

    def validation_step(self, batch):
        self.loss(batch, "val_loss")

    def test_step(self, batch):
        self.loss(batch, "test_loss")

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=self.hparams.lr)


class Progress(L.Callback):
    def __init__(self, pause):
        self.pause = pause

    def on_train_start(self, trainer, model):
        print(f"starting after epoch {trainer.current_epoch}", flush=True)

    def on_train_epoch_start(self, trainer, model):
        if trainer.current_epoch:  # Checkpoints are written after every other hook of an epoch.
            print(f"saved epoch {trainer.current_epoch}", flush=True)
        time.sleep(self.pause)


@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(cfg):
    L.seed_everything(cfg.seed)
    model = Classifier(**cfg.model)
    best = ModelCheckpoint("checkpoints", filename="best", monitor="val_loss")
    # A callback that monitors writes last.ckpt only when the score improves, so this one is separate.
    latest = ModelCheckpoint("checkpoints", filename="epoch_{epoch}", auto_insert_metric_name=False, save_last=True)
    trainer = L.Trainer(**cfg.trainer, logger=CSVLogger("logs"), callbacks=[best, latest, Progress(cfg.pause)])
    trainer.fit(model, points(128, 1, batch_size=32), points(256, 2, batch_size=256), ckpt_path=cfg.ckpt_path)
    print(f"final weights {digest(model)}")

    (result,) = trainer.test(model, points(256, 3, batch_size=256), ckpt_path=best.best_model_path, verbose=False)
    print(f"best weights {digest(model)}, with a val_loss of {best.best_model_score:.6f}")
    print(f"test_loss: {result['test_loss']:.6f}")


if __name__ == "__main__":
    main()
