"""What `predict` and `refine` print when they end."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from labelfield.errors import InputError
from labelfield.outputs.request import RANKING, UNFAMILIAR

if TYPE_CHECKING:
    from labelfield.pipeline.batch import BatchReport

_ROWS_SHOWN, _NAMES_SHOWN = 20, 5


def show_report(report: BatchReport, output: Path) -> None:
    """Print what a batch did, and then fail if any of its images did."""
    for reason in dict.fromkeys(report.passed_over.values()):
        names = [path.name for path, why in report.passed_over.items() if why == reason]
        more = ", ..." * (len(names) > _NAMES_SHOWN)
        typer.echo(f"Passed over {len(names)} ({reason}): {', '.join(names[:_NAMES_SHOWN])}{more}", err=True)
    total = len(report.masks) + len(report.failures)
    resumed = f" ({len(report.resumed)} by an earlier run)" if report.resumed else ""
    typer.echo(f"Labelled {len(report.masks)} of {total} image{'s' * (total != 1)}{resumed} into {output}")
    warning = "Unlike anything in training, so check their labels"
    _show(warning, output / UNFAMILIAR, list(report.unfamiliar.items()))
    order = "Unfamiliar, and then most uncertain" if report.unfamiliar else "Most uncertain"
    _show(f"{order} first", output / RANKING, report.ranking)
    if report.failures:
        raise InputError("\n".join(report.failures.values()))


def _show(heading: str, table: Path, rows: Sequence[tuple[Path, float]]) -> None:
    if rows:
        typer.echo(f"{heading} (all are in {table}):")
    for image, figure in rows[:_ROWS_SHOWN]:
        typer.echo(f"  {figure:.3f}  {typer.format_filename(image)}")
