"""The immutable tree of an expression, which NumPy's operators and ufuncs build."""

import keyword
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from virgil.errors import VirgilError
from virgil.units import convert_units, convert_wavelengths, has_units

from ..paths import Branch, walk_tree

MAX_DEPTH, MAX_SIZE = 128, 100_000

UNARY_FUNCTIONS = """negative absolute sqrt exp log log10 sin cos tan arcsin arccos arctan sinh cosh
    tanh deg2rad rad2deg""".split()
BINARY_FUNCTIONS = "add subtract multiply divide power minimum maximum hypot arctan2".split()
UFUNC_ALIASES = {
    "fabs": "absolute",
    "float_power": "power",
    "radians": "deg2rad",
    "degrees": "rad2deg",
}
COMPARISONS = {"greater": ">", "greater_equal": ">=", "less": "<", "less_equal": "<="}
VARIABLE_NAMES = ("WAVELENGTH", "MJD", "RADIUS")
CALLABLE_ADVICE = (
    "Python code cannot run inside a fit. Write the formula as an expression of virgil.Parameter, "
    "WAVELENGTH, MJD or RADIUS, or define a shape in Julia with virgil.julia_shape"
)


def _define_operator(name: str, is_reflected: bool = False) -> Callable[[Any, Any], Any]:
    def apply_operator(self: Expression, other: Any) -> Any:
        return apply_function(name, *((other, self) if is_reflected else (self, other)))

    return apply_operator


class Expression:
    """A formula that can replace any number of a model or a spectrum.

    Build one from `Parameter`, `Reference`, `WAVELENGTH`, `MJD` and `RADIUS`, with the operators
    ``+ - * / **`` and NumPy's `sqrt`, `exp`, `log`, `log10`, `abs`, `minimum`, `maximum`, `hypot`,
    `interp`, `deg2rad`, `rad2deg`, its trigonometric functions and their inverses, `sinh`, `cosh`
    and `tanh`. Numbers are in the units of the field that holds the expression. An expression can
    nest 128 operations, and hold 100,000.

    Parameters
    ----------
    operation : str
        The name of the outermost operation.
    arguments : tuple, default ()
        Its operands.

    Examples
    --------
    >>> size = vg.Parameter("sigma0", 1.5) * (vg.WAVELENGTH / 2e-6) ** 0.5
    >>> print(size)
    sigma0 * (WAVELENGTH / 2e-06) ** 0.5
    >>> float(size.evaluate(wavel=8e-6))
    3.0
    """

    __slots__ = ("_depth", "_hash", "_key", "_parameters", "_size", "_variables")

    def __init__(self, operation: str, arguments: tuple[Any, ...] = ()) -> None:
        operands = [x for x in arguments if isinstance(x, Expression)]
        for part in (x for x in arguments if isinstance(x, Branch)):
            operands += [x for _, x in walk_tree(part) if isinstance(x, Expression)]
        self._depth: int = 1 + max((x._depth for x in operands), default=0)
        self._size: int = 1 + sum(x._size for x in operands)
        if self._depth > MAX_DEPTH or self._size > MAX_SIZE:
            raise VirgilError(
                f"an expression can nest {MAX_DEPTH} operations and hold {MAX_SIZE}, "
                f"got {self._depth} and {self._size}"
            )
        own_variable = "WAVELENGTH" if operation == "spectrum" else operation
        own_variables = frozenset([own_variable]).intersection(VARIABLE_NAMES)
        self._variables: frozenset[str] = own_variables.union(*(x._variables for x in operands))
        self._parameters: dict[str, Parameter] = collect_parameters(operands)
        comparable = ((x.shape, x.tobytes()) if isinstance(x, np.ndarray) else x for x in arguments)
        self._key = (operation, tuple(comparable)), arguments
        self._hash = hash(self._key[0])

    @property
    def operation(self) -> str:
        """The name of the outermost operation."""
        return self._key[0][0]

    @property
    def arguments(self) -> tuple[Any, ...]:
        """The operands of the outermost operation."""
        return self._key[1]

    @property
    def variables(self) -> frozenset[str]:
        """Which of "WAVELENGTH", "MJD" and "RADIUS" occur, other than through a `Reference`."""
        return self._variables

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the value. A `Reference` counts as a scalar, since its scene is unknown."""
        name, arguments = self.operation, self.arguments
        if name in ("parameter", "interp"):
            return np.shape(arguments[name == "parameter"])
        shapes = [x.shape for x in arguments if isinstance(x, Expression | np.ndarray)]
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            raise VirgilError(f"the shapes in {self} do not match: {shapes}") from None
        return (len(arguments), *shape) if name == "array" else shape[name == "index" :]

    @property
    def size(self) -> int:
        """The number of elements of the value."""
        return math.prod(self.shape)

    def evaluate(
        self,
        scene: Any = None,
        *,
        wavel: ArrayLike | None = None,
        mjd: ArrayLike | None = None,
        radius: ArrayLike | None = None,
    ) -> np.ndarray:
        """Compute the value of the expression.

        Parameters
        ----------
        scene : Component, optional
            The root of every `Reference`. Its named parameters replace those of the expression, so
            that the model of a fit gives the fitted curve.
        wavel, mjd, radius : array_like, optional
            The values of `WAVELENGTH` (m), `MJD` and `RADIUS` (mas).

        Returns
        -------
        numpy.ndarray
            The broadcast shape of the arguments, followed by that of an array-valued expression.

        Raises
        ------
        VirgilError
            If a variable that the expression needs is not given, or a path does not exist.
        """
        from .expansion import evaluate_expression

        values = (
            convert_wavelengths(wavel),
            convert_units(mjd, "MJD", "mjd"),
            convert_units(radius, "mas", "radius"),
        )
        return evaluate_expression(self, scene, dict(zip(VARIABLE_NAMES, values, strict=True)))

    __add__, __radd__ = _define_operator("add"), _define_operator("add", True)
    __sub__, __rsub__ = _define_operator("subtract"), _define_operator("subtract", True)
    __mul__, __rmul__ = _define_operator("multiply"), _define_operator("multiply", True)
    __truediv__, __rtruediv__ = _define_operator("divide"), _define_operator("divide", True)
    __pow__, __rpow__ = _define_operator("power"), _define_operator("power", True)
    __lt__, __le__ = _define_operator("less"), _define_operator("less_equal")
    __gt__, __ge__ = _define_operator("greater"), _define_operator("greater_equal")

    def __neg__(self) -> Expression:
        return apply_function("negative", self)

    def __pos__(self) -> Expression:
        return self

    def __abs__(self) -> Expression:
        return apply_function("absolute", self)

    def __getitem__(self, index: int) -> Expression:
        if not isinstance(index, int | np.integer):
            raise VirgilError(f"the index of {self} must be an integer, got {index!r}")
        return Expression("index", (self, int(index)))

    def __iter__(self) -> Iterator[Expression]:
        if not self.shape:
            raise TypeError(f"{self} has no known length; index it instead")
        return (self[k] for k in range(self.shape[0]))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        if options:
            raise VirgilError(f"np.{name} of an expression takes no option, got {min(options)}")
        return apply_function(name, *inputs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        if function is np.interp:
            return build_interpolation(*args, **kwargs)
        if function in (np.shape, np.ndim, np.size):
            return function(np.broadcast_to(0, self.shape))
        raise _build_function_error(function.__name__)

    def __float__(self) -> NoReturn:
        raise TypeError(
            f"{self} is an expression, not a number: use NumPy's functions on it, or its evaluate()"
        )

    def __bool__(self) -> NoReturn:
        raise TypeError(f"the expression {self} has no truth value")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self._key[0] == other._key[0]

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return build_expression, (self.operation, self.arguments)

    def __str__(self) -> str:
        from .text import format_expression

        return format_expression(self, is_python=False)

    def __repr__(self) -> str:
        from .text import format_expression

        return format_expression(self, is_python=True)


class Parameter(Expression):
    """A named parameter, for use in expressions. Its name is a path, in priors and in results.

    Parameters of one name are one parameter, and must have one value.

    Parameters
    ----------
    name : str
        A Python identifier. It hides a field of the same name at the root of the scene.
    value : float or array_like
        The value, at which it is fixed unless it has a prior. It may be a vector.
    unit : str, optional
        The unit to report, such as "mas". By default, that of a field that the parameter fills.

    Raises
    ------
    VirgilError
        If `name` is not an identifier, or `value` is not a finite number or vector.

    Examples
    --------
    >>> separation = vg.Parameter("separation", 29.0, "mas")
    >>> scene = vg.PointSource(0.01, dra=0.6 * separation, ddec=0.8 * separation)
    >>> scene.set("separation", 10.0).get("separation")
    10.0
    """

    __slots__ = ()

    def __init__(self, name: str, value: ArrayLike, unit: str = "") -> None:
        is_identifier = isinstance(name, str) and name.isidentifier()
        if not is_identifier or keyword.iskeyword(name) or name in VARIABLE_NAMES:
            raise VirgilError(
                f"Parameter.name must be an identifier other than {', '.join(VARIABLE_NAMES)}, "
                f"got {name!r}"
            )
        if not isinstance(unit, str):
            raise VirgilError(f"the unit of Parameter {name!r} must be a string, got {unit!r}")
        label = f"the value of Parameter {name!r}"
        if has_units(value) and not unit:
            raise VirgilError(f'{label} is a Quantity, so it needs a unit, as in unit="mas"')
        number = to_operand(convert_units(value, unit, label), label)
        if isinstance(number, Expression) or np.ndim(number) > 1 or not np.size(number):
            raise VirgilError(f"{label} must be a number or a vector of numbers, got {value!r}")
        super().__init__("parameter", (name, number, unit))
        self._parameters = {name: self}

    @property
    def name(self) -> str:
        """The name, which is the parameter's path."""
        return self.arguments[0]

    @property
    def value(self) -> Any:
        """The value: a float or a read-only array."""
        return self.arguments[1]

    @property
    def unit(self) -> str:
        """The unit that was declared, or an empty string."""
        return self.arguments[2]


class Reference(Expression):
    """The value at a path from the root of the scene, for use in expressions.

    Parameters
    ----------
    path : str
        The path of a number, an array, a spectrum or another expression, such as "rim.flux". In a
        `Measurement`, a `Constraint` or `derived`, it can also be a built-in derived quantity.

    Examples
    --------
    >>> scene = vg.System(a=vg.PointSource(1 - vg.Reference("b.flux")), b=vg.PointSource(0.25))
    >>> float(scene.a.flux.evaluate(scene))
    0.75
    """

    __slots__ = ()

    def __init__(self, path: str) -> None:
        if not (isinstance(path, str) and path):
            raise VirgilError(f'Reference.path must be a path such as "rim.flux", got {path!r}')
        super().__init__("reference", (path,))

    @property
    def path(self) -> str:
        """The path from the root of the scene."""
        return self.arguments[0]


@dataclass(frozen=True)
class Inequality:
    """A comparison of expressions, for `Constraint`."""

    left: Any
    comparison: str
    right: Any

    def get_margin(self) -> Expression:
        """The expression that is negative where the inequality is violated."""
        return self.left - self.right if ">" in self.comparison else self.right - self.left

    def __str__(self) -> str:
        return f"{self.left} {self.comparison} {self.right}"

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"{self} has no truth value. Pass each comparison to its own Constraint, and use "
            "np.minimum and np.maximum instead of min, max and if"
        )


def build_expression(operation: str, arguments: Iterable[Any]) -> Expression:
    """The inverse of `Expression.operation` and `Expression.arguments`."""
    if operation in ("parameter", "reference"):
        return (Parameter if operation == "parameter" else Reference)(*arguments)
    return Expression(operation, tuple(arguments))


def collect_parameters(expressions: Iterable[Expression]) -> dict[str, Parameter]:
    """The named parameters of `expressions`, in order. Those of one name must be equal."""
    parameters: dict[str, Parameter] = {}
    for expression in expressions:
        for name, parameter in expression._parameters.items():
            if parameters.setdefault(name, parameter) != parameter:
                raise VirgilError(
                    f"Parameters of one name must be equal, got {parameters[name]!r} and "
                    f"{parameter!r}"
                )
    return parameters


def substitute_parameters(value: Any, replacements: Mapping[str, Any]) -> Any:
    """`value`, with each named parameter of `replacements` replaced by its entry."""
    if not isinstance(value, Expression) or replacements.keys().isdisjoint(value._parameters):
        return value
    if isinstance(value, Parameter):
        return replacements[value.name]
    arguments = (substitute_parameters(x, replacements) for x in value.arguments)
    return Expression(value.operation, tuple(arguments))


def rename_references(value: Any, rename: Callable[[str], str]) -> Any:
    """`value`, with `rename(path)` as the path of each `Reference` in it."""
    if isinstance(value, Reference):
        return Reference(rename(value.path))
    if not isinstance(value, Expression):
        return value
    return build_expression(
        value.operation, (rename_references(x, rename) for x in value.arguments)
    )


def contains_expression(value: Any) -> bool:
    """Whether `value` is an expression, or a list, tuple or object array that has one."""
    if isinstance(value, np.ndarray):
        return value.dtype == object and any(map(contains_expression, value.flat))
    if isinstance(value, list | tuple):
        return any(type(x) is not float and contains_expression(x) for x in value)
    return isinstance(value, Expression)


def to_operand(value: Any, label: str = "an operand of an expression") -> Any:
    """Convert `value` to an expression, a finite float or a read-only array of them."""
    if isinstance(value, Expression):
        return value
    if contains_expression(value):
        return Expression("array", tuple(to_operand(item, label) for item in value))
    if has_units(value):
        raise VirgilError(f"{label} must be a plain number in virgil's units, got {value!r}")
    try:
        array = np.asarray(value).astype(float, casting="same_kind")
    except TypeError, ValueError:
        hint = ". Use Reference(path) for a spectrum" if isinstance(value, Branch) else ""
        raise VirgilError(f"{label} must be a real number or array, got {value!r}{hint}") from None
    if not np.isfinite(array).all():
        raise VirgilError(f"{label} must be finite, got {value!r}")
    array.flags.writeable = False
    return array if array.ndim else float(array)


def apply_function(name: str, *arguments: Any) -> Any:
    """The expression, or the `Inequality`, that applies NumPy's function `name` to `arguments`."""
    name, operands = UFUNC_ALIASES.get(name, name), tuple(map(to_operand, arguments))
    if name in COMPARISONS:
        return Inequality(operands[0], COMPARISONS[name], operands[1])
    if name in ("square", "positive"):
        return operands[0] ** 2 if name == "square" else operands[0]
    if name not in (*UNARY_FUNCTIONS, *BINARY_FUNCTIONS, "planck"):
        raise _build_function_error(name)
    return Expression(name, operands)


def build_interpolation(x: Any, xp: Any, fp: Any, *others: Any, **options: Any) -> Expression:
    """The expression for `np.interp(x, xp, fp)`."""
    if others or options:
        raise VirgilError("np.interp of an expression takes only x, xp and fp")
    x, xp, fp = map(to_operand, (x, xp, fp))
    if not isinstance(xp, Expression) and (np.ndim(xp) != 1 or np.any(np.diff(xp) <= 0)):
        raise VirgilError(f"the nodes xp of np.interp must be strictly increasing, got {xp!r}")
    return Expression("interp", (x, xp, fp))


def _build_function_error(name: str) -> VirgilError:
    names = ", ".join(sorted([*UNARY_FUNCTIONS, *BINARY_FUNCTIONS, "interp"]))
    return VirgilError(f"an expression cannot use np.{name}; the functions are {names}")


def compute_planck(wavel: Any, temperature: Any) -> np.ndarray | Expression:
    """Compute the Planck function B_λ, in W m⁻² µm⁻¹ sr⁻¹.

    Parameters
    ----------
    wavel : array_like or Expression
        Wavelengths (m).
    temperature : array_like or Expression
        Temperatures (K).

    Returns
    -------
    numpy.ndarray or Expression
        An expression if either argument is one.

    Examples
    --------
    >>> print(f"{vg.compute_planck(2.2e-6, 1500.0):.4g}")
    2.992e+04
    """
    wavel, temperature = convert_wavelengths(wavel), convert_units(temperature, "K", "temperature")
    if contains_expression([wavel, temperature]):
        return apply_function("planck", wavel, temperature)
    from .expansion import evaluate_expression

    variables = {"WAVELENGTH": wavel, "RADIUS": temperature}  # any two variables broadcast
    return evaluate_expression(Expression("planck", (WAVELENGTH, RADIUS)), None, variables)


WAVELENGTH = Expression("WAVELENGTH")
"""The wavelength (m) of each sample."""
MJD = Expression("MJD")
"""The time (MJD) of each sample."""
RADIUS = Expression("RADIUS")
"""The radius (mas) in the plane of a disc, in a `RadialExpression` or a `LineDisk`'s `width`."""
