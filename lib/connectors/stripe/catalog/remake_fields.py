"""For `./dev catalog`: prints fields.json, the fields of Stripe's objects at any depth.

Its arguments are Stripe's OpenAPI description and the present fields.json, whose objects stay if
the description lacks them, as it may lack all of v2. lib/engine/field_paths.h has the format.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

Schema = dict[str, Any]
ANY = "*"


def kind_of(schema: Schema) -> str | None:
    """The `object` of a whole object, which lists and the stubs of deleted objects are not."""
    fields = schema.get("properties", {})
    kind: str | None = next(iter(fields.get("object", {}).get("enum", [])), None)
    return None if kind == "list" or is_stub(schema) else kind


def is_stub(schema: Schema) -> bool:
    return "deleted" in schema.get("required", [])


class Shapes:
    def __init__(self, schemas: dict[str, Schema], kinds: list[str]) -> None:
        self.fields: dict[str, str] = {}  # by the shape's name
        self._schemas, self._kinds = schemas, kinds

    def of(self, schema: Schema, place: str) -> list[str]:
        """The names of the shapes that a value may have. A scalar has none."""
        if "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            return self.of(self._schemas[name], name)
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            return list(dict.fromkeys(name for each in choices for name in self.of(each, place)))
        if "items" in schema:
            return self.of(schema["items"], place)
        if schema.get("type", "object") != "object" or is_stub(schema):
            return []
        inner = dict(schema.get("properties", {}))
        if isinstance(schema.get("additionalProperties"), dict):
            inner[ANY] = schema["additionalProperties"]
        if not inner or (inner.keys() == {ANY} and not self.of(inner[ANY], f"{place}.{ANY}")):
            return [ANY]
        name = kind_of(schema) or place
        if name not in self.fields:
            self.fields[name] = ""  # a shape may hold itself
            self.fields[name] = " ".join(self._field(key, value, name)
                                         for key, value in inner.items())
        return [name]

    def _field(self, name: str, schema: Schema, holder: str) -> str:
        shapes = "|".join(self.of(schema, f"{holder}.{name}"))
        return f"{name}={shapes}" if shapes else name

    def keep(self, name: str, earlier: dict[str, str]) -> str:
        """Takes over an earlier shape. One that is no whole object gets a name that is free."""
        kept = name if name in self._kinds else f"kept.{name.removeprefix('kept.')}"
        if name not in earlier:
            return name
        if kept not in self.fields:
            self.fields[kept] = ""
            self.fields[kept] = re.sub(r"(?<=[=|])[^ |]+",
                                       lambda inner: self.keep(inner[0], earlier), earlier[name])
        return kept


def main(description: str, present: str) -> None:
    schemas = json.loads(Path(description).read_text())["components"]["schemas"]
    catalog = json.loads(Path(__file__).with_name("catalog.json").read_text())
    kinds = sorted({stream["object"] for stream in catalog["streams"]})
    earlier = json.loads(Path(present).read_text())
    shapes = Shapes(schemas, kinds)
    for name, schema in schemas.items():
        if kind_of(schema) in kinds:
            shapes.of(schema, name)
    for kind in kinds:
        shapes.keep(kind, earlier)
    print(json.dumps(shapes.fields, indent=0, sort_keys=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
