#!/usr/bin/env python3
"""Draws autotune's mean gap against the peers', as an SVG.

Standard input is the table that `go run ./bench/search` prints. The peers are averaged over the
same problems. Needs matplotlib.
"""

from __future__ import annotations

import argparse
import json
import re
import statistics
import sys
from pathlib import Path

PEERS = {"random": ("Random", "#8a8a8a"), "optuna-tpe": ("Optuna TPE", "#e69f00"), "optuna-gp": ("Optuna GP", "#009e73")}


def read_table(text: str) -> tuple[list[int], dict[str, list[float]]]:
    """The numbers of launches, and each row's gaps in percent."""
    header, *lines = text.splitlines()
    rows = {line[:24].strip(): [float(gap) for gap in line[24:].split()] for line in lines}
    return [int(n) for n in re.findall(r"\d+", header)], rows


def draw(launches: list[int], rows: dict[str, list[float]], peers: Path, output: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    # Text stays text, and the same figures give the same file.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "autotune"})
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    problems = [name for name in rows if name not in ("mean", "standard error")]
    for peer, curves in json.loads(peers.read_text()).items():
        label, colour = PEERS[peer]
        shared = [n for n in range(launches[0], launches[-1] + 1) if str(n) in curves[problems[0]]]
        axes.plot(shared, [100 * statistics.fmean(curves[name][str(n)] for name in problems) for n in shared], color=colour, label=label)
    axes.plot(launches, rows["mean"], color="#0060b0", linewidth=2.5, marker="o", markersize=4, label="autotune")
    axes.set(xlabel="Launches", ylabel=f"Mean gap to the optimum over {len(problems)} problems, %", ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e4e4e4")
    axes.legend(frameon=False)
    figure.savefig(output, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--peers", type=Path, default=Path(__file__).resolve().parent / "peers.json")
    args = parser.parse_args()
    draw(*read_table(sys.stdin.read()), args.peers, args.output)


if __name__ == "__main__":
    main()
