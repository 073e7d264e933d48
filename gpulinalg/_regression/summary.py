"""A regression result as text."""

from collections.abc import Hashable

import numpy as np

from .._backend import HostArray
from .._backend.errors import Status
from .fields import RegressionFields
from .statistics import critical_t, two_sided_p
from .tables import by_term, term_names


class Summary(str):
    """Text that also shows as it is at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def table_lines(names: list[str], columns: dict[str, HostArray]) -> list[str]:
    width = max(map(len, names), default=0)
    lines = [" " * width + "".join(f"{heading:>13}" for heading in columns)]
    for name, values in zip(names, zip(*columns.values(), strict=True), strict=True):
        lines.append(f"{name:<{width}}" + "".join(f"{value:>13.6g}" for value in values))
    return lines


def count_of_each(status: HostArray) -> str:
    counts = {kind: np.count_nonzero(status == kind) for kind in Status}
    return ", ".join(f"{kind.name} {count:,}" for kind, count in counts.items() if count or kind != Status.SEPARATED)


def quartile_lines(names: list[str], values: HostArray) -> list[str]:
    """Of (fits, names)."""
    if not len(values):
        return []
    quantiles = np.quantile(values, np.linspace(0, 1, 5), axis=0)
    return table_lines(names, dict(zip(("least", "25%", "median", "75%", "most"), quantiles, strict=True)))


def _range(counts: HostArray) -> str:
    return " to ".join(dict.fromkeys(f"{each:,}" for each in (counts.min(), counts.max()))) if counts.size else "0"


def _key_lines(fit: RegressionFields) -> list[str]:
    def shown(name: Hashable) -> str:
        return f"key {name}" if isinstance(name, int) else str(name)

    lines = []
    if effects := fit.fixed_effects:
        listed = (f"{shown(name)} ({_range(np.isfinite(each).sum(axis=-1))} levels)" for name, each in effects.items())
        within = f", within R-squared {np.asarray(fit.rsquared_within).flat[0]:.6g}" * (np.size(fit.status) == 1)
        lines.append(f"Fixed effects: {', '.join(listed)}{within}")
    if clustered := fit.cluster_names:
        count = f"{_range(np.asarray(fit.n_clusters))} clusters" + " of the coarser" * (len(clustered) > 1)
        lines.append(f"Clustered by {' and '.join(map(shown, clustered))}: {count}")
    return lines


def summarize(fit: RegressionFields) -> Summary:
    """Its arrays must be NumPy's."""
    status, names = np.ravel(fit.status), list(map(str, term_names(fit)))
    method, figures = fit._description
    settings = f"{method}, {fit.cov_type} standard errors"
    if status.size == 1:
        nobs, df_resid, freedom = (np.ravel(each)[0] for each in (fit.nobs, fit.df_resid, fit._t_freedom))
        shown = ", ".join(f"{name} {np.ravel(value)[0]:.6g}" for name, value in figures.items())
        coef, stderr, t = (by_term(fit, name).ravel() for name in ("coef", "stderr", "tvalues"))
        with np.errstate(all="ignore"):
            margin = critical_t(0.95, freedom) * stderr
        lines = [
            f"1 fit: {Status(status[0]).name}, {settings}",
            f"{nobs} rows, {df_resid} residual degrees of freedom, {shown}",
        ]
        columns = {
            "coef": coef,
            "stderr": stderr,
            "t" if fit._is_least_squares else "z": t,
            "p": two_sided_p(t, freedom),
        }
        columns |= {"2.5%": coef - margin, "97.5%": coef + margin}
        return Summary("\n".join(lines + _key_lines(fit) + table_lines(names, columns)))
    values = np.c_[by_term(fit, "coef").reshape(status.size, len(names)), np.ravel(fit.nobs)]
    lines = [f"{status.size:,} fits, {settings}", count_of_each(status), *_key_lines(fit)]
    return Summary("\n".join(lines + quartile_lines([*names, "rows"], values[status <= Status.RANK_DEFICIENT])))
