"""Sennet in Ray's actors."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import ray

from ._arrays import Array
from ._errors import ArgumentError, ShapeError
from ._future import Future
from ._runtime import Runtime
from ._source import StrPath

# Enough rows for a product to reuse its weights, and few enough that a batch makes several runs.
_ROWS_PER_RUN = 16
# One to compute and one to follow, so that no thread waits for Python.
_RUNS_PER_THREAD = 2


def actor_runtime(**options: Any) -> Runtime:
    """A runtime with a thread for each whole CPU of this actor or task, and at least one.

    Ray only counts CPUs and does not confine an actor to them, so a default runtime would take the whole node.
    """
    cpus = ray.get_runtime_context().get_assigned_resources().get("CPU", 1)
    return Runtime(max(int(cpus), 1), **options)


class Predictor:
    """For `Dataset.map_batches`: adds a column for each of a model's outputs, and keeps the others.

    model         its bytes, or a path that every node has
    columns       the column for each input, where that is not the input's own name
    outputs       those to compute; all by default
    rows_per_run  a batch is cut into runs of this many rows, several of which are in flight at a time.
                  A model with a fixed batch size gets that many, and its last run is padded.
    """

    def __init__(
        self,
        model: StrPath | bytes,
        columns: Mapping[str, str] | None = None,
        outputs: Sequence[str] | None = None,
        rows_per_run: int = _ROWS_PER_RUN,
    ) -> None:
        self.model = actor_runtime().load(model)
        if not self.model.inputs or rows_per_run < 1:
            raise ArgumentError("a predictor needs a model with inputs, and at least one row for each run")
        self._columns = {port.name: port.name for port in self.model.inputs} | dict(columns or {})
        self._outputs = outputs
        declared = (self.model.inputs[0].shape or [None])[0]
        self._is_padded = isinstance(declared, int)
        self._rows = declared if isinstance(declared, int) else rows_per_run
        self._most_in_flight = _RUNS_PER_THREAD * self.model.runtime.threads

    def _submit(self, inputs: Mapping[str, Array], start: int) -> Future[dict[str, Array]]:
        rows = {name: column[start : start + self._rows] for name, column in inputs.items()}
        if self._is_padded:
            rows = {name: np.resize(part, (self._rows, *part.shape[1:])) for name, part in rows.items()}
        return self.model.submit(rows, self._outputs)

    def __call__(self, batch: Mapping[str, Array]) -> dict[str, Array]:
        inputs = {name: batch[column] for name, column in self._columns.items()}
        count = len(next(iter(inputs.values())))
        in_flight: deque[Future[dict[str, Array]]] = deque()
        results = []
        for start in range(0, count, self._rows):
            if len(in_flight) == self._most_in_flight:
                results.append(in_flight.popleft().result())
            in_flight.append(self._submit(inputs, start))
        results += [future.result() for future in in_flight]
        computed = count + -count % self._rows if self._is_padded else count
        added = {}
        for name in results[0] if results else ():
            parts = [result[name] for result in results]
            if parts[0].ndim == 0 or sum(map(len, parts)) != computed:
                raise ShapeError(f'output "{name}" does not have one row for each row of the batch')
            added[name] = np.concatenate(parts)[:count]
        return {**batch, **added}
