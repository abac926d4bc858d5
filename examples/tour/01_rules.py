"""The rules of probability: a positive test for a rare illness."""

import priorly as pr
from priorly.plots.canvas import panels

ill = pr.Joint(ill={"yes": 0.01, "no": 0.99})
test = pr.Joint(test={"yes": {"+": 0.9, "-": 0.1}, "no": {"+": 0.05, "-": 0.95}}, given="ill")
once = (test * ill).given(test="+")
twice = (test * once).given(test="+")

chances = [belief.probability(ill="yes") for belief in (ill, once, twice)]
figure, (panel,) = panels(height=2.2)
panel.bar_label(panel.barh(["before a test", "one positive test", "two"], chances), fmt="{:.0%}", padding=4)
panel.set(xlabel="probability of being ill", xlim=(0, 1))
panel.invert_yaxis()
figure.savefig("01_rules.png", dpi=90)
