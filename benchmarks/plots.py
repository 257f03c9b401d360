"""The convergence plots of docs/benchmarks.md."""

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator


def save(path, panels, across, up, places=None):
    """`panels` maps a title to its curves, by name. They are drawn at `places`, or at 0, 1, 2 and so on."""
    figure = Figure(figsize=(2 + 2.6 * len(panels) + 2 * (len(panels) == 1), 3.2), layout="constrained")
    for axes, (title, curves) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for place, (name, values) in enumerate(curves.items()):
            axes.plot(places or range(len(values)), values, label=name, linewidth=1.3 if place else 2.6)
        axes.set(title=title, xlabel=across)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel(up)
    figure.axes[-1].legend(frameon=False)
    with rc_context({"svg.hashsalt": "sparktune", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
