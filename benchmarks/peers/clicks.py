"""CLAX's user browsing model, or its position model, fitted to a log and scored on another."""

import contextlib
import json
import sys
import time

import numpy as np
import pandas as pd
from clax import PositionBasedModel, Trainer, UserBrowsingModel
from flax import nnx
from optax import adamw

MODELS = {"ubm": UserBrowsingModel, "pbm": PositionBasedModel}


def padded(path):
    log = pd.read_parquet(path, columns=["request", "slot", "item", "reward"])
    at = pd.factorize(log["request"])[0], log["slot"].to_numpy() - 1
    shape = at[0].max() + 1, at[1].max() + 1
    arrays = {"query_doc_ids": np.zeros(shape, np.int32), "clicks": np.zeros(shape, np.float32)}
    arrays["mask"] = np.zeros(shape, bool)
    for name, values in zip(arrays, (log["item"], log["reward"], True), strict=True):
        arrays[name][at] = values
    return arrays | {
        "positions": np.tile(np.arange(1, shape[1] + 1, dtype=np.int32), (shape[0], 1))
    }


def batches(arrays, start, stop, size):
    """Ready-made, which spares CLAX the cost of PyTorch's loader."""
    starts = range(start, stop - size + 1, size)
    return [{name: values[at : at + size] for name, values in arrays.items()} for at in starts]


def main(log, held_out, name, size, rate):
    began = time.process_time()
    train = padded(log)
    requests, slots = train["mask"].shape
    pairs = int(train["query_doc_ids"].max()) + 100
    model = MODELS[name](query_doc_pairs=pairs, positions=slots, rngs=nnx.Rngs(0))
    split, size = requests * 19 // 20, int(size)
    loaders = batches(train, 0, split, size), batches(train, split, requests, size)
    with contextlib.redirect_stdout(sys.stderr):
        Trainer(adamw(float(rate))).train(model, *loaders)
    seconds, test = time.process_time() - began, padded(held_out)
    logs = np.asarray(model.predict_conditional_clicks(test), np.float64)
    logs = np.where(test["clicks"] > 0, logs, np.log1p(-np.exp(logs)))
    print(json.dumps({"seconds": seconds, "likelihood": logs[test["mask"]].mean()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
