"""The inputs of `speed.py`. Each function writes files in the working folder."""

SLOTS, RANKERS, RELEASES, FEATURES, POLICIES = 8, 8, 4, 4, 12
#: Requests whose probabilities are drawn. A larger log repeats them under new ids.
DRAWN = 50_000


def rankings(
    requests, candidates=14, queries=None, by_request=False, softmax=False, text=False, slots=SLOTS
):
    """Four releases each sort by a score, or the first is a softmax. Items recur between lists."""
    import numpy as np
    import polars as pl

    rng, lists, catalogue = np.random.default_rng(1), queries or requests, 100 * candidates

    def noise(*shape):
        return rng.standard_normal(shape or items.shape, dtype=np.float32)

    items = rng.integers(100, size=(lists, candidates)) * candidates + np.arange(candidates)
    features = noise(FEATURES, catalogue)[:, items]
    appeal = 0.4 * features.sum(axis=0) + 0.5 * noise(catalogue)[items] + 0.5 * noise()
    served = appeal + 0.6 * noise()
    offered = {"item": items} | {f"feature_{n}": each for n, each in enumerate(features)}
    offered |= {f"release_{n}": served + 0.4 * noise() for n in range(1 if softmax else RELEASES)}
    offered |= {f"ranker_{n}": (served + appeal) / 2 + 0.1 * n * noise() for n in range(RANKERS)}
    asked = (lists * rng.random(requests) ** 2).astype(int) if queries else np.arange(requests)
    if softmax:
        scores = offered["release_0"][asked] + rng.gumbel(size=(requests, candidates))
    else:
        releases = np.stack([offered[f"release_{n}"] for n in range(RELEASES)])
        scores = releases[rng.integers(RELEASES, size=requests), asked]
    shown = asked[:, None], np.argsort(-scores, axis=1)[:, :slots]
    chance = (1.0 + np.arange(slots)) ** -0.7 / (1 + np.exp(2 - appeal[shown]))
    log = {"request": np.arange(requests), "user": rng.integers(requests // 4, size=requests)}
    log = {name: each.repeat(slots) for name, each in (log | {"query": asked}).items()}
    log |= {"slot": np.tile(np.arange(slots) + 1, requests), "item": items[shown].ravel()}
    log = pl.DataFrame(log | {"reward": 1 * (rng.random(chance.shape) < chance).ravel()})
    table = {
        name: each[asked] if by_request and queries else each for name, each in offered.items()
    }
    keys = np.arange(len(table["item"])).repeat(candidates)
    table = {"request" if by_request else "query": keys} | {k: v.ravel() for k, v in table.items()}
    for name, frame in {"log": log if queries else log.drop("query"), "candidates": table}.items():
        frame = pl.DataFrame(frame)
        ids = [each for each in ("request", "user", "query", "item") if text and each in frame]
        texts = {each: pl.format(f"{each}-{{}}", pl.col(each).hash()) for each in ids}
        frame.with_columns(**texts).write_parquet(f"{name}.parquet")


def probabilities(requests, policies=POLICIES, shuffled=False, path="log.parquet"):
    """Each slot is a softmax over 10 items, with scores that differ for every request."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng, rows = np.random.default_rng(1), DRAWN * SLOTS
    scores = rng.standard_normal((10, rows))
    shown = (scores + rng.gumbel(size=scores.shape)).argmax(axis=0)

    def chance(scores):
        odds = np.exp(scores)
        return odds[shown, np.arange(rows)] / odds.sum(axis=0)

    drawn = {"item": shown, "reward": 1.0 * (rng.random(rows) < 0.05 + 0.01 * shown)}
    drawn["propensity"] = chance(scores)
    drawn |= {f"p_{n}": chance(scores + rng.normal(0, 0.3, (10, 1))) for n in range(policies)}
    order = np.arange(requests * SLOTS, dtype=np.int32)
    if shuffled:
        rng.shuffle(order)

    def table(some):
        request, slot = np.divmod(some.astype(np.int64), SLOTS)
        ids = {"request": request, "user": request * 7_919 % (requests // 10), "slot": slot + 1}
        return pa.table(ids | {name: values[some % rows] for name, values in drawn.items()})

    plain = {"compression": "zstd", "use_dictionary": ["slot", "item", "reward"]}
    with pq.ParquetWriter(path, table(order[:1]).schema, **plain) as file:
        for some in np.array_split(order, len(order) // 2**18 + 1):
            file.write_table(table(some))


def slates(requests):
    from slatecast.simulate import slates

    world = slates(requests=requests)
    world.log.write_parquet("log.parquet")
    world.candidates.write_parquet("candidates.parquet")
