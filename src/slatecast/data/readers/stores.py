"""Objects in stores and on the web. obstore lists and fetches them, and Polars scans Parquet."""

import io
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib.util import find_spec
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote, unquote

import polars as pl

from slatecast.errors import InputError, listed, printable
from slatecast.urls import redacted

_S3, _WEB = ("s3", "s3a"), ("http", "https")
_AZURE = ("az", "azure", "adl", "abfs", "abfss")
_SCHEMES = (*_S3, "gs", "gcs", *_AZURE, "hf", *_WEB)
_HUB = re.compile(r"hf://(\w+/[^/]+/[^/@]+)(?:@([^/]+))?/(.+)")
_REQUEST_BYTES = 4 << 20


@dataclass(frozen=True)
class Remote:
    url: str = field(repr=False)
    #: The credentials that were in the path.
    options: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def parse(cls, given: str) -> "Remote":
        scheme, _, rest = given.partition("://")
        if (scheme := scheme.lower()) not in _SCHEMES:
            raise InputError(
                f"{given!r}: its scheme is none of {listed(_SCHEMES)}.\n"
                "Copy it to a file, or read it with Spark and pass the DataFrame."
            )
        options = {}
        if scheme in _S3 and (login := re.fullmatch(r"([^/:]+):(.*)@(.*)", rest)):
            key, secret, rest = login.groups()
            options = {"aws_access_key_id": unquote(key), "aws_secret_access_key": unquote(secret)}
        if scheme in _AZURE and (signed := re.fullmatch(r"(.*)\?([\w.-]+=.*)", rest)):
            rest, options = signed[1], {"azure_storage_sas_token": signed[2]}
        url = f"{scheme}://{rest}"
        if scheme not in _WEB and redacted(url) != url:
            raise InputError(
                f"{given!r}: this store takes no such credentials in a path.\n"
                "Set them in the environment, or give a signed link that starts with https://."
            )
        return cls(url, options)

    def __str__(self) -> str:
        return redacted(self.url)

    def __truediv__(self, name: str) -> "Remote":
        return replace(self, url=f"{self.url.rstrip('/')}/{name}")

    @property
    def is_web(self) -> bool:
        """A web address names one file, and cannot be listed."""
        return self.url.partition(":")[0] in (*_WEB, "hf")

    @property
    def path(self) -> PurePosixPath:
        """Its host or bucket, folders and name."""
        rest = str(self).partition("://")[2]
        return PurePosixPath(unquote(re.split("[?#]", rest)[0]) if self.is_web else rest)

    @property
    def parents(self) -> list["Remote"]:
        parts = self.url.split("/")
        return [replace(self, url="/".join(parts[:end])) for end in range(len(parts) - 1, 2, -1)]

    def below(self) -> Iterator["Remote"]:
        """The objects in this folder, at any depth. One of no bytes only marks a folder."""
        bucket = [self, *self.parents][-1]
        with self.reaching():
            store, key = self._located()
            for page in store.list(key):
                yield from (bucket / each["path"] for each in page if each["size"])

    def open(self) -> io.BufferedReader:
        return io.BufferedReader(_RangeReader(self), _REQUEST_BYTES)

    def _located(self) -> tuple[Any, str]:
        """Its store, and its key there."""
        parts = self.url.split("/", 3)
        root, key = (self.url, "") if self.is_web else ("/".join(parts[:3]), "".join(parts[3:]))
        return _store(root, tuple(self.options.items()), tuple(os.environ.items())), key

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Say why a request failed, in none of the words that might hold a credential."""
        from obstore.exceptions import BaseError

        try:
            yield
        except InputError:
            raise
        except (OSError, ValueError, BaseError, pl.exceptions.PolarsError) as error:
            said = str(error).partition("\n\nDebug source")[0]
            if isinstance(error, pl.exceptions.PolarsError) and "object-store error" not in said:
                raise
            # It stays the new error's context.
            error.args = (cause := _cause(said),)
            if isinstance(error, FileNotFoundError):
                wanted = "the address of one file" if self.is_web else "a file, a folder or a glob"
                raise InputError(f"No file found at {str(self)!r}.\nGive {wanted}.") from None
            remedy = (
                "A signed link may have expired. In a password, write / as %2F."
                if self.is_web
                else "Credentials come from the environment, such as AWS_ACCESS_KEY_ID."
            )
            raise InputError(
                f"{printable(str(self))} cannot be fetched: {cause}.\n"
                f"Check the address and your access. {remedy}"
            ) from None


class _RangeReader(io.RawIOBase):
    """An object as a file. obstore's own reader starts with a HEAD, which signed links forbid."""

    def __init__(self, file: Remote) -> None:
        self._file, self._position = file, 0
        with file.reaching():
            self._store, self._key = file._located()
            self._size: int = self._store.get(self._key).meta["size"]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if length := min(len(buffer), self._size - self._position):
            with self._file.reaching():
                part = self._store.get_range(self._key, start=self._position, length=length)
            buffer[:length] = memoryview(part)
        self._position += length
        return length


@lru_cache(maxsize=16)
def _store(root: str, options: tuple[tuple[str, str], ...], environment: object) -> Any:
    """A store keeps its connections, and serves while the `environment` stays the same."""
    from obstore.store import HTTPStore, from_url

    client: dict[str, Any] = {"allow_http": True, "timeout": "10m"}
    settings: dict[str, Any] = {"client_options": client, "retry_config": {"max_retries": 2}}
    if hub := _HUB.fullmatch(root):
        site = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
        root = f"{site}/{hub[1]}/resolve/{hub[2] or 'main'}/{quote(hub[3])}"
        if token := os.environ.get("HF_TOKEN"):
            client["default_headers"] = {"Authorization": f"Bearer {token}"}
    if root.startswith(_WEB):
        return HTTPStore.from_url(root, **settings)
    if root.startswith(_S3) and not options:
        settings |= _aws_profile()
    settings.update(options)
    return from_url(root.replace("gcs://", "gs://"), **settings)


def _aws_profile() -> dict[str, Any]:
    """obstore reads the environment itself, but profiles and single sign-on need boto3."""
    if "AWS_ACCESS_KEY_ID" in os.environ or not find_spec("boto3"):
        return {}
    import boto3  # type: ignore[import-untyped]
    from botocore.exceptions import BotoCoreError  # type: ignore[import-untyped]
    from obstore.auth.boto3 import Boto3CredentialProvider

    try:
        if not (session := boto3.Session()).get_credentials():
            return {}
        client = session.client("s3", os.environ.get("AWS_REGION")).meta
    except BotoCoreError as error:
        raise OSError(str(error)) from None
    return {
        "credential_provider": Boto3CredentialProvider(session),
        "endpoint": client.endpoint_url,
    }


def _cause(said: str) -> str:
    if status := re.search(r"status code: (\d{3}[A-Za-z ]*)", said):
        code = re.search(r"<Code>(\w+)</Code>", said)
        return status[1].strip() + (f" ({code[1]})" if code else "")
    # The deepest cause is last, and the path follows it.
    last = said.strip().rpartition("\n")[2].partition(" (path: ")[0].partition(" (location: ")[0]
    return printable(redacted(last).rpartition(": ")[2][:200])
