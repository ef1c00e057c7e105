"""Markdown tables, printed a row at a time."""

from numbers import Integral


def print_header(*columns: object, title: str = "") -> None:
    print(f"\n{title}\n" if title else "")
    print_row(*columns)
    print("|---" * len(columns) + "|")


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def figure_cells(figures: dict[str, float]) -> list[str]:
    """Counts whole, factors to two decimals and the rest to one. NaN is left blank."""
    return [
        f"{value:.{0 if isinstance(value, Integral) else 2 if 'factor' in name else 1}f}".replace("nan", "")
        for name, value in figures.items()
    ]
