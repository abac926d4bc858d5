from .entry import compare_evidence as compare_evidence
from .entry import infer as infer
from .posteriors.base import Posterior as Posterior
from .posteriors.conjugate import ConjugatePosterior as ConjugatePosterior
from .posteriors.draws import Draws as Draws
from .posteriors.general import GeneralPosterior as GeneralPosterior
