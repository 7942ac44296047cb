#!/usr/bin/env python3
"""How close does a tuner get to the optimum, for a given number of launches?

Each problem is a fully measured table, so the optimum is known. A launch reads one row, with noise.
The score is the true gap of the configuration that the tuner recommends. docs/search.md has the method.
"""

from __future__ import annotations

import argparse
import csv
import json
import math
import random
import statistics
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

NOISE = 0.05  # standard deviation of a reading's logarithm
SLO_TOLERANCE = 1.05  # a breach within the noise is not held against a tuner
CHECKPOINTS = (15, 30, 60)
PEERS = {"random": 150, "optuna-tpe": 150, "optuna-gp": 60}  # launches run for each

Config = tuple[int, ...]  # one index into each parameter's values
Metrics = dict[str, float]
Curve = dict[int, float]  # launches -> gap


class Problem:
    """A table, its objective and its SLO."""

    def __init__(self, path: Path) -> None:
        spec = json.loads(path.read_text())
        self.params: dict[str, dict[str, Any]] = spec["params"]
        self.metric: str = spec["metric"]
        self.direction: str = spec["direction"]
        self.slo: dict[str, float] = spec.get("slo", {})  # metric -> upper limit
        self.seed: int = spec.get("seed", 0)  # added to each study's, so that generated problems share none
        with (path.parent / spec.get("table", path.stem + ".csv")).open() as table:
            self.rows: dict[Config, Metrics] = {
                self.config(row): {m: float(row[m]) for m in [self.metric, *self.slo]}
                for row in csv.DictReader(table)
                if row["status"] == "ok"
            }
        ranked = sorted((self.cost(m), c) for c, m in self.rows.items() if self.meets_slo(m))
        self.optimum = ranked[0][0]
        self.default = self.config(spec["default"]) if "default" in spec else ranked[len(ranked) // 2][1]

    def config(self, row: dict[str, Any]) -> Config:
        def index(values: list[Any], value: Any) -> int:
            return values.index(str(value) if isinstance(values[0], str) else float(value))

        return tuple(index(p["values"], row[name]) for name, p in self.params.items())

    def cost(self, metrics: Metrics) -> float:
        """The objective's logarithm, lower being better."""
        value = math.log(metrics[self.metric])
        return value if self.direction == "min" else -value

    def meets_slo(self, metrics: Metrics, tolerance: float = 1) -> bool:
        return all(metrics[m] <= limit * tolerance for m, limit in self.slo.items())

    def launch(self, config: Config, rng: random.Random) -> Metrics | None:
        row = self.rows.get(config)
        return {m: v * rng.lognormvariate(0, NOISE) for m, v in row.items()} if row else None

    def gap(self, config: Config | None) -> float:
        """0 at the optimum, 0.5 when twice as bad, 1 for no answer or one that breaks the SLO."""
        row = self.rows.get(config) if config else None
        if not row or not self.meets_slo(row, SLO_TOLERANCE):
            return 1
        return max(0, 1 - math.exp(self.optimum - self.cost(row)))


def run_peer(problem: Problem, peer: str, seed: int) -> Curve:
    """Optuna as an expert sets it up: log objective, ordered integers, SLOs as constraints, crashes penalised."""
    import warnings

    import optuna

    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    constraints = (lambda t: t.user_attrs["excess"]) if problem.slo else None
    sampler = {
        "random": lambda: optuna.samplers.RandomSampler(seed=seed),
        "optuna-tpe": lambda: optuna.samplers.TPESampler(seed=seed, multivariate=True, constraints_func=constraints),
        "optuna-gp": lambda: optuna.samplers.GPSampler(seed=seed, constraints_func=constraints),
    }[peer]()
    study = optuna.create_study(sampler=sampler)
    study.enqueue_trial(dict(zip(problem.params, problem.default, strict=True)))
    rng = random.Random(seed)
    worst = -math.inf
    best: tuple[float, Config | None] = (math.inf, None)
    curve: Curve = {}
    for launches in range(1, PEERS[peer] + 1):
        trial = study.ask()
        config = tuple(
            trial.suggest_int(name, 0, len(p["values"]) - 1)
            if p["ordered"]
            else trial.suggest_categorical(name, range(len(p["values"])))
            for name, p in problem.params.items()
        )
        metrics = problem.launch(config, rng)
        if metrics:
            worst = max(worst, problem.cost(metrics))
            if problem.meets_slo(metrics) and problem.cost(metrics) < best[0]:
                best = (problem.cost(metrics), config)
        trial.set_user_attr("excess", [math.log(metrics[m] / v) if metrics else 1 for m, v in problem.slo.items()])
        study.tell(trial, problem.cost(metrics) if metrics else worst)
        curve[launches] = problem.gap(best[1])
    return curve


def run_autotune(problem: Problem, binary: str, seed: int) -> Curve:
    """autotune as a black box: a space with a measure command, resumed at each checkpoint."""
    labels = {n: [v if p["ordered"] else f"v{v}" for v in p["values"]] for n, p in problem.params.items()}
    rng = random.Random(seed)
    launches = 0

    def config(params: dict[str, Any]) -> Config:
        return tuple(values.index(params[name]) for name, values in labels.items())

    class Table(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            nonlocal launches
            launches += 1
            metrics = problem.launch(config(json.loads(self.rfile.read(int(self.headers["Content-Length"])))), rng)
            self.send_response(200 if metrics else 500)
            self.end_headers()
            self.wfile.write(json.dumps(metrics).encode())

        def log_message(self, format: str, *args: Any) -> None:
            pass

    curve: Curve = {}
    with HTTPServer(("127.0.0.1", 0), Table) as server, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        space = {
            "params": {n: {"values": v, "default": v[i]} for (n, v), i in zip(labels.items(), problem.default, strict=True)},
            "measure": {"command": f'curl -sf --noproxy "*" -d "$AUTOTUNE_PARAMS" 127.0.0.1:{server.server_port}'},
            "objective": f"{problem.direction}:{problem.metric}",
            "slo": [f"{m} <= {limit}" for m, limit in problem.slo.items()],
        }
        Path(folder, "space.yaml").write_text(json.dumps(space))
        for budget in CHECKPOINTS:
            flags = f"--space space.yaml --study study --trials {budget} --confirm 0 --seed {seed} --json".split()
            done = subprocess.run([binary, *flags], cwd=folder, capture_output=True, text=True, timeout=600)
            if done.returncode not in (0, 3) or launches > budget:
                raise RuntimeError(f"exit {done.returncode} after {launches} of {budget} launches: {done.stderr[-500:]}")
            curve[budget] = problem.gap(config(json.loads(done.stdout)["params"]) if done.returncode == 0 else None)
        server.shutdown()
    return curve


def run_one(job: tuple[Path, str, int]) -> Curve:
    path, tuner, seed = job
    problem = Problem(path)
    return (run_peer if tuner in PEERS else run_autotune)(problem, tuner, seed + problem.seed)


def mean(curves: list[Curve]) -> Curve:
    return {n: round(statistics.fmean(c[n] for c in curves), 4) for n in curves[0]}


def measure(problems: list[Path], tuner: str, seeds: range) -> dict[str, Curve]:
    with ProcessPoolExecutor() as pool:
        return {p.stem: mean(list(pool.map(run_one, [(p, tuner, s) for s in seeds]))) for p in problems}


def print_table(results: dict[str, dict[str, Curve]], names: list[str]) -> None:
    print(f"gap to the optimum in %, after {'/'.join(map(str, CHECKPOINTS))} launches")
    print(f"{'':24}" + "".join(f"{tuner:>20}" for tuner in results))
    for name in [*names, "mean"]:
        curves = [mean([r[n] for n in names]) if name == "mean" else r[name] for r in results.values()]
        print(f"{name:24}" + "".join(f"{' '.join(f'{100 * c[n]:4.1f}' for n in CHECKPOINTS):>20}" for c in curves))


def print_launch_ratios(results: dict[str, dict[str, Curve]], names: list[str]) -> None:
    """How many times as many launches each peer needs to match autotune's mean gap at 30."""
    target = mean([results["autotune"][n] for n in names])[30]
    ratios = []
    for peer, limit in PEERS.items():
        needed = next((n for n, gap in mean([results[peer][n] for n in names]).items() if gap <= target), None)
        ratios.append(f"{peer} {needed / 30:.2f}" if needed else f"{peer} >{limit / 30:.2f}")
    print("launch ratio at 30:", ", ".join(ratios))


def main() -> None:
    here = Path(__file__).resolve().parent
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--autotune", type=Path, help="the binary to measure")
    parser.add_argument("--tables", type=Path, default=here / "tables")
    parser.add_argument("--peers", type=Path, default=here / "peers.json", help="the peers' curves; measured if absent")
    parser.add_argument("--only", default="*", help="a glob over problem names")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1)
    args = parser.parse_args()

    problems = sorted(args.tables.glob(args.only + ".json")) or sys.exit(f"no problems in {args.tables}")
    names = [p.stem for p in problems]
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    if not args.peers.exists():
        args.peers.write_text(json.dumps({peer: measure(problems, peer, seeds) for peer in PEERS}) + "\n")
    results = {
        peer: {name: {int(n): gap for n, gap in curve.items()} for name, curve in curves.items()}
        for peer, curves in json.loads(args.peers.read_text()).items()
    }
    if args.autotune:
        results["autotune"] = measure(problems, str(args.autotune.resolve()), seeds)
    print_table(results, names)
    if args.autotune:
        print_launch_ratios(results, names)


if __name__ == "__main__":
    main()
