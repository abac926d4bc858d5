"""The parts of an observer. `Observer` documents them, and adds what users call."""

from dataclasses import dataclass

from priorly.cohorts.responses import ResponseModel, Softmax, UnitSquareSigmoid
from priorly.errors import InputError
from priorly.sequential.model import SequenceModel


@dataclass(frozen=True, eq=False)
class ObserverParts:
    learner: SequenceModel
    response: ResponseModel | None = None
    bandit: bool | None = None
    input: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.learner, SequenceModel) or self.learner.observation_size != 1:
            raise InputError(f"learner is {self.learner!r}, but must be a model of one number per trial")
        if not isinstance(self.response, ResponseModel | None):
            raise InputError(
                f"response is {self.response!r}, but must be a response model, such as Softmax()"
            )

    @property
    def response_model(self) -> ResponseModel:
        return self.response or (Softmax() if self.bandit else UnitSquareSigmoid())

    @property
    def column_names(self) -> list[str]:
        """The further columns that it reads."""
        return [*self.response_model.column_names, *filter(None, [self.input])]
