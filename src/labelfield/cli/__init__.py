"""The command line. Each command imports its machinery when it runs, so that help comes at once."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated

import typer

from labelfield.cli.demo import demo
from labelfield.cli.evaluate import evaluate
from labelfield.cli.explain import explain
from labelfield.cli.inspect import inspect
from labelfield.cli.predict import predict
from labelfield.cli.refine import refine
from labelfield.cli.train import train
from labelfield.errors import InputError, with_flags

app = typer.Typer(
    help="Learn to label every part of an image from a few strokes, masks or boxes.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (demo, inspect, train, predict, evaluate, refine, explain):
    app.command()(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"labelfield {version('labelfield')}")
        raise typer.Exit


@app.callback()
def _report_to_terminal(
    context: typer.Context,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    from labelfield.cli.terminal import reporting

    context.with_resource(reporting())


def main() -> None:
    # Tasks run one to a core, so starting the BLAS library's own threads would only cost time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage. Searching them, then and at exit, slows a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # A name that the terminal's encoding lacks is printed as an escape, as stderr does it.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (InputError, OSError, MemoryError) as error:
        for line in with_flags(_explained(error)).splitlines():
            print(f"error: {line}", file=sys.stderr)
        sys.exit(2)


def _explained(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"out of memory ({error})" if str(error) else "out of memory"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
