"""The API's OpenAPI description, made from the operations that serve it."""

from collections.abc import Sequence
from typing import Any, get_type_hints

import msgspec

import passerby
from passerby.web.messages import Error
from passerby.web.operations import Operation

JSON = "application/json"
GALLERY_HEADER = "Passerby-Gallery"
ERRORS = {
    "400": "The request is wrong, or what it names cannot be read.",
    "401": "The token is missing or wrong.",
    "403": "The Host or Origin is not this machine's.",
    "404": "No person has that name.",
    "409": f"The {GALLERY_HEADER} header names another gallery.",
    "413": "The request is too large.",
    "503": "The gallery is busy, full, read-only or damaged.",
}
ONLY_THIS_GALLERY = {
    "name": GALLERY_HEADER,
    "in": "header",
    "description": "The `id` from /api/gallery. The request is refused if another is served now.",
    "schema": {"type": "string"},
}
SIGHTING_ID = {"name": "id", "in": "path", "required": True, "schema": {"type": "integer"}}


def describe(operations: Sequence[Operation]) -> dict[str, Any]:
    hints = [get_type_hints(operation.handler) for operation in operations]
    types = [Error, *(hint["body"] for hint in hints if "body" in hint)]
    types += [h["return"] for h, o in zip(hints, operations, strict=True) if o.media_type == JSON]
    references, schemas = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    content = {t: {JSON: {"schema": schema}} for t, schema in zip(types, references, strict=True)}
    errors = {status: {"$ref": f"#/components/responses/{status}"} for status in ERRORS}
    paths: dict[str, dict[str, Any]] = {}
    for operation, hint in zip(operations, hints, strict=True):
        answer = content.get(hint["return"], {operation.media_type: {}})
        described: dict[str, Any] = {
            "operationId": operation.handler.__name__,
            "summary": operation.handler.__doc__,
            "parameters": [ONLY_THIS_GALLERY, *[SIGHTING_ID] * ("id" in hint)],
            "responses": {"200": {"description": "Done.", "content": answer}} | errors,
        }
        if "body" in hint:
            described["requestBody"] = {"required": True, "content": content[hint["body"]]}
        paths.setdefault(operation.path, {})[operation.method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "passerby", "version": passerby.__version__},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": {
                status: {"description": text, "content": content[Error]}
                for status, text in ERRORS.items()
            },
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
