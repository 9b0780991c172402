"""Writes the result's JSON Schema from its dataclasses. A test fails when it is out of date."""

import json
from pathlib import Path

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from slatecast.workflows.document import SCHEMA
from slatecast.workflows.result import Result

PATH = Path(__file__).resolve().parent.parent / "src" / "slatecast" / "result.schema.json"


class Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema):
        return False


def generated():
    found = TypeAdapter(Result).json_schema(schema_generator=Untitled)
    return {
        "$schema": Untitled.schema_dialect,
        "title": "Slatecast result",
        "description": "What `slatecast evaluate --json` writes. Later releases may add keys.",
        "type": "object",
        "required": ["schema", *found["required"]],
        "properties": {"schema": {"const": SCHEMA}, **found["properties"]},
        "$defs": found["$defs"],
    }


if __name__ == "__main__":
    PATH.write_text(json.dumps(generated(), indent=2) + "\n", encoding="utf-8")
