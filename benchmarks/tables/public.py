"""The reader and `estimate` on public data, against published figures and numerical integration."""

import numpy as np
from scipy import integrate, stats

import priorly as pr
from benchmarks.timing import data_folder
from priorly.jobs.sources import open_series


def messy_files():
    for path in sorted((data_folder() / "messy").iterdir()):
        with open_series(path) as view:
            series = list(view)
        axis = series[0].axis
        missing = ", ".join(f"{one.name} {np.isnan(one.values).sum()}" for one in series)
        print(f"{path.name}: {len(axis.t):,} rows from {axis.label(0)}, step {axis.word}; missing: {missing}")


def rat_tumours():
    path = data_folder() / "rates/rat_tumours.csv"
    prior = pr.estimate(path, "tumours", trials="rats", by="experiment", pool=True).prior
    a, b = prior.alpha, prior.beta
    print(
        f"Rat tumours: mode ({np.log(a / b):.3f}, {np.log(a + b):.3f}), or a = {a:.3f}, b = {b:.3f}; "
        "published (-1.79, 2.74)"
    )


def cookie_cats():
    path = data_folder() / "rates/cookie_cats.csv.gz"
    for column, returned in (("retention_1", (20034, 20119)), ("retention_7", (8502, 8279))):
        result = pr.estimate(path, column, by="version")
        old, new = (stats.beta(1 + y, 1 + n - y) for y, n in zip(returned, (44700, 45489), strict=True))
        span = old.ppf(1e-14), new.isf(1e-14)
        chance = 1 - integrate.quad(lambda x, a=old, b=new: b.pdf(x) * a.cdf(x), *span)[0]
        loss = integrate.quad(lambda x, a=old, b=new: a.cdf(x) * b.sf(x), *span, epsabs=1e-14)[0]
        print(
            f"Cookie Cats, {column}: P(gate_30 best) {result['prob_best'][0]:.6f} against {chance:.6f}; "
            f"its expected loss {result['expected_loss'][0]:.4e} against {loss:.4e}"
        )
    for likelihood in (None, "normal", "poisson"):
        result = pr.estimate(path, "sum_game_rounds", by="version", likelihood=likelihood)
        print(
            f"Cookie Cats, sum_game_rounds, {result.likelihood}: "
            f"gate_30 {result['lower'][0]:.2f} to {result['upper'][0]:.2f}"
        )


def main():
    messy_files()
    rat_tumours()
    cookie_cats()


if __name__ == "__main__":
    main()
