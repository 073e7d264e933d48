"""The manual's chart of our speed against the peers, from a saved run: `python -m benchmarks.chart RESULTS PICTURE`."""

import sys

from matplotlib.figure import Figure

from .report import fastest_baseline, records_in, rounded_speed

# Each row whose baseline is another library or hand-written code, but for harder variants of one that is here.
JOBS = {
    "C1": "100,000 small least-squares problems",
    "C2": "A million tiny ones",
    "C3": "5,000 of 32 columns",
    "C27": "20,000 with their gradients",
    "C14-ols": "One regression of 569 x 30",
    "targets": "1,000 targets on one design",
    "C8": "200,000 targets with gaps",
    "C9": "A regression for each of 20,000 groups",
    "C10": "Rolling regressions of 500 targets",
    "C18": "Rolling regressions in 1,000 groups",
    "C16": "Two-way fixed effects, 2 million rows",
    "C17": "A scan of 100,000 markers",
    "C19": "100,000 non-negative fits",
    "C20": "Cross-validated ridge, 10,000 targets",
    "C24": "50,000 logistic regressions",
    "C25": "One logistic regression, a million rows",
    "C26": "50,000 robust regressions",
    "C22": "200,000 decay curves",
    "C23": "200,000 Gaussian spots",
    "C7": "500,000 tiny PCAs",
    "C14-pca": "One PCA of 569 x 30",
    "C15": "PCA of 100,000 x 768",
    "C12": "PCA of 2,000 x 50,000",
    "C13": "PCA in 50 chunks",
    "C21": "PCA with 20% gaps",
    "sparse": "PCA of a sparse 200,000 x 5,000",
    "dask": "PCA on Dask",
    "C11": "CUR of 10,000 x 2,000",
}


def chart(results):
    records, labels, ratios = records_in(results), [], []
    for name, job in JOBS.items():
        times, peer = records[name, True]["times"], fastest_baseline(records[name, True])
        labels.append(f"{job}, against {peer.partition(',')[0]}")
        ratios.append(times[peer] / times["ours"])
    figure = Figure(figsize=(10, 7.5), layout="constrained")
    ax, colours = figure.subplots(), ["tab:blue" if ratio >= 1 else "tab:orange" for ratio in ratios]
    bars = ax.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colours)
    ax.bar_label(bars, [rounded_speed(ratio) for ratio in ratios], padding=3)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlim=(min(*ratios, 1) / 2, 3 * max(ratios)), ylim=(len(ratios), -1))
    ax.set_xlabel("Times as fast, on a CPU (below 1 is slower)")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    chart(sys.argv[1]).savefig(sys.argv[2], dpi=90)
