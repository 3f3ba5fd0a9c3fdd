"""A local page and JSON API over a gallery."""

from passerby.core.errors import require_extra

require_extra("web", "starlette", "uvicorn")
