"""The base class of all models, transactional training, and the registry that `load` uses."""

import functools
import operator
from collections.abc import Callable
from typing import Any, ClassVar, Concatenate

from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from memistor._serialization import (
    CORRUPT_FILE_ERRORS,
    ModelSchema,
    format_v1,
    format_v2,
    read_model_file,
    write_model_file,
)
from memistor._state import MaybeAbsent, State
from memistor._training import get_training_lock
from memistor._typing import Array, PathLike
from memistor._validation.constraints import (
    COMMON_CONSTRAINTS,
    COMMON_STATE_CONSTRAINTS,
    ArrayOfShape,
    Constraint,
    validate_parameter,
)

MODEL_REGISTRY: dict[str, type[BaseModel]] = {}
"""The public model classes by name. `load` constructs no other class."""


class BaseModel(BaseEstimator):
    """Base class of all models.

    The class annotations declare the fitted state: public attributes, whose names end in an
    underscore, and private attributes whose type is a `State`. Reset, rollback, `save` and `load`
    all follow from these declarations.
    """

    n_features_in_: MaybeAbsent[int]
    """The number of features."""
    feature_names_in_: MaybeAbsent[Array]
    """The column names of a training data frame, of shape (n_features,)."""
    column_labels_: MaybeAbsent[Array]
    """The non-string column labels of a training data frame, of shape (n_features,)."""

    _param_constraints: ClassVar[dict[str, Constraint]] = {}
    """Constraints on the constructor parameters, in addition to `COMMON_CONSTRAINTS`."""
    _computed_properties: ClassVar[tuple[str, ...]] = ()
    """Properties that build a potentially large array on every access."""
    _loss_name: ClassVar[str] = "loss"
    """The quantity in `loss_curve_`, for axis labels."""

    def save(self, path: PathLike) -> None:
        """Write the model to a file that `memistor.load` reads.

        The write is atomic: if it fails, an existing file at `path` is unchanged. The `callback`
        parameter is not saved.

        Parameters
        ----------
        path : str or os.PathLike
            The destination, by convention with the suffix ".safetensors".

        Raises
        ------
        ValueError
            If a parameter or a fitted attribute is invalid, the model is an instance of a
            user-defined subclass, or `path` exists and is not a regular file.
        """
        class_name = type(self).__name__
        if MODEL_REGISTRY.get(class_name) is not type(self):
            raise ValueError(
                f"save supports only memistor's own classes; got the subclass {class_name}. "
                "For a subclass, use pickle."
            )
        with get_training_lock(self):
            self._validate_params()
            attributes = self._get_schema().validate_attributes(self._get_fitted_attributes())
            self._validate_state()
            params = self.get_params(deep=False)
            params.pop("callback", None)
            state = self._get_schema().to_sections(attributes)
            model_file = format_v2.encode_model(class_name, params, state)
        write_model_file(path, model_file)

    def _get_state_constraints(self) -> dict[str, Constraint]:
        """Return constraints on the fitted state, keyed by dotted attribute path."""
        return {}

    @staticmethod
    def _migrate_format_v1(params: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
        """Convert the non-empty `state` of a format-1 file to the current fitted attributes."""
        return state

    def _validate_params(self) -> None:
        # Prediction methods also validate parameters. Skip a parameter if its value is the same
        # immutable object that last passed validation.
        constraints, validated_values = self._get_constraints()
        for name, validated_value in validated_values.items():
            value = getattr(self, name)
            if value is not validated_value:
                validate_parameter(name, value, constraints[name])
                if _is_immutable(value):
                    validated_values[name] = value

    def _validate_state(self) -> None:
        """Check the shapes and ranges of the fitted state, if there is any."""
        attributes = self._get_fitted_attributes()
        if not attributes:
            return
        for name, constraint in COMMON_STATE_CONSTRAINTS.items():
            if name in attributes:
                validate_parameter(name, attributes[name], constraint)
        for name in ("feature_names_in_", "column_labels_"):
            if name in attributes:
                constraint = ArrayOfShape(self.n_features_in_, finite=False)
                validate_parameter(name, attributes[name], constraint)
        for path, constraint in self._get_state_constraints().items():
            validate_parameter(path, operator.attrgetter(path)(self), constraint)

    def _get_fitted_attributes(self) -> dict[str, Any]:
        private_names = self._get_schema().private_names
        return {
            name: value
            for name, value in vars(self).items()
            if name[-1] == "_" or name in private_names
        }

    def _reset_fitted_state(self) -> None:
        for name in self._get_fitted_attributes():
            del self.__dict__[name]

    def _clear_caches(self) -> None:
        for name in self._get_cache_names():
            self.__dict__.pop(name, None)

    @classmethod
    @functools.cache
    def _get_schema(cls) -> ModelSchema:
        return ModelSchema(cls)

    @classmethod
    @functools.cache
    def _get_cache_names(cls) -> frozenset[str]:
        """Return the names of the cached properties, which are never saved or pickled."""
        return frozenset(
            name
            for base in cls.__mro__
            for name, member in vars(base).items()
            if isinstance(member, functools.cached_property)
        )

    @classmethod
    @functools.cache
    def _get_constraints(cls) -> tuple[dict[str, Constraint], dict[str, object]]:
        """Return the parameter constraints, and each parameter's last valid immutable value."""
        constraints = COMMON_CONSTRAINTS | cls._param_constraints
        names = [name for name in cls._get_param_names() if name in constraints]
        return constraints, {name: object() for name in names}

    def __dir__(self) -> list[str]:
        # scikit-learn evaluates every listed attribute, in its own __dir__ and in the HTML repr.
        expensive_names = self._get_cache_names().union(self._computed_properties)
        names = object.__dir__(self)
        return [name for name in names if name not in expensive_names and hasattr(self, name)]

    def __getstate__(self) -> dict[str, Any]:
        cache_names = self._get_cache_names()
        attributes = super().__getstate__()
        return {name: value for name, value in attributes.items() if name not in cache_names}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _is_immutable(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_immutable, value))
    return value is None or type(value) in (bool, int, float, str)


def set_public_module[T: type](cls: T) -> T:
    """Set `cls.__module__` to "memistor", so that pickles do not depend on private modules."""
    cls.__module__ = "memistor"
    # Python removes this line number only from a class without a metaclass. It would make
    # `inspect.getsource` return lines of the wrong file.
    if "__firstlineno__" in vars(cls):
        delattr(cls, "__firstlineno__")
    return cls


def register_model[T: type[BaseModel]](cls: T) -> T:
    """Mark a model class as public, which enables `save` and `load` for it."""
    MODEL_REGISTRY[cls.__name__] = cls
    return set_public_module(cls)


def transactional_fit[M: BaseModel, **P](
    method: Callable[Concatenate[M, P], M],
) -> Callable[Concatenate[M, P], M]:
    """Validate the parameters, and roll the model back if `method` raises or is interrupted.

    Calls on one model run one at a time. The method works on a copy of each `State`. It may assign
    attributes and fields, and append to lists, but must not write into an existing array.
    """

    def wrapper(model: M, /, *args: P.args, **kwargs: P.kwargs) -> M:
        with get_training_lock(model):
            return run_transaction(model, *args, **kwargs)

    def run_transaction(model: M, /, *args: P.args, **kwargs: P.kwargs) -> M:
        model._validate_params()
        attributes = model.__dict__
        snapshot = attributes.copy()
        # Lists such as loss_curve_ are truncated on rollback, because copying them on every call
        # would make a sequence of partial_fit calls quadratic.
        list_lengths = [(value, len(value)) for value in snapshot.values() if type(value) is list]
        try:
            for name in model._get_schema().private_names:
                if isinstance(state := snapshot.get(name), State):
                    attributes[name] = state.copy()
            model._clear_caches()
            return method(model, *args, **kwargs)
        except BaseException:
            model.__dict__ = snapshot
            for values, length in list_lengths:
                del values[length:]
            raise

    return functools.update_wrapper(wrapper, method)


def load(path: PathLike) -> Any:
    """Read a model that `model.save` wrote, with this or any earlier release.

    Loading executes no code from the file.

    Parameters
    ----------
    path : str or os.PathLike
        The model file.

    Returns
    -------
    model : estimator
        An instance of the saved class, with `callback=None`.

    Raises
    ------
    ValueError
        If the file is corrupt, has an unknown class or a newer format, or holds invalid state.
    """
    try:
        return _deserialize_model(path)
    except KeyError as error:
        raise ValueError(f"Cannot load {path} as a memistor model: missing key {error}") from None
    except CORRUPT_FILE_ERRORS as error:
        raise ValueError(f"Cannot load {path} as a memistor model: {error}") from None


def _deserialize_model(path: PathLike) -> BaseModel:
    model_file = read_model_file(path)
    version = model_file.get_format_version()
    class_name = model_file.metadata["class"]
    if class_name not in MODEL_REGISTRY:
        raise ValueError(f"the class {class_name!r} is unknown")
    model_class = MODEL_REGISTRY[class_name]
    schema = model_class._get_schema()
    user_attributes = {}
    if version == 1:
        params, state = format_v1.decode_model(model_file)
        attributes = model_class._migrate_format_v1(params, state) if state else {}
        # Format 1 also stored any attribute with a trailing underscore that the user had added.
        for name in attributes.keys() - schema.annotations.keys():
            if name.endswith("_") and not name.startswith("_"):
                user_attributes[name] = attributes.pop(name)
    else:
        params, state = format_v2.decode_model(model_file)
        attributes = schema.from_sections(state)
    model = model_class(**params)
    model.__dict__.update(schema.validate_attributes(attributes))
    model._validate_params()
    model._validate_state()
    model.__dict__.update(user_attributes)
    return model
