"""Hugging Face's Trainer on a tiny random BERT. It overfits, so the best model is an early one.

monkey run --resume-with '--resume_from_checkpoint {checkpoint}' python train.py
"""

import argparse
import hashlib
import time

import torch
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)


def sentences(count, seed):
    """Random tokens. The first one gives the label, four times in five."""
    dice = torch.Generator().manual_seed(seed)
    tokens = torch.randint(1, 17, (count, 8), generator=dice)
    labels = (tokens[:, 0] > 8) ^ (torch.rand(count, generator=dice) < 0.2)
    return [{"input_ids": row, "labels": int(label)} for row, label in zip(tokens, labels, strict=True)]


def digest(model):
    return hashlib.sha256(torch.nn.utils.parameters_to_vector(model.parameters()).detach().numpy()).hexdigest()[:16]


class Progress(TrainerCallback):
    def __init__(self, pause):
        self.pause = pause

    def on_train_begin(self, args, state, control, **kwargs):
        print(f"starting after epoch {state.epoch:.0f}", flush=True)

    def on_epoch_begin(self, args, state, control, **kwargs):
        time.sleep(self.pause)

    def on_save(self, args, state, control, model, **kwargs):
        print(f"saved epoch {state.epoch:.0f}", flush=True)
        if state.global_step == state.max_steps:  # The best weights are about to replace these.
            print(f"final weights {digest(model)}")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--resume_from_checkpoint", metavar="FOLDER")
    parser.add_argument("--pause", type=float, default=1, help="seconds before each epoch, to leave time to meddle")
    args = parser.parse_args()

    set_seed(0)
    config = BertConfig(vocab_size=17, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64)
    trainer = Trainer(
        model=BertForSequenceClassification(config),
        args=TrainingArguments(
            output_dir="output",
            num_train_epochs=args.epochs,
            learning_rate=0.01,
            per_device_train_batch_size=32,
            per_device_eval_batch_size=256,
            eval_strategy="epoch",
            save_strategy="epoch",
            save_total_limit=2,
            load_best_model_at_end=True,
            use_cpu=True,
            disable_tqdm=True,
            report_to="none",
        ),
        train_dataset=sentences(128, seed=1),
        eval_dataset=sentences(256, seed=2),
        callbacks=[Progress(args.pause)],
    )
    trainer.train(resume_from_checkpoint=args.resume_from_checkpoint)
    trainer.save_model()

    print(f"best weights {digest(trainer.model)}, from step {trainer.state.best_global_step}")
    print(f"test_loss: {trainer.predict(sentences(256, seed=3)).metrics['test_loss']:.6f}")


if __name__ == "__main__":
    main()
