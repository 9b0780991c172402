import json
from dataclasses import asdict

import polars as pl

from slatecast.models.encoding import BLANK, UNSEEN, Vocabulary


def test_a_saved_vocabulary_encodes_blank_rare_and_unseen_values():
    seen = pl.DataFrame({"id": [7, 8, 8, 9], "size": [1.0, 3.0, None, float("nan")]})
    saved = json.dumps(asdict(Vocabulary.of(seen, seen.columns, most_levels=2)))
    new = pl.DataFrame({"id": ["8", "7", "9", "x", None], "size": [1.0, 2, 1e9, None, 3]})
    encoded = Vocabulary(**json.loads(saved)).encode(new)
    assert encoded.codes.ravel().tolist() == [2, 3, UNSEEN, UNSEEN, BLANK]
    assert encoded.numbers.tolist() == [[-1, 0], [0, 0], [1, 0], [0, 1], [1, 0]]
