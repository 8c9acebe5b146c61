"""Validation of HTTP exchanges against Immich's OpenAPI description."""

import json
import re
from functools import cache
from pathlib import Path

from jsonschema import Draft202012Validator


def remove_unsupported_pattern(schema):
    """Remove a pattern with Unicode property escapes, which `re` cannot compile. Email addresses have one."""
    return {key: value for key, value in schema.items() if key != "pattern" or r"\p{" not in value}


@cache
def load_description(path):
    return json.loads(Path(path).read_text(), object_hook=remove_unsupported_pattern)


def validate_exchange(description_path, method, path, query, body, status, response, permission):
    """Raise unless the operation exists, requires `permission`, and accepts this request and response."""
    description = load_description(description_path)
    template = path if path in description["paths"] else re.sub(r"[0-9a-f-]{36}", "{id}", path)
    operation = description["paths"][template][method.lower()]
    assert not operation.get("deprecated")
    assert operation.get("x-immich-permission") == permission
    assert query.keys() <= {parameter["name"] for parameter in operation["parameters"]}
    for message, value in ((operation.get("requestBody", {}), body), (operation["responses"][str(status)], response)):
        if "content" not in message:
            assert value is None
            continue
        schema = message["content"]["application/json"]["schema"]
        Draft202012Validator({**schema, "components": description["components"]}).validate(value)
        if value is body:  # Immich ignores unknown keys, which would hide a misspelling.
            properties = description["components"]["schemas"][schema["$ref"].rpartition("/")[2]]["properties"]
            assert body.keys() <= {name for name, definition in properties.items() if not definition.get("deprecated")}
