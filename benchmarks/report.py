"""What drawing a report adds, in CPU time with its imports, and the size of the page."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

import slatecast as sc
from slatecast.simulate import shop


def evaluated(count: int) -> sc.Result:
    """Candidates between production and the shop's own, with a guardrail, segments and slots."""
    world = shop(requests=5_000)
    own = [pl.col(f"p_{name}") for name in world.policies]
    mixes = {
        f"ranker_{n}": (1 - n / count) * own[n % len(own)] + n / count * pl.col("propensity")
        for n in range(count)
    }
    return sc.evaluate(
        world.log.with_columns(top=(pl.col("slot") == 1) * pl.col("reward"), **mixes),
        list(mixes),
        propensities=world.propensities,
        estimators=["slot-ips", "ncis", "cis"],
        reward=["reward", "top"],
        by="x_budget",
        by_slot=True,
    )


def draw(path: Path) -> None:
    result, page = sc.Result.load(path), path.with_suffix(".html")
    start = time.process_time()
    result.save_report(page)
    seconds, size = time.process_time() - start, page.stat().st_size / 1e6
    print(f"{len(result.decision.ranking):>4} candidates: {seconds:.2f} s, {size:.2f} MB")


if __name__ == "__main__":
    if sys.argv[1:]:
        draw(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            for count in (1, 4, 100):
                evaluated(count).save(path := Path(folder, "result.json"))
                # A new process, so that the imports count.
                subprocess.run([sys.executable, __file__, path], check=True)
