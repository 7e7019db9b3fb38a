"""The routes."""

import json
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from starlette.requests import ClientDisconnect

import fullfield as ff
from fullfield.messages import FullfieldError, note
from fullfield.model.timekeeping import OutOfOrder
from fullfield.service.describing import answer_schema, page_setup, readings_schema
from fullfield.service.guard import Guard
from fullfield.service.journal import CannotLog
from fullfield.service.picture import Picture
from fullfield.service.twin import Twin

MOST_BYTES = 2**20  # 50 for each of the most channels that a model can have
LONGEST_CAUSE = 500  # characters, since a cause may quote the body
JSON, BINARY = "application/json", "application/octet-stream"
MEDIA = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
REFUSALS = {
    400: "The body is not JSON.",
    401: "The token is absent or wrong.",
    403: "The request came from another site's page, or named another host.",
    409: "The time is not later than the last row's.",
    413: f"The body is over {MOST_BYTES:,} bytes.",
    415: f"The Content-Type is not {JSON}.",
    422: "No key is a channel, or a value or the time is of the wrong kind.",
    507: "The log cannot be written, so the row was not used.",
}


def application(twin: Twin, picture: Picture, title: str, token: str = "") -> FastAPI:
    """Coroutines run in the event loop, and so take turns with the twin. Plain functions run in threads."""
    # FastAPI's own pages of documentation load their scripts from other sites.
    app = FastAPI(title="fullfield", version=ff.__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, token=token)
    cause = {"type": "object", "properties": {"detail": {"type": "string"}}}
    responses: dict[int | str, Any] = {code: _content(cause, text) for code, text in REFUSALS.items()}
    responses[200] = _content(answer_schema(twin.live), "The estimate at that time.")
    body = _content(readings_schema(twin.live), "The readings.") | {"required": True}

    @app.post("/readings", responses=responses, openapi_extra={"requestBody": body})
    async def readings(request: Request) -> Response:
        """Take one row of readings, and answer with the estimate."""
        row = await _json_of(request)
        try:
            return _json(twin.post(row))
        except FullfieldError as error:
            cause = str(error)[:LONGEST_CAUSE].encode(errors="replace").decode()
            note(f"Refused a row: {cause!r}")
            raise HTTPException({OutOfOrder: 409, CannotLog: 507}.get(type(error), 422), cause) from None

    @app.get("/state")
    async def state(after: int = 0) -> Response:
        """The `latest` answer and its `readings`, its `age` in seconds, and whether readings have `stopped`.

        `history` has the time and the quantities of the last rows, less the first `after` of all the `rows`.
        """
        return _json(twin.state(after))

    _add_page(app, twin, picture, title)
    if token:
        description = app.openapi()  # FastAPI keeps it
        description.setdefault("components", {})["securitySchemes"] = {
            "token": {"type": "http", "scheme": "bearer"}
        }
        description["security"] = [{"token": []}]
    return app


def _add_page(app: FastAPI, twin: Twin, picture: Picture, title: str) -> None:
    setup = _json(page_setup(twin.live, picture, title) | {"run": twin.run}).body
    fixed = {"setup": (setup, JSON), "pixels": (picture.pixels.tobytes(), BINARY)}
    for file in files(__package__).joinpath("page").iterdir():
        if media := MEDIA.get(file.name.rpartition(".")[2]):
            fixed[file.name] = file.read_bytes(), media

    @app.get("/", response_class=Response, responses={200: {"content": {MEDIA["html"]: {}}}})
    async def page() -> Response:
        """The live page."""
        return await part("index.html")

    @app.get("/page/field", include_in_schema=False)
    def field(variable: int = 0) -> Response:
        if variable not in range(len(picture.layout.variables)):
            raise HTTPException(404, "There is no such variable.")
        estimate = twin.live.estimate
        return Response(picture.values(estimate, variable) if estimate else b"", media_type=BINARY)

    @app.get("/page/{name}", include_in_schema=False)
    async def part(name: str) -> Response:
        if name not in fixed:
            raise HTTPException(404, "The page has no such part.")
        content, media = fixed[name]
        return Response(content, media_type=media)


async def _json_of(request: Request) -> Any:
    too_large = HTTPException(413, f"{REFUSALS[413]} Send one row at a time.")
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise too_large
    # A page of another site cannot send this type without asking first.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != JSON:
        raise HTTPException(415, f"Send the header 'Content-Type: {JSON}'.")
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MOST_BYTES:
                raise too_large
        return json.loads(body, parse_int=float)
    except (ValueError, RecursionError, ClientDisconnect) as error:
        raise HTTPException(400, f"The body is not JSON: {error}.") from None


def _json(content: Any) -> Response:
    """FastAPI's own encoding would look at every value first."""
    return Response(json.dumps(content, default=str), media_type=JSON)


def _content(schema: dict[str, Any], description: str) -> dict[str, Any]:
    return {"description": description, "content": {JSON: {"schema": schema}}}
