"""Paths to object stores, against an S3 server that runs on this machine."""

import gzip
import io
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import polars as pl
import pytest

import slatecast as sc
from slatecast.data.readers.formats import open_sources
from slatecast.simulate import shop

SECRET = "hunter2"
WORLD = shop(requests=200)
LOG = WORLD.log.select("request", "user", "slot", "item", "reward", "propensity", new="p_premium")


def written(write, rows=LOG):
    write(rows, file := io.BytesIO())
    return file.getvalue()


def parquet(rows):
    return written(pl.DataFrame.write_parquet, rows)


SAVED = "\ufeffClicks\r\n\r\n" + LOG.write_csv(
    separator=";", decimal_comma=True, line_terminator="\r\n"
)
FILES = {
    "log.parquet": parquet(LOG),
    "log[1].parquet": parquet(LOG),
    "log.arrow": written(pl.DataFrame.write_ipc),
    "log.csv": LOG.write_csv().encode(),
    "saved.csv": SAVED.encode(),
    "log.csv.gz": gzip.compress(LOG.write_csv().encode()),
    "log.jsonl": LOG.write_ndjson().encode(),
    "log.xlsx": written(pl.DataFrame.write_excel),
    "stream.arrow": written(pl.DataFrame.write_ipc_stream),
    "log.parquet.gz": gzip.compress(parquet(LOG)),
    "log.json": LOG.write_json().encode(),
}
DAYS = {
    f"days.parquet/day={day}/part 0.parquet": parquet(LOG.filter(pl.col("request") % 3 == number))
    for number, day in enumerate(["1", "2", "a%2Fb"])
}
OTHERS = {
    "days.parquet/_SUCCESS": b"",
    "days.parquet/day=1/.part.crc": b"crc",
    "days.parquet/day=1/empty.parquet": b"",
    "days.parquet/_temporary/0/part.parquet": parquet(LOG),
    "unrewarded.parquet": parquet(WORLD.log.drop("reward")),
    "candidates/part.parquet": parquet(WORLD.candidates),
    "clicks.csv": LOG.filter(reward=1).select("request", "slot").write_csv().encode(),
    "blank.csv": b"reward,propensity,new\n1,0.5,0.5\n1,,0.5\n",
    "ragged.csv": b"reward,propensity,new\n1,0.5,0.5\n1,0.5,0.5,1\n",
    "short.csv": b"reward,propensity,new,note\n1,0.5,0.5,a\n1,0.5,0.",
    "latin.csv": "reward,propensity,new,note\n1,0.5,0.5,é\n".encode("latin-1"),
    "damaged.parquet": parquet(LOG)[:-9],
    "empty.csv": b"",
    "café ü/t=10%3A00/a+b#1.csv": FILES["log.csv"],
    "café ü/t=10%3A00/": b"",
    "datasets/me/logs/resolve/main/a.csv": FILES["log.csv"],
    "a.dsjson": b'{"_label_cost": -1, "_label_probability": 0.8, "a": [2, 1]}',
}


@pytest.fixture(scope="module")
def s3(bucket):
    for key, content in (FILES | DAYS | OTHERS).items():
        bucket.put_object(Bucket="lake", Key=key, Body=content, ACL="public-read")
    return bucket


@pytest.fixture
def link(s3):
    """A web address of an object, with a password and a signature."""
    host = s3.meta.endpoint_url.replace("//", f"//me:{SECRET}%2F@")
    return lambda key: f"{host}/lake/{key}?sv=1&sig={SECRET}%3D"


@pytest.fixture
def refusing():
    """The address of a server that refuses everything, and the requests that it got."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(f"{self.path} {self.headers['Authorization']}")
            self.send_error(403, explain=self.path)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def evaluate(log, policy="new", **options):
    return sc.evaluate(log, policy, propensities="independent", estimators="slot-ips", **options)


def agree(*results):
    ours, local = (
        [each.requests, (first := each.estimates[0]).value, first.low, first.high]
        for each in results
    )
    return ours == pytest.approx(local, rel=1e-12)


def refusal(log):
    """The message, once the whole chain of errors is seen to keep the secret."""
    with pytest.raises(sc.InputError) as caught:
        evaluate(log)
    error = caught.value
    while error:
        assert SECRET not in "".join(traceback.format_exception_only(error)) + repr(error)
        error = error.__context__
    return str(caught.value)


@pytest.mark.parametrize("key", FILES)
def test_an_object_gives_the_result_of_its_rows(s3, key):
    assert agree(evaluate(f"s3://lake/{key}"), evaluate(LOG))


@pytest.mark.parametrize("end", ["", "/", "/day=*", "/**/*.parquet", "/*/part ?.parquet", "/**"])
def test_a_prefix_or_glob_is_read_as_a_folder(s3, end):
    result = evaluate(f"s3://lake/days.parquet{end}")
    assert result.inputs["log"] == [f"s3://lake/{key}" for key in DAYS]
    assert agree(result, evaluate(LOG))


def test_partition_keys_are_columns(s3):
    result = evaluate("s3://lake/days.parquet", where="day = 'a/b'")
    assert agree(result, evaluate(LOG, where="request % 3 = 2"))


@pytest.mark.parametrize("prefix", ["café ü", "café ü/t=10%3A00/", "caf%C3%A9%20%C3%BC", "caf*/*"])
def test_a_prefix_with_escapes_or_accents(s3, prefix):
    assert agree(evaluate(f"s3://lake/{prefix}", where="t = '10:00'"), evaluate(LOG))


def test_a_profile(s3, tmp_path, monkeypatch):
    (path := tmp_path / "credentials").write_text(
        "[team]\naws_access_key_id = dummy\naws_secret_access_key = dummy\n"
    )
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(path))
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", s3.meta.endpoint_url)  # were it passed over
    monkeypatch.setenv("AWS_PROFILE", "team")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert agree(evaluate("s3://lake/log.csv"), evaluate(LOG))


def test_a_file_of_a_hub(s3, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"{s3.meta.endpoint_url}/lake")
    monkeypatch.delenv("HF_TOKEN", raising=False)
    assert agree(evaluate("hf://datasets/me/logs/a.csv"), evaluate(LOG))


def test_candidates_and_rewards(s3):
    policy = "premium=softmax(score_premium)"
    tables = {"candidates": "s3://lake/candidates", "rewards": "s3://lake/clicks.csv"}
    result = evaluate("s3://lake/unrewarded.parquet", policy, **tables)
    local = evaluate(WORLD.log, policy, candidates=WORLD.candidates)
    assert agree(result, local)


def test_dsjson(s3):
    assert (
        sc.evaluate("s3://lake/a.dsjson", "uniform", estimators="ips").estimates[0].value == 0.625
    )


def test_a_signed_link(s3):
    url = s3.generate_presigned_url("get_object", {"Bucket": "lake", "Key": next(iter(DAYS))})
    result = evaluate(url, where="day = 1")
    assert agree(result, evaluate(LOG, where="request % 3 = 0"))
    assert result.inputs["log"] == [url.partition("?")[0] + "?***"]


def test_a_file_url_is_a_local_path(tmp_path):
    LOG.write_parquet(path := tmp_path / "a b.parquet")
    assert evaluate(path.as_uri()).inputs["log"] == [str(path)]


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("blank.csv", "line 3, column 'propensity'"),
        ("ragged.csv", "line 3 has 4 cells"),
        ("short.csv", "is truncated"),
        ("latin.csv", "is not UTF-8"),
        ("empty.csv", "is empty"),
        ("damaged.parquet", "cannot be read"),
        ("absent.parquet", "No file found"),
        ("absent.csv", "No file found"),
        ("absent", "its ending is none of"),
    ],
)
def test_a_bad_object_is_named_without_its_credentials(link, key, words):
    for url in (link(key), f"s3://me:{SECRET}/+@{SECRET}@lake/{key}"):
        message = refusal(url)
        assert words in message
        assert f"lake/{key}" in message


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("s3://lake/absent/*.parquet", "No file found"),
        ("s3://pond/logs", "404 Not Found (NoSuchBucket)"),
        (["s3://lake/log.csv", "s3://lake/log.csv*"], "given twice"),
        (f"s3://lake/log.csv?X-Amz-Signature={SECRET}", "no such credentials"),
        (f"gs://me:{SECRET}@lake/log.csv", "no such credentials"),
        (f"ftp://me:{SECRET}@127.0.0.1/log.csv", "its scheme is none of"),
        (f"http://me:a/{SECRET}@127.0.0.1/log.csv", "write / as %2F"),
    ],
)
def test_a_bad_address(s3, url, words):
    assert words in refusal(url)


def test_credentials_in_a_path_go_to_the_store_and_nowhere_else(s3, refusing, monkeypatch):
    address, requests = refusing
    monkeypatch.setenv("AWS_ENDPOINT_URL", address)
    monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", address)
    monkeypatch.setenv("AZURE_ALLOW_HTTP", "true")
    monkeypatch.setenv("HTTPS_PROXY", address)  # were a client to pass over its endpoint
    for url, sent in {
        f"s3://AKIAPATH:{SECRET}@locked/log.parquet": "Credential=AKIAPATH/",
        f"abfss://logs@corp.dfs.core.windows.net/day?sv=1&sig={SECRET}": f"sig={SECRET}",
        f"{address}/log.csv?sig={SECRET}": f"sig={SECRET}",
    }.items():
        assert "cannot be fetched: 403 Forbidden" in refusal(url)
        assert sent in requests[-1]


def test_nothing_that_a_command_writes_has_a_credential(link, cli, tmp_path):
    tables = [link("unrewarded.parquet"), "--rewards", link("clicks.csv")]
    tables += ["--candidates", f"s3://me:{SECRET}@lake/candidates", "--propensities", "independent"]
    saving = ["--json", tmp_path / "result.json", "--report", tmp_path / "report.html"]
    runs = [
        cli("evaluate", *tables, "--policy", "p_premium", "--estimator", "slot-ips", *saving),
        cli("weights", link("log.csv"), *tables[-2:], "-o", tmp_path / "weights.csv"),
    ]
    assert [run.status for run in runs] == [0, 0], runs
    texts = [run.out + run.err for run in runs] + [path.read_text() for path in tmp_path.iterdir()]
    assert sum("/lake/clicks.csv?***" in text for text in texts) >= 2
    assert not any(SECRET in text for text in texts)


@pytest.mark.parametrize("key", ["log.parquet", "log.csv", "log.jsonl", "a.dsjson"])
def test_a_source_can_be_sent_to_another_process(s3, key):
    cloudpickle = pytest.importorskip("pyspark.cloudpickle")
    (source,) = open_sources(f"s3://lake/{key}", "")
    sent = cloudpickle.loads(cloudpickle.dumps(source))
    assert pl.concat(sent.chunks([0, 1])).equals(pl.concat(source.chunks([0, 1])))
