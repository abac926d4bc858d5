"""`estimate` and many-series `track` beside their peers. `size` and `public` are run on their own."""

from benchmarks.tables import estimating, tracking

if __name__ == "__main__":
    estimating.main()
    tracking.main()
