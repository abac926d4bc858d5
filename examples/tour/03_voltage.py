"""Five noisy readings of one voltage: a running average is Bayes' rule."""

import numpy as np

import priorly as pr
from priorly.plots.canvas import INK, panels

readings = [76, 73, 75, 72, 77]
average = pr.RunningAverage().filter(readings)
bayes = pr.Conjugate(pr.Normal(pr.Normal(0, sd=np.inf), sd=2)).filter(readings)

count = np.arange(1, 6)
figure, (left, right) = panels(1, 2)
left.errorbar(count, bayes.mean, 1.96 * np.sqrt(bayes.var), capsize=4, label="belief, 95%")
left.plot(count, average.mean, "s", mfc="none", ms=10, label="running average")
left.plot(count, readings, "o", color=INK, label="readings")
left.set(xlabel="reading", ylabel="volts", xticks=count)
left.legend(frameon=False, ncols=3, loc="lower left", bbox_to_anchor=(0, 1))
right.bar(count, bayes.learning_rate)
right.set(xlabel="reading", ylabel="its share of the precision so far")
figure.savefig("03_voltage.png", dpi=90)
