"""Running a job over every batch of a log. No formula lives here."""

from slatecast.engines.local import run

__all__ = ["run"]
