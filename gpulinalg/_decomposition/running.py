"""PCA of rows that arrive in chunks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._backend.errors import UnusableValueError
from .._backend.namespaces import epsilon, to_host
from .._backend.placement import place
from .._backend.validation import check_matrix, check_workspace
from .._kernels import gram
from .._kernels.block import map_fields
from .._sources.running import RunningSummary, with_rows
from .._sources.table import Table
from .pca import checked_table, component_rule, principal_axes, raise_for_bad_input, require_weight
from .pca_result import Axes
from .spectrum import Request, from_factor, from_one_pass


@contextmanager
def _rows(X: Any, weights: Any, device: str | None) -> Iterator[Table]:
    with place(device, X=X, weights=weights) as (where, (x, weights)):
        check_matrix(x, "X", batched=False)
        check_workspace(min(x.shape), "A running summary", "use fit, with svd_solver='randomized'")
        table = checked_table(where, x, weights, "raise")
        try:
            yield table
        except UnusableValueError:
            raise_for_bad_input(x, weights, None)
            raise


def add_rows(stored: dict[str, Any] | None, X: Any, weights: Any, device: str | None) -> dict[str, Any]:
    """The stored summary with these rows added. The one passed in is never changed."""
    with _rows(X, weights, device) as table:
        return with_rows(stored, table, centre=True)


def axes_of_rows(stored: dict[str, Any], n_components: Any, standardize: bool) -> Axes:
    triangle, _, rows = summary = RunningSummary.load(stored)
    require_weight(float(triangle.weight[0]), weighted=triangle.weight[0] != rows)
    p = triangle.r.shape[2]
    most = min(rows, p)
    request = Request(*component_rule(n_components, most, p, epsilon(summary.like)), standardize, summary.like)
    with np.errstate(all="ignore"):
        return principal_axes(from_factor(*triangle.scaled(), request), request, all_weighty=True)


def start_with_rows(
    X: Any, weights: Any, n_components: Any, standardize: bool, device: str | None
) -> tuple[dict[str, Any], Axes | None]:
    """The summary of tall data, and its axes too if the one pass over it resolves them."""
    with _rows(X, weights, device) as table:
        request = Request(*component_rule(n_components, table.p, table.p, epsilon(table.like)), standardize, table.like)
        (stack,) = table.stacks()
        scatter = gram.summarize(stack.read, centre=True)
        spectrum, accurate = from_one_pass(scatter, request)
        if not (accurate[0] and spectrum.weight[0] > 1):
            return RunningSummary.of_rows(table, stack.read, centre=True).store(), None
        axes = map_fields(to_host, principal_axes(spectrum, request, all_weighty=True))
        return RunningSummary.of_resolved_scatter(table, scatter).store(), axes
