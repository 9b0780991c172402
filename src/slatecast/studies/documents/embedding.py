"""Sentence embeddings from a Sentence-Transformer's ONNX export, cached on disk."""

import json
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

from slatecast.arrays import Floats
from slatecast.errors import InputError
from slatecast.options import Progress
from slatecast.output import writing
from slatecast.studies.documents.lines import digest

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
#: The same weights, for mirrors of the hub that leave out the model's own ONNX folder.
_EXPORTS = {MODEL: "Xenova/all-MiniLM-L6-v2"}
_GRAPH = "onnx/model.onnx"
_BATCH, _TOKENISED = 8, 1_024

#: From one text's token × dimension states. In the order in which the library joins them.
_POOLINGS: dict[str, Callable[[Floats], Floats]] = {
    "cls_token": lambda states: states[0],
    "max_tokens": lambda states: states.max(axis=0),
    "mean_tokens": lambda states: states.mean(axis=0),
    "mean_sqrt_len_tokens": lambda states: states.sum(axis=0) / np.sqrt(len(states)),
    "weightedmean_tokens": lambda states: np.average(states, 0, np.arange(len(states)) + 1),
    "lasttoken": lambda states: states[-1],
}


@dataclass(frozen=True)
class _Transformer:
    graph: Path
    tokenizer: Path
    most_tokens: int
    lower_case: bool
    poolings: tuple[str, ...]
    normalise: bool


def embed(texts: Sequence[str], name: str = MODEL, progress: Progress | None = None) -> Floats:
    """Text × dimension. `name` is a model on the Hugging Face hub, or a folder that holds one."""
    if not all(map(find_spec, ["onnxruntime", "tokenizers", "huggingface_hub"])):
        raise InputError("Embedding text needs an extra.\nIn a clone, run pip install '.[text]'.")
    model = _open(name)
    settings = model.most_tokens, model.lower_case, model.poolings, model.normalise
    key = digest([model.graph, model.tokenizer], repr(settings), *texts)
    cached = _cache() / f"{key}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(cached), dtype=np.float64)
    vectors = _encode(model, texts, progress).astype(np.float32)
    with writing(cached) as draft:
        np.save(draft, vectors)
    return vectors.astype(np.float64)


def _cache() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "slatecast")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"Embeddings cannot be kept in {str(folder)!r}: {error.strerror}.\n"
            "Set XDG_CACHE_HOME to a folder that you can write to."
        ) from None
    return folder


def _fetch(name: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    if (folder := Path(name).expanduser()).is_dir():
        if (folder / file).is_file():
            return folder / file
    else:
        with suppress(OSError, ValueError):
            return Path(hf_hub_download(name, file))
        if file == _GRAPH and name in _EXPORTS:
            return _fetch(_EXPORTS[name], file)
    raise InputError(
        f"The model {name!r} has no {file}, or cannot be reached.\nGive --model a Sentence-"
        f"Transformer with an ONNX export: a folder, or a name on the hub such as {MODEL}."
    )


def _open(name: str) -> _Transformer:
    try:
        modules = json.loads(_fetch(name, "modules.json").read_bytes())
        steps = [module["type"].rpartition(".")[2] for module in modules]
        if steps[:2] != ["Transformer", "Pooling"] or steps[2:] not in ([], ["Normalize"]):
            raise ValueError(f"it has the steps {', '.join(steps)}")
        pooling = json.loads(_fetch(name, f"{modules[1]['path']}/config.json").read_bytes())
        poolings = tuple(mode for mode in _POOLINGS if pooling.get(f"pooling_mode_{mode}"))
        if not poolings:
            raise ValueError("it names no known pooling")
        config = json.loads(_fetch(name, "sentence_bert_config.json").read_bytes())
        most, lower = int(config["max_seq_length"]), bool(config.get("do_lower_case"))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"The settings of {name!r} cannot be followed: {error}.\n"
            f"Choose a transformer with pooling and perhaps normalisation, such as {MODEL}."
        ) from None
    files = _fetch(name, _GRAPH), _fetch(name, "tokenizer.json")
    return _Transformer(*files, most, lower, poolings, "Normalize" in steps)


def _encode(model: _Transformer, texts: Sequence[str], progress: Progress | None) -> Floats:
    import onnxruntime
    from tokenizers import Tokenizer, Truncation

    options = onnxruntime.SessionOptions()
    # The runtime would count the host's cores, not those that this process may use.
    options.intra_op_num_threads = pl.thread_pool_size()
    try:
        tokenizer = Tokenizer.from_file(model.tokenizer).compile()
        session = onnxruntime.InferenceSession(model.graph, options, ["CPUExecutionProvider"])
    except Exception as error:  # Neither library has a narrower class.
        raise InputError(f"The model is damaged: {error}\nFetch it again.") from None
    cut = Truncation(model.most_tokens)
    texts = [text.strip().lower() if model.lower_case else text.strip() for text in texts]
    tokens = [
        np.array(encoded.ids, dtype=np.int32)
        for start in range(0, len(texts), _TOKENISED)
        for encoded in tokenizer.encode_batch(
            texts[start : start + _TOKENISED], padding=None, truncation=cut
        )
    ]
    lengths = np.array([len(ids) for ids in tokens])
    order, pooled = lengths.argsort(kind="stable"), []
    for batch in np.split(order, range(_BATCH, len(order), _BATCH)):
        mask = np.arange(lengths[batch].max()) < lengths[batch, None]
        ids = np.zeros(mask.shape, dtype=np.int64)
        ids[mask] = np.concatenate([tokens[text] for text in batch])
        feed = {"input_ids": ids, "attention_mask": mask.astype("i8"), "token_type_ids": 0 * ids}
        states = session.run(None, {each.name: feed[each.name] for each in session.get_inputs()})
        pooled += [
            np.concatenate([_POOLINGS[mode](text[real]) for mode in model.poolings])
            for text, real in zip(states[0], mask, strict=True)
        ]
        if progress:
            progress("Embedding", len(pooled), len(texts))
    vectors: Floats = np.array(pooled)[order.argsort()]
    if model.normalise:
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    return vectors
