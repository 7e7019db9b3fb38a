"""The `fullfield` command: arguments to calls. Heavy imports wait until a command runs."""

import atexit
import gc
import io
import logging
import os
import sys
from collections import deque

import typer

from fullfield.cli import families, placing, reconstructing, seeing, serving, training, using
from fullfield.io.stopping import on_stop
from fullfield.messages import FullfieldError, log

app = typer.Typer(
    help="""Complete flow fields, with error bars, from a few sensor readings.

    \b
    fullfield demo
    fullfield place cfd.nc -n 8 -o sensors.csv
    fullfield fit cfd.nc --sensors sensors.csv -o model.nc
    fullfield reconstruct model.nc readings.csv --std -o field.nc
    """,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(seeing.demo)
for command in (
    using.info,
    placing.place,
    training.sample,
    training.fit,
    reconstructing.reconstruct,
    serving.serve,
    families.suggest,
    families.calibrate,
    using.score,
    using.repair,
    seeing.plot,
):
    app.command(no_args_is_help=True)(command)


def _version(asked: bool) -> None:
    if asked:
        import fullfield

        print(fullfield.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_version, is_eager=True, help="Print the version."
    ),
) -> None:
    pass


def _interrupted(number: int, frame: object) -> None:
    raise SystemExit("fullfield: interrupted; earlier outputs are unchanged.")


class _Once(logging.Filter):
    """A table may be read several times in one command; what there is to say of it is said once."""

    def __init__(self) -> None:
        self.recent: deque[str] = deque(maxlen=100)  # bounded, since a stream may run for ever

    def filter(self, record: logging.LogRecord) -> bool:
        fresh = record.getMessage() not in self.recent
        self.recent.append(record.getMessage())
        return fresh


def main() -> None:
    # Collecting garbage among the objects of imports, then and at exit, is a sixth of a short job.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may lie outside the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    log.setLevel(logging.INFO)
    handler = logging.StreamHandler()
    handler.addFilter(_Once())
    log.addHandler(handler)
    try:
        with on_stop(_interrupted):
            app(prog_name="fullfield")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (FullfieldError, OSError) as error:
        sys.exit(f"fullfield: {error}")
    except MemoryError:
        sys.exit("fullfield: out of memory. Ask for less with --crop, --vars or --modes.")
