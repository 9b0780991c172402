"""Bad input exits with 2, and names the file, the column, a row and the remedy."""

import gzip

import pytest
from logs import random_log

HEADER = "request,slot,user,reward,propensity,new"
GOOD = ["a,1,u,1,0.5,0.5", "a,2,u,0,0.5,0.25"]


@pytest.fixture
def refused(cli, tmp_path):
    def run(content, *flags, name="log.csv"):
        path = tmp_path / name
        path.write_bytes(
            content if isinstance(content, bytes) else "\n".join([*content, ""]).encode()
        )
        ran = cli("evaluate", path, "--policy", "new", "--propensities", "independent", *flags)
        assert (ran.status, ran.out) == (2, "")
        return ran.err

    return run


@pytest.mark.parametrize(
    ("row", "column", "words"),
    [
        ("b,1,v,1,,0.5", "propensity", "blank"),
        ("b,1,v,1,NaN,0.5", "propensity", "NaN"),
        ("b,1,v,1,0,0.5", "propensity", "zero"),
        ("b,1,v,1,-2,0.5", "propensity", "exp(propensity)"),
        ("b,1,v,1,25,0.5", "propensity", "propensity / 100"),
        ("b,1,v,1,0.5,1.2", "new", "above 1"),
        ("b,1,v,1,0.5,-0.1", "new", "negative"),
        ("b,1,v,1,0.5,", "new", "blank"),
        ("b,1,v,,0.5,0.5", "reward", "coalesce(reward, 0)"),
        ("b,1,v,inf,0.5,0.5", "reward", "infinite"),
        ("b,1,v,n/a,0.5,0.5", "reward", "not a number"),
        (",1,v,1,0.5,0.5", "request", "blank"),
        ("b,1.5,v,1,0.5,0.5", "slot", "whole number"),
        ("a,2,u,1,0.5,0.5", "slot", "twice"),
        ("a,3,v,1,0.5,0.5", "user", "differs within"),
    ],
)
def test_a_bad_row(refused, row, column, words):
    message = refused([HEADER, *GOOD, row])
    assert f"log.csv, line 4, column '{column}'" in message
    assert f"slot={row.split(',')[1]}" in message
    assert words in message


@pytest.mark.parametrize(
    ("lines", "flags", "words"),
    [
        ([HEADER, *GOOD], ["--slate-reward", "reward"], "slate reward differs"),
        ([HEADER, "a,1,u,,0.5,0.5"], ["--slate-reward", "reward"], "blank on every row"),
        ([HEADER, *GOOD], ["--reward-range", "0", "0.5"], "outside the declared range"),
        ([HEADER, *GOOD], ["--reward", "click rate"], "no column 'click rate'"),
        ([HEADER, *GOOD], ["--reward", "rewrad > 0"], "Did you mean 'reward'"),
        ([HEADER, *GOOD], ["--reward", "reward - avg(reward)"], "looks across rows"),
        ([HEADER, *GOOD], ["--reward", "request * 2"], "not a number"),
        ([HEADER, *GOOD], ["--propensities", "joint"], "joint probability differs"),
        ([HEADER, *GOOD, "a,3,u,0,0.5,0.3"], ["--propensities", "prefix"], "prefix probability"),
        ([HEADER, *GOOD], ["--propensities", "slate"], "must be one of"),
        ([HEADER, *GOOD], ["--policy", "q_*"], "no column matches"),
        ([HEADER, *GOOD], ["--policy", "new"], "name of its own"),
        ([HEADER, *GOOD], ["--level", "95"], "such as 0.95"),
        ([HEADER, *GOOD], ["--slot", "none"], "no slot column"),
        (["slot,reward,propensity,new", "1,1,1,1"], [], "--request none"),
        (["reward,propensity,pscore,new", "1,1,1,1"], [], "'propensity', 'pscore'"),
        (["reward,slate_reward,propensity,new", "1,1,1,1"], [], "both"),
        (["reward,Reward,propensity,new", "1,0,1,1"], [], "two columns named"),
        (["reward,reward,propensity,new", "1,0,1,1"], [], "two columns named"),
        (["reward,new", "1,1"], [], "no propensity column"),
        (["propensity,new", "1,1"], [], "no reward column"),
        (["reward,propensity,new,note", "1,1,1,a", "1,1,1,a,b"], [], "line 3 has 5 cells"),
        ([HEADER], [], "log.csv is empty"),
        ([], [], "log.csv is empty"),
    ],
)
def test_a_bad_file_or_flag(refused, lines, flags, words):
    assert words in refused(lines, *flags)


def test_a_reward_repeated_on_every_slate_is_asked_about(refused):
    rows = [f"{n},{slot},u,{n % 3},0.5,0.5" for n in range(30) for slot in (1, 2)]
    assert "--slate-reward" in refused([HEADER, *rows])


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "parquet", "jsonl"])
def test_a_truncated_file(refused, tmp_path, ending):
    log = random_log()
    log.write_parquet(tmp_path / "whole.parquet")
    text = log.write_csv().encode()
    content = {
        "csv": text[: text.rindex(b",")],  # it loses only a column that is not used
        "csv.gz": gzip.compress(text)[:-200],
        "parquet": (tmp_path / "whole.parquet").read_bytes()[:-200],
        "jsonl": log.write_ndjson().encode()[:-20],
    }[ending]
    message = refused(content, name=f"log.{ending}")
    assert f"log.{ending}" in message
    assert "truncated" in message


def test_a_file_given_twice_or_not_at_all(cli, tmp_path):
    random_log().write_csv(path := tmp_path / "log.csv")
    assert "given twice" in cli("evaluate", path, tmp_path, "--policy", "new").err
    assert "No file found" in cli("evaluate", tmp_path / "*.tsv", "--policy", "new").err


def test_a_slate_past_the_limit(refused):
    rows = [f"a,{slot},u,0,0.5,0.5" for slot in range(1_001)]
    assert "more than 1,000 rows" in refused([HEADER, *rows])


def test_control_characters_in_a_row_stay_text(refused):
    assert "\x1b" not in refused([HEADER, "\x1b[2Ja,1,u,1,0,0.5"])
