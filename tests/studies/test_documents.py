import gzip
import json
import sys

import numpy as np
import pytest

from slatecast.errors import InputError
from slatecast.simulate import Documents
from slatecast.studies.documents import load_documents

HEADER = """% a comment
@relation toy
@attribute 'the label' {0,1}
@ATTRIBUTE width numeric
@attribute m\\'usica {0,1}
@attribute word {0,1}

@data
"""
LABELS = """<labels xmlns="http://mulan.sourceforge.net/labels">
<label name="the label"><label name="m\\'usica"/></label></labels>"""


def test_arff_files_are_joined_and_split_by_the_label_list(tmp_path):
    (tmp_path / "a.arff").write_text(HEADER + "{0 1,1 2.5}\n{}\n")
    (tmp_path / "b.arff.gz").write_bytes(gzip.compress((HEADER + "0,-1,1,1\n").encode()))
    (tmp_path / "toy.xml").write_text(LABELS)
    for given in (tmp_path, [tmp_path / "b.arff.gz", tmp_path / "a.arff"]):
        documents = load_documents(given)
        assert documents.features.tolist() == [[2.5, 0], [0, 0], [-1, 1]]
        assert documents.labels.tolist() == [[1, 0], [0, 0], [0, 1]]


def test_extreme_files_count_from_zero_and_may_lack_labels(tmp_path):
    (tmp_path / "train.txt").write_text("3 3 2\n0,1 0:1.5 2:1\n 1:2\n1\n\n")
    (tmp_path / "README.txt").write_text("About this data")
    documents = load_documents(tmp_path)
    assert documents.features.tolist() == [[1.5, 0, 1], [0, 2, 0], [0, 0, 0]]
    assert documents.labels.tolist() == [[1, 1], [0, 0], [0, 1]]


def test_wide_data_keeps_its_principal_components_and_frequent_labels(tmp_path):
    rng = np.random.default_rng(0)
    features = rng.integers(1, 9, (60, 1_100)) * (rng.random((60, 1_100)) < 0.05)
    labels = np.zeros((60, 1_200), dtype=bool)
    labels[0], labels[1:, 200:] = True, rng.random((59, 1_000)) < 0.4
    rows = [
        ",".join(map(str, marks.nonzero()[0])) + "".join(f" {i}:{x[i]}" for i in x.nonzero()[0])
        for x, marks in zip(features, labels, strict=True)
    ]
    (tmp_path / "wide.txt").write_text("\n".join(["60 1100 1200", *rows]))
    documents = load_documents(tmp_path)
    assert documents.features.shape == (60, 20)
    assert np.array_equal(documents.labels, labels[:, 200:])
    expected = Documents(features, labels).contexts
    np.testing.assert_allclose(np.abs(documents.contexts), np.abs(expected), atol=1e-6)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no data files"),
        ({"a.arff": HEADER}, "with their .xml label list"),
        ({"a.arff": HEADER + "{0 1,1", "a.xml": LABELS}, "line 9"),
        ({"a.arff": HEADER + "{4 1}", "a.xml": LABELS}, "indices below 4"),
        ({"a.arff": HEADER + "{1 ?}", "a.xml": LABELS}, "line 9"),
        ({"a.arff": HEADER.replace("{0,1}", "{1,0}"), "a.xml": LABELS}, "line 3"),
        ({"a.arff": HEADER[:-6], "a.xml": LABELS}, "no @data"),
        ({"a.arff": HEADER, "a.xml": LABELS.replace("the ", "")}, "lacks: 'label'"),
        ({"a.arff": HEADER, "a.xml": LABELS[:-3]}, "as a label list"),
        ({"a.txt.gz": "not gzip"}, "cannot be read"),
        ({"a.txt": "0,1 0:1"}, "counts of documents"),
        ({"a.txt": "3 2 2\n0 0:1\n1 1:1\n"}, "promises 3 documents and has 2"),
        ({"a.txt": "2 2 2\n0 0:1\n2 1:1\n"}, "line 3"),
        ({"a.txt": "2 2 2\n0 0:nan\n1 1:1\n"}, "line 2"),
        ({"a.jsonl": '{"text": "a", "labels": "b"}'}, "line 1"),
        ({"a.jsonl": ""}, "at least two documents"),
    ],
)
def test_damaged_data_is_refused_with_its_place(tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        load_documents(tmp_path)


@pytest.fixture
def stories(tmp_path):
    texts = ["c a b a c", "B", "a b", *["a"] * 9]
    path = tmp_path / "stories.jsonl"
    path.write_text("\n".join(json.dumps({"text": t, "labels": [t[0]]}) for t in texts))
    return path


@pytest.fixture
def model(tmp_path, monkeypatch):
    """A model's folder, with a stand-in for its network: a token's state is (its id, 1)."""
    runtime = pytest.importorskip("onnxruntime")
    folder, batches = tmp_path / "model", []

    class Session:
        name = "input_ids"

        def __init__(self, *args):
            pass

        def get_inputs(self):
            return [self]

        def run(self, outputs, feed):
            batches.append((ids := feed["input_ids"]).shape)
            return [np.stack([ids, np.ones(ids.shape)], axis=-1)]

    def write(pooling, *steps):
        modules = ["Transformer", "Pooling", *steps]
        vocabulary = {"?": 0, "a": 1, "b": 2, "c": 3}
        files = {
            "modules.json": [{"path": name, "type": f"models.{name}"} for name in modules],
            "Pooling/config.json": {f"pooling_mode_{pooling}": True},
            "sentence_bert_config.json": {"max_seq_length": 4, "do_lower_case": True},
            "onnx/model.onnx": "stand-in",
            "tokenizer.json": {
                "version": "1.0",
                "pre_tokenizer": {"type": "Whitespace"},
                "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"},
            },
        }
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(json.dumps(content))
        return str(folder)

    monkeypatch.setattr(runtime, "InferenceSession", Session)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write.batches = batches
    return write


def test_text_is_cut_pooled_and_normalised_as_the_model_says(stories, model):
    mean = load_documents(stories, model("mean_tokens")).features
    assert mean[:3].tolist() == [[1.75, 1], [2, 1], [1.5, 1]]
    assert model.batches == [(8, 1), (4, 4)]
    first = load_documents(stories, model("cls_token", "Normalize")).features
    np.testing.assert_allclose(first[0], np.array([3, 1]) / 10**0.5, rtol=1e-6)
    with pytest.raises(InputError, match="Pooling, Dense"):
        load_documents(stories, model("mean_tokens", "Dense"))


def test_embeddings_are_cached_until_the_text_changes(stories, model):
    folder = model("mean_tokens")
    first = load_documents(stories, folder).features
    model.batches.clear()
    assert np.array_equal(load_documents(stories, folder).features, first)
    assert not model.batches
    stories.write_text(stories.read_text().replace("a b", "c c"))
    assert load_documents(stories, folder).features[2, 0] == 3


def test_a_missing_extra_is_named(stories, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"pip install '\.\[text\]'"):
        load_documents(stories, str(tmp_path))
