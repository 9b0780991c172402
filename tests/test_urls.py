import pytest

from slatecast.errors import InputError, listed
from slatecast.urls import redacted

HIDDEN = {
    "s3://AKIA:secret@lake/log.parquet": "s3://***@lake/log.parquet",
    "s3a://AKIA:se/cr+et/@lake/day=1/": "s3a://***@lake/day=1/",
    "s3://AKIA:12/secret@lake/log": "s3://***@lake/log",
    "s3:/AKIA:se/cret@lake/log": "s3:/***@lake/log",
    "https://me@corp.com:p@ss%2F'w#rd@host:8443/a.csv": "https://***@host:8443/a.csv",
    "https://me:two words@host/a.csv": "https://***@host/a.csv",
    "https://:secret@host/a.csv": "https://***@host/a.csv",
    "HTTPS://token@host/a.csv": "HTTPS://***@host/a.csv",
    "https://host/a.csv?X-Amz-Credential=A%2F1&X-Amz-Signature=f00": "https://host/a.csv?***",
    "https://host/a.csv?secret": "https://host/a.csv?***",
    "https://me:pw@host/a.csv?sig=a/b%3D": "https://***@host/a.csv?***",
    "https://host/lake/a.csv%3Fsig%3Dsecret": "https://host/lake/a.csv%3F***",
    "https://host/a.csv?by=me@corp&sig=secret": "https://host/a.csv?***",
    "https://host:443/a.csv?sig=sec@ret": "https://***",
    "https://me:pass?word@host/a.csv": "https://***",
    "abfss://logs@corp.dfs.core.windows.net/a?sv=1&sig=secret": (
        "abfss://logs@corp.dfs.core.windows.net/a?***"
    ),
    "abfss://logs:secret@corp.dfs.core.windows.net/a": "abfss://***@corp.dfs.core.windows.net/a",
}


@pytest.mark.parametrize("url", HIDDEN)
@pytest.mark.parametrize("text", ["{0}", "No file at '{0}'.\nAsk me@corp.", "{0}, line 3: ({0})"])
def test_credentials_are_removed_from_every_url_in_a_text(url, text):
    assert redacted(text.format(url)) == text.format(HIDDEN[url])
    assert redacted(HIDDEN[url]) == HIDDEN[url]


@pytest.mark.parametrize(
    "text",
    [
        "abfss://logs@corp.dfs.core.windows.net/day=1/a.parquet",
        "hf://datasets/corp/logs@main/a.parquet",
        "s3://lake/at=10:00/by=me@corp/part-?.parquet",
        "http://localhost:9000/a.csv, line 2: is 'me@corp' a number?",
        "s3://lake: write to me@corp",
        "C:/logs/me@corp/a.csv",
        "file:///logs/me@corp/a.csv",
    ],
)
def test_text_without_credentials_is_kept(text):
    assert redacted(text) == text


def test_messages_are_redacted_before_they_are_shortened():
    url = f"s3://AKIA:{'secret' * 20}@lake/a.csv"
    assert listed([url]) == "'s3://***@lake/a.csv'"
    assert InputError(f"{url} is empty.").args == ("s3://***@lake/a.csv is empty.",)
