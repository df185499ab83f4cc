"""The benchmark's results as Markdown and as a picture."""

from typing import TYPE_CHECKING, Any

from experiments.benchmarks import SIZES

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def as_markdown(results: dict[str, Any]) -> str:
    """The timings, the peers and the start-up as Markdown."""
    timings = [["Feature", "Job", "First", "Warm", "MB", "Command: first", "Warm", "MB"]]
    rivals = [["Peer", "Feature", "Its time", "Ours", "Speed-up", "Its error", "Ours"]]
    for name, feature in results.items():
        for number, row in enumerate(feature[size] for size in SIZES if size in feature):
            timings.append([name * (number == 0), row["job"]])
            for way in (row["function"], row.get("command")):
                seconds = [f"{way[key]:.3g}" for key in ("first_s", "warm_s")] if way else ["", ""]
                timings[-1] += [*seconds, f"{way['memory_mb']:.0f}" if way else ""]
        for peer, row in feature.get("peers", {}).items():
            if "skipped" not in row:
                times = [f"{each['warm_s']:.3g}" for each in (row, row["ours"])]
                errors = [f"{each['error']:.2g}" for each in (row, row["ours"])]
                rivals.append([peer, name, *times, f"{row['speed_up']:.1f}", *errors])
    startup = [["Start-up", "Seconds", "Bound"]]
    for name, row in results.get("startup", {}).items():
        bound = f"{row['bound_s']:.3g}" if "bound_s" in row else ""
        startup.append([name, f"{row['median_s']:.3g}", bound])
    return "\n".join(
        "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *rows))
        for head, *rows in (timings, rivals, startup)
    )


def draw_times(results: dict[str, Any], figure: "Figure") -> None:
    names = [name for name in results if name != "startup"]
    figure.set_figheight(1.5 + 0.3 * len(names))
    axes = figure.subplots()
    for size in SIZES:
        timed = [name for name in names if size in results[name]]
        axes.plot(
            [results[name][size]["function"]["warm_s"] for name in timed], timed, "o", label=size
        )
    for name in names:
        for number, (peer, row) in enumerate(results[name].get("peers", {}).items()):
            if "skipped" not in row:
                axes.plot(row["warm_s"], name, "kx")
                offset = 3, (3, -10)[number % 2]
                axes.annotate(
                    peer, (row["warm_s"], name), offset, textcoords="offset points", size=8
                )
    axes.set(xscale="log", xlabel="seconds; × marks a peer at the usual size")
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper")
