#!/bin/sh
# From nothing to a paper's table and figure: three optimizers, three learning rates and three seeds.
# It needs `monkey` on the PATH, with the extra `plot`. Its arguments go to optimizers.py, as in `--epochs 3`.
set -eu
CDPATH='' cd -- "$(dirname -- "$0")"

python download_data.py
sweep=$(monkey sweep --name optimizers -P method=sgd,momentum,adam -P lr="${RATES:-0.003,0.03,0.3}" -P seed="${SEEDS:-1..3}" \
    python optimizers.py --method '{method}' --lr '{lr}' --seed '{seed}' "$@")
monkey wait "$sweep"

# The epoch and the learning rate are chosen on the validation set. The test set is only reported.
choice='--at max:val_acc --mean-over seed --best-over lr'
mkdir -p paper
monkey compare "$sweep" $choice -m test_acc
monkey compare "$sweep" $choice -m test_acc --format latex >paper/table.tex
monkey plot "$sweep" val_acc $choice --by method -o paper/curves.pdf
