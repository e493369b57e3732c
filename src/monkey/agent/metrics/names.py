"""What the name of a number says of it: whether it measures a model, sets up a run, or counts its progress."""

from __future__ import annotations

import enum
import functools
import re
from typing import Collection


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Each word for a part of the data, and what stands for it in a name.
SPLITS = {
    **{word: word for word in ("train", "val", "valid", "validation", "dev", "eval", "test", "holdout", "predict")},
    "training": "train",
    "trn": "train",
    "learn": "train",
    "validating": "val",
    "validate": "val",
    "tst": "test",
    "evaluation": "eval",
    "evaluating": "eval",
    "evaluate": "eval",
    "testing": "test",
}
# The most telling first.
STEPS = (
    *("global_step", "num_updates", "total_timesteps", "timesteps_total", "step", "_step", "current_steps", "iter"),
    *("iteration", "training_iteration", "itr", "update", "batch_idx", "batch", "episode", "round"),
)
EPOCHS = ("epoch", "ep")

_MEASURES = word_set("""
    acc accuracy accuracies loss losses logloss mlogloss nll ppl perplexity bpc bpb bpd auc auroc aucpr auprc f1 fscore
    fbeta recall prec top1 top5 mse rmse mae mape msle rmsle r2 wer cer bleu sacrebleu chrf rouge rouge1 rouge2 rougel
    meteor cider miou dice psnr ssim lpips fid reward rewards rew score ndcg mrr hits elbo mcc kappa pearson spearman
    spearmanr correlation corr merror sensitivity specificity ece xent fitness map50 map75 ap50 ap75 success regret
""")
# Alone, these are as often a setting or an ordinary word.
_PERHAPS = word_set("iou precision error err cost return returns map ap objective entropy kl kld l1 l2 em ce bce")
_ANY_MEASURE = _MEASURES | _PERHAPS | {"metric"}
_SETTINGS = word_set("""
    weight weights coef coeff coefficient thresh threshold thres thr scale scaler factor fn func type patience interval
    every freq frequency num n no number steps epochs iters iterations episodes lambda target smoothing margin tol
    tolerance decay size dim dims hidden layers heads depth width channels dropout momentum beta beta1 beta2 betas gamma
    alpha eps epsilon tau temperature temp warmup clip workers bs bsz batchsize imgsz conf ratio limit delta optimizer
    optim opt model arch dataset scheduler activation backend dtype name dir path bits fold folds classes wd expected
    goal dampening
""")
_RATES = word_set("lr lr0 lrf learningrate")
_NOISE = word_set("""
    eta remaining seed rank pid port gpu gpus cpu cpus tpu cuda cudnn device devices version python torch pytorch numpy
    tensorflow driver params parameters param line code exit status id world node nodes threads cores trial attempt
    counter date timestamp year http https using found samples examples images instances shape vocab support
    worker
""")
_SYNONYMS = {"accuracy": "acc", "perplexity": "ppl", "rew": "reward", "learningrate": "lr", "error": "err"}
_SYNONYMS.update(dict.fromkeys(("valid", "validation", "dev", "eval"), "val"))
_SAYS_NOTHING = word_set("metrics metric charts losses avg average mean epoch step")


class Kind(enum.Enum):
    MEASURE = enum.auto()  # val_loss
    PERHAPS = enum.auto()  # iou
    OTHER = enum.auto()  # grad_norm
    RATE = enum.auto()  # lr, which is a setting that often moves
    SETTING = enum.auto()  # loss_weight
    NOISE = enum.auto()  # seed


def words_of(name: str) -> list[str]:
    """Of `val/top1Acc`: val, top1 and acc."""
    name = re.sub(r"(?i)learning.rate", "learningrate", re.sub(r"(?i)(?<=top)[-_ ](?=\d)", "", name))
    name = re.sub(r"(?<=[a-z\d]{2})(?=[A-Z])", " ", name.replace("²", "2").replace("^", ""))
    return re.findall(r"[^\W_]+", name.lower())


@functools.lru_cache(4096)
def kind_of(name: str) -> Kind:
    words = words_of(name)
    stems = {*words, *(word.rstrip("0123456789") for word in words)}
    if stems & _RATES:
        return Kind.SETTING if stems & _SETTINGS else Kind.RATE
    measures = stems & _MEASURES or any(
        re.fullmatch(r"\w+loss|loss\w\w?|(val|test|train|[am])acc", word) for word in words
    )
    if measures or stems & _PERHAPS:
        # `loss_weight` is a setting, and `weight_loss` is not.
        last = max(n for n, word in enumerate(words) if word not in _SETTINGS or n == 0)
        if last < len(words) - 1 or words[0] in ("lambda", "target", "num", "n", "weight", "expected", "goal"):
            return Kind.SETTING
        is_qualified = any(word in SPLITS or word in ("mean", "avg", "episodic", "episode") for word in words)
        return Kind.MEASURE if measures or is_qualified else Kind.PERHAPS
    if stems & _NOISE or words == ["v", "num"] or words[:1] + words[-1:] in (["best", "iteration"], ["best", "epoch"]):
        return Kind.NOISE
    return Kind.SETTING if _SETTINGS.intersection(words) else Kind.OTHER


def mentions_a_measure(text: str) -> bool:
    """A quick test of text in lower case, which may say yes in vain."""
    words = re.findall(r"[a-z]+\d*", text)
    return not _ANY_MEASURE.isdisjoint(words) or any(stem in text for stem in ("loss", "acc", "top", "map", "rouge"))


def split_of(name: str) -> str:
    """The part of the data that it names, or nothing."""
    return next((SPLITS[word] for word in words_of(name) if word in SPLITS), "")


def in_split(split: str, name: str) -> str:
    """A learning rate or a time is the same whichever data is in use."""
    if not split or split_of(name) or kind_of(name) is Kind.RATE or name.lower() in EPOCHS:
        return name
    name = re.sub("^(avg|average)_", "", name)  # a split's result is an average anyway
    return f"best_{split}_{name[5:]}" if name.startswith("best_") else f"{split}_{name}"


@functools.lru_cache(4096)
def meaning(name: str) -> frozenset[str]:
    """The same for `val_acc`, `Accuracy/validation` and `metrics/eval_accuracy`."""
    words = (SPLITS.get(word, word) for word in words_of(re.sub(r"(?i)acc(uracy)?@?(?=\d)", "top", name)))
    found = {_SYNONYMS.get(word, word) for word in words}
    found -= {"acc"} if found & {"top1", "top5"} else set()
    return frozenset(found - _SAYS_NOTHING or found)


def covers(exact: str, guessed: str) -> bool:
    """Whether a name from a log file stands for what a printed name does, as `train/loss` does for `loss`."""
    words = meaning(guessed)
    if words == meaning(exact.replace("(B)", "")):
        return True
    if split_of(exact) == "train" and ("loss" in words or kind_of(guessed) not in (Kind.MEASURE, Kind.PERHAPS)):
        return words == meaning(exact) - {"train"}
    return not split_of(exact) and words == meaning(exact.rpartition("/")[2])


def stand_in_for(name: str, names: Collection[str]) -> str:
    """The one of a job's metrics that a user means by this name, which may have been printed or logged."""
    if name in names:
        return name
    alike = [each for each in names if each == name.lower()] or [each for each in names if covers(each, name)]
    return alike[0] if len(alike) == 1 else name
