"""What all fitted models have in common: one immutable state, from which every fitted attribute is read."""

from collections.abc import Collection
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn import exceptions, get_config
from sklearn.base import BaseEstimator

from oddsmith._base.display import html_of
from oddsmith._base.errors import OddsmithError
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.frames import Frame
from oddsmith._data.schema import Schema
from oddsmith._models.assignment import with_family_options
from oddsmith._models.cells import name_large_values
from oddsmith._models.classification.examples import Examples
from oddsmith._models.datasets import weighted_rows
from oddsmith._models.sharing import make_shareable, snapshot
from oddsmith._parts.base import Parts, Whole


class HasSchema(Protocol):
    @property
    def schema(self) -> Schema: ...


StateT = TypeVar("StateT")
TableStateT = TypeVar("TableStateT", bound=HasSchema)


class NotFittedError(OddsmithError, exceptions.NotFittedError):
    """The model was used before `fit`."""


class Estimator(BaseEstimator, Generic[StateT]):
    """A fit or an update replaces `_state` in one assignment, so a failure leaves the model as it was."""

    _state_type: ClassVar[type]
    _state: StateT

    def __init_subclass__(cls, **options: Any) -> None:
        # A user's own methods may set attributes, which a snapshot would lose.
        if cls.__module__.startswith("oddsmith."):
            make_shareable(cls)
        super().__init_subclass__(**options)

    def set_params(self, **params: Any) -> Self:
        """Set parameters as scikit-learn does. A key such as `families__alpha` sets an option of a family."""
        return super().set_params(**with_family_options(self.get_params(deep=False), params))

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    @property
    def _fitted(self) -> StateT:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self._state

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """Notebooks get a summary of a fitted model, and scikit-learn's diagram of any other."""
        is_wanted = self.__sklearn_is_fitted__() and get_config()["display"] == "diagram"
        html = html_of(snapshot(self)) if is_wanted else None
        return super()._repr_mimebundle_(**options) if html is None else {"text/plain": repr(self), "text/html": html}

    def _repr_html_inner(self) -> str:
        """What scikit-learn hands out as `_repr_html_`."""
        return self._repr_mimebundle_()["text/html"]


class TableEstimator(Estimator[TableStateT]):
    """A model of rows with a fixed set of columns."""

    def __init_subclass__(cls, **options: Any) -> None:
        name_large_values(cls)
        super().__init_subclass__(**options)

    def _frames(self, X: Any) -> Parts[Frame]:
        """Return the cells of whatever the model takes as `X`."""
        return Whole(X.frame) if isinstance(X, Examples) else weighted_rows(X).parts.map(lambda rows: rows.frame)

    @property
    def _schema(self) -> Schema:
        return self._fitted.schema

    @property
    def n_features_in_(self) -> int:
        """How many columns the training data had."""
        return len(self._schema.names)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The column names, if the training data had any."""
        if not self._schema.named:
            raise AttributeError("the training data had no column names")
        return np.array(self._schema.names, dtype=object)

    @property
    def kinds_(self) -> dict[str, str]:
        """How each column is read: "number", "category", "flag", "date", "text", or "id" for one left out."""
        return {name: kind.value for name, kind in zip(self._schema.names, self._schema.kinds, strict=True)}

    def _left_out(self, constant: Collection[int]) -> dict[str, str]:
        """Return `left_out_`, given the positions of the columns that never varied."""
        return {
            name: "id" if kind is Kind.ID else "constant"
            for j, (name, kind) in enumerate(zip(self._schema.names, self._schema.kinds, strict=True))
            if kind is Kind.ID or j in constant
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags
