"""Objects in stores and on the web. Polars lists and fetches them."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import polars as pl

from slatecast.errors import InputError, listed, printable
from slatecast.urls import redacted

_S3, _WEB = ("s3", "s3a"), ("http", "https")
_AZURE = ("az", "azure", "adl", "abfs", "abfss")
#: Those of Polars' `CloudScheme`.
_SCHEMES = (*_S3, "gs", "gcs", *_AZURE, "hf", *_WEB)
_FROM_ENVIRONMENT = "Credentials come from the environment, such as AWS_ACCESS_KEY_ID."


@dataclass(frozen=True)
class Remote:
    url: str = field(repr=False)
    #: The credentials that were in the path, as Polars' `storage_options`.
    options: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def parse(cls, given: str) -> "Remote":
        scheme, _, rest = given.partition("://")
        if (scheme := scheme.lower()) not in _SCHEMES:
            raise InputError(
                f"{given!r}: its scheme is none of {listed(_SCHEMES)}.\n"
                "Copy it to a file, or read it with --engine spark."
            )
        options = {}
        # Polars would pass over the first, and take the second for part of the object's name.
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

    @property
    def is_web(self) -> bool:
        return self.url.partition(":")[0] in _WEB

    @property
    def path(self) -> PurePosixPath:
        """Its host or bucket, folders and name."""
        rest = str(self).partition("://")[2]
        return PurePosixPath(unquote(re.split("[?#]", rest)[0]) if self.is_web else rest)

    def scan(self, scanner: Any) -> pl.LazyFrame:
        scan: pl.LazyFrame = scanner(self.url, glob=False, storage_options=self.options or None)
        return scan

    def below(self) -> list["Remote"]:
        """The objects in this folder, at any depth. Polars leaves out those of no bytes."""
        # Its public scans would read each object to name it.
        from polars.io._expand_paths import _expand_paths

        with self.reaching():
            found = _expand_paths(
                f"{self.url.rstrip('/')}/**/*", storage_options=dict(self.options) or None
            )
            return [replace(self, url=url) for url in sorted(found.collect().to_series())]

    def open(self) -> io.BufferedReader:
        """Its text, unzipped. Lines end in LF, but for the last."""
        return io.BufferedReader(_Joined(self._lines()))

    def _lines(self) -> Iterator[memoryview]:
        with self.reaching():
            for number, lines in enumerate(self.scan(pl.scan_lines).collect_batches()):
                (text := io.BytesIO()).write(b"\n" if number else b"")
                lines.write_csv(text, include_header=False, quote_style="never")
                yield text.getbuffer()[:-1]

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Say why a request failed, in none of the words that might hold a credential."""
        try:
            yield
        except (OSError, pl.exceptions.PolarsError) as error:
            said = str(error)
            if "invalid utf8" in said:
                raise UnicodeError from None
            if not isinstance(error, OSError) and "object-store error" not in said:
                raise
            # It stays the new error's context.
            error.args = (cause := _cause(said),)
            if isinstance(error, FileNotFoundError):
                raise InputError(
                    f"No file found at {str(self)!r}.\nGive a file, a folder or a glob."
                ) from None
            remedy = (
                "A signed link may have expired. In a password, write / as %2F."
                if self.is_web
                else _FROM_ENVIRONMENT
            )
            raise InputError(
                f"{printable(str(self))} cannot be fetched: {cause}.\n"
                f"Check the address and your access. {remedy}"
            ) from None


def _cause(said: str) -> str:
    if status := re.search(r"status code: (\d{3}[A-Za-z ]*)", said):
        code = re.search(r"<Code>(\w+)</Code>", said)
        return status[1].strip() + (f" ({code[1]})" if code else "")
    # The deepest cause is last, and the path follows it.
    last = said.strip().rpartition("\n")[2].partition(" (path: ")[0].partition(" (location: ")[0]
    return printable(redacted(last).rpartition(": ")[2][:200])


class _Joined(io.RawIOBase):
    """Pieces of bytes as one file."""

    def __init__(self, pieces: Iterator[memoryview]) -> None:
        self._pieces, self._left = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        left = self._left or next(self._pieces, self._left)
        size = min(len(buffer), len(left))
        buffer[:size], self._left = left[:size], left[size:]
        return size
