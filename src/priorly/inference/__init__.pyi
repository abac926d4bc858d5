from .draws import Draws as Draws
from .entry import compare_evidence as compare_evidence
from .entry import infer as infer
from .exact import ConjugatePosterior as ConjugatePosterior
from .general import GeneralPosterior as GeneralPosterior
from .posterior import Posterior as Posterior
