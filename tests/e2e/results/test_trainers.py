"""What real trainers write, with nothing of Monkey's in the script."""

import pytest

from tests.lab import require
from tests.lab.paths import CACHE

pytestmark = [pytest.mark.soak, pytest.mark.timeout(900)]

TRANSFORMERS = """
import os, time, torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint

class Stall(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == 7 and os.environ.get("STALL") == os.environ["MONKEY_ATTEMPT"]:
            print("stalled")
            time.sleep(1000)

torch.manual_seed(0)
model = BertForSequenceClassification(
    BertConfig(vocab_size=9, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
)
data = [{"input_ids": torch.randint(9, (5,)), "labels": n % 2} for n in range(32)]
how = TrainingArguments("out", logging_steps=2, eval_strategy="epoch", save_strategy="epoch", use_cpu=True)
trainer = Trainer(model, how, train_dataset=data, eval_dataset=data, callbacks=[Stall()])
trainer.train(resume_from_checkpoint=get_last_checkpoint("out") if os.path.isdir("out") else None)
trainer.log_metrics("test", trainer.predict(data).metrics)
"""
LIGHTNING = """
import hydra, lightning, torch
from hydra.core.hydra_config import HydraConfig

class Model(lightning.LightningModule):
    def __init__(self, lr, width=2):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(1, width)

    def training_step(self, batch):
        self.log("train/loss", loss := self.layer(batch).square().mean(), prog_bar=True)
        return loss

    def validation_step(self, batch):
        self.log("val/acc", self.hparams.lr * self.current_epoch, prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)

@hydra.main(version_base=None, config_path=".", config_name="config")
def main(config):
    data = torch.utils.data.DataLoader(torch.ones(4, 1), batch_size=2)
    logger = lightning.pytorch.loggers.CSVLogger(HydraConfig.get().runtime.output_dir)
    trainer = lightning.Trainer(max_epochs=config.epochs, log_every_n_steps=1, logger=logger)
    trainer.fit(Model(config.model.lr), data, data)

main()
"""


@pytest.fixture
def python():
    require("frameworks")
    return "--env", f"PYTHONPATH={CACHE / 'frameworks'}", "python"


def test_an_interrupted_trainer_has_the_curves_of_one_left_alone(monkey, python):
    monkey.write("t.py", TRANSFORMERS)
    alone = monkey.json("metrics", monkey.until_state(monkey.submit(*python, "t.py"), "succeeded", timeout=400)["id"])
    assert (alone["loss"]["steps"], alone["eval_loss"]["steps"]) == ([2, 4, 6, 8, 10, 12], [4, 8, 12])
    assert (alone["eval_loss"]["source"], alone["test_loss"]["source"]) == ("trainer_state", "output")
    job = monkey.submit("--env", "STALL=1", *python, "t.py")
    monkey.until_logged(job, "stalled", timeout=400)
    monkey("preempt", job)
    monkey.until_state(job, "succeeded", timeout=400)
    interrupted = monkey.json("metrics", job)
    assert [interrupted[name] for name in ("loss", "eval_loss")] == [alone[name] for name in ("loss", "eval_loss")]


def test_lightning_with_hydra_alone_and_in_a_multirun(monkey, python):
    monkey.write("t.py", LIGHTNING)
    monkey.write("config.yaml", "epochs: 3\nmodel: {lr: 0.1}\nlogin: ${oc.env:LOGIN}\n")
    job = monkey.submit("--env", "LOGIN=private", *python, "t.py", "model.lr=0.25")
    info = monkey.until_state(job, "succeeded", timeout=400)
    assert info["params"] == {"model.lr": "0.25", "epochs": 3, "width": 2}
    assert (info["metrics"].keys(), info["metrics"]["val/acc"]) == ({"train/loss", "val/acc", "epoch"}, 0.5)
    assert monkey.json("metrics", job)["val/acc"]["steps"] == [1, 3, 5]

    job = monkey.submit(*python, "t.py", "--multirun", "model.lr=0.25,0.5")
    info = monkey.until_state(job, "succeeded", timeout=400)
    accuracies = {name: value for name, value in info["metrics"].items() if "acc" in name}
    assert (accuracies, info["params"]["run1"]) == ({"run0/val/acc": 0.5, "run1/val/acc": 1}, "model.lr=0.5")
