"""Run several methods on several sets, one after another in one process, and tabulate their figures."""

import argparse
import os
import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness.method import Method
from benchmarks.harness.product import Product
from benchmarks.harness.scores import pixel_scores
from benchmarks.harness.sets import DataSet
from benchmarks.harness.tables import figure_cells, print_header, print_row
from benchmarks.peers.catalogue import PIXEL_PEERS, Peers

Figures = dict[str, float]
TIMES = TRAIN, PREDICT = "train, s", "predict, s"

_UNET = argparse.ArgumentParser("unet", add_help=False, argument_default=argparse.SUPPRESS)
_UNET.add_argument("--steps", type=int)


class Comparison:
    """The command line that the benchmarks share. Add a benchmark's own options to `parser`, then `parse`."""

    def __init__(
        self, about: str, sets: Sequence[str], rivals: Sequence[str], peers: Peers = PIXEL_PEERS
    ) -> None:
        self.peers = peers
        self.parser = argparse.ArgumentParser(
            description=about, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        add = self.parser.add_argument
        add("data", type=Path, help="the folder of data sets")
        add("--sets", nargs="+", default=sets, help="default: %(default)s")
        add(
            "--methods",
            nargs="+",
            default=["labelfield", *rivals],
            help=f"labelfield, also with options of train as in 'labelfield --fast', or {', '.join(peers)}; "
            "also 'unet --steps N'; default: %(default)s",
        )
        add("--jobs", type=int, help="the threads that each method may use; default: all")
        add("--cpu-time", action="store_true", help="count processor seconds, for a busy machine")
        add("--warm", action="store_true", help="leave out every method's start-up and loading")

    def parse(self) -> argparse.Namespace:
        self.options = options = self.parser.parse_args()
        for method in options.methods:
            match shlex.split(method):
                case ["unet", *words] if "unet" in self.peers:
                    _UNET.parse_args(words)
                case ["labelfield", *_]:
                    pass
                case _ if method not in self.peers:
                    self.parser.error(f"no method {method!r}")
        self.sets = [DataSet(options.data / name) for name in options.sets]
        for data in self.sets:
            if not data.training_masks.is_dir():
                self.parser.error(f"{data.training_masks} is missing")
        if options.jobs:
            # PyTorch and joblib read these when they load, which is later.
            os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "LOKY_MAX_CPU_COUNT"), str(options.jobs)))
            threadpool_limits(options.jobs)
        return options

    def tabulate(
        self, title: str, measure: Callable[[Method], Figures], sets: Sequence[DataSet] | None = None
    ) -> None:
        """Print a row for each set and method, and then each method's means and total times."""
        results: dict[str, list[Figures]] = defaultdict(list)
        sets, first = self.sets if sets is None else sets, self.options.methods[0]
        for data in sets:
            for name in self.options.methods:
                figures = measure(self._make(name, data))
                if not results:
                    print_header("set", "method", *figures, title=title)
                results[name].append(figures)
                print_row(data.name, name, *_cells(figures, results[first][-1]))
        if len(sets) > 1:
            overall = {name: _overall(rows) for name, rows in results.items()}
            for name, figures in overall.items():
                print_row("all", name, *_cells(figures, overall[first]))

    def trial(
        self,
        method: Method,
        labels: Path,
        score: Callable[[Any, Any], Figures] = pixel_scores,
        predict: Callable[[list[Path]], Iterable[np.ndarray]] | None = None,
    ) -> Figures:
        """Train on a folder of labels, and score the test images. Both times include reading the files."""
        images, predict = method.data.images("test"), predict or method.label
        _, training = self.timed(method.train, labels)
        if self.options.warm:
            predict(method.data.images("train")[:1])
        found, predicting = self.timed(predict, images)
        return score(method.data.true_masks(images), list(found)) | {TRAIN: training, PREDICT: predicting}

    def timed[Result](self, work: Callable[..., Result], *arguments: object) -> tuple[Result, float]:
        clock = (lambda: sum(os.times()[:4])) if self.options.cpu_time else time.perf_counter
        start = clock()
        return work(*arguments), clock() - start

    def _make(self, method: str, data: DataSet) -> Method:
        name, *words = shlex.split(method)
        if name in self.peers:
            return self.peers[name](data, **vars(_UNET.parse_args(words)))
        return Product(data, words, self.options.jobs, self.options.warm)


def _is_time(name: str) -> bool:
    return name.endswith(", s")


def _overall(rows: list[Figures]) -> Figures:
    return {name: (np.sum if _is_time(name) else np.mean)([row[name] for row in rows]) for name in rows[0]}


def _cells(figures: Figures, first: Figures) -> list[str]:
    """A time is followed by its ratio to the first method's."""
    return [
        f"{cell} ({figures[name] / first[name]:.2f}x)" if _is_time(name) and figures is not first else cell
        for name, cell in zip(figures, figure_cells(figures), strict=True)
    ]
