#!/bin/sh
# Trains on MNIST through Monkey and fetches the model. `make demo` runs it with `monkey` on the PATH.
set -eu

if [ -n "${MONKEY_HOME:-}" ]; then
    # A relative home must mean the same folder after the cd below.
    case $MONKEY_HOME in /* | "~"*) ;; *) MONKEY_HOME=$PWD/$MONKEY_HOME ;; esac
fi
CDPATH='' cd -- "$(dirname -- "$0")"

if [ -z "${MONKEY_HOME:-}" ]; then
    # A home of its own leaves ~/.monkey alone, and no process behind.
    MONKEY_HOME=$(cd ../.. && pwd)/.venv/demo-home
    export MONKEY_HOME
    unset MONKEY_CORE
    trap 'monkey core stop >/dev/null 2>&1 || true' EXIT
    trap 'exit 130' INT TERM
fi

python download_data.py
monkey run -f python mnist.py --learning-rate 0.14

job=$(monkey list jobs -n 1 --json | python -c 'import json, sys; print(json.load(sys.stdin)[0]["id"])')
folder=$(monkey output "$job")
model=$(cd "$folder" && pwd)/output/model.npz
if [ ! -f "$model" ]; then
    echo "$job left no model in $folder; see: monkey logs $job" >&2
    exit 1
fi
echo "The trained model is at $model"
