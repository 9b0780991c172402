import pytest
from inference.worlds import draw

ITEM, SLATE = ("--reward", "reward"), ("--slate-reward", "User % 2")


@pytest.fixture
def metrics(cli, tmp_path):
    draw(0, requests=200, slots=2, new=0).write_parquet(log := tmp_path / "log.parquet")

    def run(*flags):
        job = "evaluate", log, "--policy", "new", "--propensities", "independent", "--json", "-"
        return [(m["name"], m["range_source"]) for m in cli(*job, *flags).json["metrics"]]

    return run


def test_the_reward_typed_first_decides_and_has_the_range(metrics):
    assert metrics(*ITEM, *SLATE)[0][0] == "reward"
    assert metrics(*ITEM, *SLATE, "--decides", SLATE[1])[0][0] == SLATE[1]
    found = metrics(*SLATE, *ITEM, "--reward-range", 0, 2)
    assert found == [(SLATE[1], "declared"), ("reward", "binary")]


def test_so_does_the_first_in_a_file_of_options(metrics, tmp_path):
    (job := tmp_path / "job.toml").write_text('slate-reward = "user % 2"\nreward = "reward"')
    assert metrics("--config", job)[0][0] == "user % 2"
