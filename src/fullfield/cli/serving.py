"""The command that keeps a model running behind HTTP."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import fullfield as ff
from fullfield.cli import shared as o
from fullfield.cli.shared import text
from fullfield.messages import FullfieldError


def serve(
    model: o.ModelFile,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any free one.")] = 8000,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but loopback needs a token in FULLFIELD_TOKEN.")
    ] = "127.0.0.1",
    at: Annotated[str | None, text("POINTS", "Answer with the values at these positions.")] = None,
    std: Annotated[bool, Option("--std", help="Add error bars to the points and parameters.")] = False,
    quantity: o.Quantity = None,
    limit: o.Limit = None,
    log: Annotated[
        str | None, text("FILE", "Keep the readings in this CSV file, and resume from it.")
    ] = None,
    plane: Annotated[str | None, text("AXIS=VALUE", "Where the page slices a 3-D field.")] = None,
    trust: Annotated[list[str] | None, text("NAME|all", "Never set these channels aside.")] = None,
    seed: o.Seed = 0,
) -> None:
    """Answer readings over HTTP, and show the field on a live page.

    \b
    fullfield serve model.nc --at points.csv --log readings.csv
    fullfield serve model.nc --quantity 'peak=max(T)' --limit peak=330
    curl localhost:8000/readings --json '{"time": 0.2, "a.T": 301.5, "b.T": 299.8}'
    """
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise FullfieldError("`serve` needs the serve extra. In a clone, run: pip install '.[serve]'")
    from fullfield.io.output import check_output
    from fullfield.service.app import application
    from fullfield.service.guard import TOKEN_VARIABLE, check_token
    from fullfield.service.picture import Picture
    from fullfield.service.server import listening, run
    from fullfield.service.twin import Twin

    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    check_token(host, token)
    if log:
        check_output(log, o.paths(model, at))
    asked: dict[str, Any] = {"std": std, "at": at, "seed": seed, "trust": ",".join(trust or [])}
    asked |= {"quantities": o.named(quantity, "--quantity"), "limits": o.named(limit, "--limit")}
    with listening(host, port) as listener:
        fitted = ff.load(model)
        live, picture = fitted.stream(**asked), Picture(fitted.layout, plane)
        with Twin(live, Path(log).expanduser() if log else None) as twin:
            run(application(twin, picture, Path(model).name, token), listener)
