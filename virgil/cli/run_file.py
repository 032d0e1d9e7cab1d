"""Read a run's TOML file as the arguments of `fit` and `sample`."""

import glob
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import virgil
from virgil import (
    Component,
    Constraint,
    KeplerOrbit,
    Measurement,
    Noise,
    OIData,
    Posterior,
    VirgilError,
)
from virgil.inference.fit import build_base_posterior
from virgil.inference.tasks import check_count
from virgil.likelihood.regularizers import Regularizer
from virgil.likelihood.scene_expression import is_path

from .orbit_terms import TERM_TYPES, read_orbit_term
from .photometry import read_photometry
from .toml_values import (
    KeyedError,
    NodeReader,
    build_parameter,
    build_prior,
    call_with_table,
    check_type,
    get_keyword_parameters,
    prefix_errors_with_key,
    validate_table,
)

FORMAT_VERSION = 1
PRIOR_FACTORIES = ("gp_priors", "image_priors", "multipole_field_priors")
SECTIONS = (
    "version",
    "data",
    "parameters",
    "scene",
    "priors",
    *PRIOR_FACTORIES,
    "ties",
    "noise",
    "photometry",
    "regularizers",
    "measurements",
    *TERM_TYPES,
    "constraints",
    "derived",
)
OPTION_TYPES: dict[str, dict[str, type]] = {
    "fit": dict.fromkeys(["starts", "seed", "max_iterations"], int),
    "sample": {
        **dict.fromkeys(["draws", "tune", "chains", "seed", "max_depth", "checkpoint_every"], int),
        "starts": int,
        "engine": str,
        "metric": str,
        "target_accept": float,
        "log_likelihood": bool,
        "checkpoint": bool,
    },
}
TYPE_DESCRIPTIONS: dict[type, str] = {
    int: "an integer",
    float: "a float",
    str: "a string",
    bool: "true or false",
}
DATA_STEPS = ("select", "telluric_template", "bin_channels", "errors")


class RunFile(NamedTuple):
    """The contents of a TOML file."""

    text: str
    problem: dict[str, Any]
    """The arguments that `fit` and `sample` share."""
    options: dict[str, dict[str, Any]]
    """The other arguments, by command name."""

    @property
    def uses_checkpoint(self) -> bool:
        return self.options["sample"].get("checkpoint", True)


def read_run_file(path: Path, allow_julia: bool = False) -> RunFile:
    """Read and validate a TOML file. Relative paths in it are resolved against its directory."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        document = validate_table(tomllib.loads(text), "", [*SECTIONS, *OPTION_TYPES])
        if (version := document.get("version", FORMAT_VERSION)) != FORMAT_VERSION:
            raise KeyedError(f"version: must be {FORMAT_VERSION}, got {version!r}")
        options = {name: _read_options(document.get(name, {}), name) for name in OPTION_TYPES}
        declarations = validate_table(document.get("parameters", {}), "parameters").items()
        parameters = {
            name: build_parameter(name, x, f"parameters.{name}") for name, x in declarations
        }
        reader = NodeReader(path.resolve().parent, allow_julia, parameters)
        return RunFile(text, _read_problem(document, reader), options)
    except OSError as error:
        raise VirgilError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise VirgilError(f"{path} must be encoded as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise VirgilError(f"{path} is not valid TOML: {error}") from None
    except KeyedError as error:
        raise VirgilError(f"{path}: {error}") from None


def _read_options(value: Any, key: str) -> dict[str, Any]:
    table = validate_table(value, key, OPTION_TYPES[key])
    for name, option in table.items():
        expected_type = OPTION_TYPES[key][name]
        if type(option) is not expected_type:
            raise KeyedError(
                f"{key}.{name}: must be {TYPE_DESCRIPTIONS[expected_type]}, got {option!r}"
            )
        if type(option) is int:
            with prefix_errors_with_key(f"{key}.{name}"):
                check_count(name, option, minimum=int(name != "seed"))
    return table


def _read_problem(document: dict[str, Any], reader: NodeReader) -> dict[str, Any]:
    has_other_data = any(map(document.get, ("photometry", *TERM_TYPES)))
    for name in ("scene",) if has_other_data else ("data", "scene"):
        if not document.get(name):
            raise KeyedError(f"{name}: missing; the file requires a [{name}] table")
    scene = _map_tables(document["scene"], "scene", partial(_read_scene, reader))
    priors: dict[str, Any] = {}
    for name in filter(document.__contains__, PRIOR_FACTORIES):
        for data_set_scene in _to_list(scene):
            priors |= call_with_table(getattr(virgil, name), document[name], name, data_set_scene)
    for path, value in _flatten_table(document.get("priors", {}), "priors").items():
        priors[path] = build_prior(value, f"priors.{path}")
    regularizers = _map_tables(document.get("regularizers", []), "regularizers", reader.build_node)
    problem = {
        "scene": scene,
        "priors": priors,
        "ties": _read_ties(document.get("ties", {})),
        "noise": _read_noise(document.get("noise", "auto")),
        "regularizers": _to_list(regularizers),
        "data": _map_tables(document.get("data", []), "data", partial(_read_data, reader)),
    }
    for name in filter(document.get, TERM_TYPES):
        terms = _map_tables(
            document[name], name, partial(read_orbit_term, TERM_TYPES[name], reader)
        )
        with prefix_errors_with_key(name):
            Posterior(_to_list(scene)[0], {}, terms)
        problem["data"] = _to_list(problem["data"]) + _to_list(terms)
    if tables := document.get("measurements"):
        measurements = _map_tables(tables, "measurements", partial(_read_measurement, reader))
        problem["data"] = _to_list(problem["data"]) + _to_list(measurements)
    if tables := document.get("photometry"):
        photometry = _map_tables(tables, "photometry", partial(read_photometry, reader))
        problem["data"] = _to_list(problem["data"]) + _to_list(photometry)
    if tables := document.get("constraints"):
        constraints = _map_tables(tables, "constraints", partial(_read_constraint, reader))
        problem["data"] = _to_list(problem["data"]) + _to_list(constraints)
    if table := _flatten_table(document.get("derived", {}), "derived"):
        problem["derived"] = reader.parse_expressions(table, "derived")
    _validate_problem(problem)
    return problem


def _validate_problem(problem: dict[str, Any]) -> None:
    """Add one section at a time, so that an error names the section that causes it."""
    data = _to_list(problem["data"])
    data_sets = [x for x in data if isinstance(x, OIData)]
    with prefix_errors_with_key("scene"):
        posterior = Posterior(problem["scene"], {}, data_sets)
        for scene in posterior.scenes:
            scene.spec()  # resolves the references
    terms = [x for x in data if not isinstance(x, Constraint)]
    with prefix_errors_with_key("measurements"):
        Posterior(problem["scene"], {}, terms, drop_duplicates=False)
    with prefix_errors_with_key("constraints"):
        Posterior(problem["scene"], {}, data, drop_duplicates=False)
    with prefix_errors_with_key("derived"):
        posterior.replace(derived=problem.get("derived"))
    with prefix_errors_with_key("noise"):
        posterior.replace(noise="quoted" if problem["noise"] == "auto" else problem["noise"])
    with prefix_errors_with_key("priors or ties" if problem["ties"] else "priors"):
        build_base_posterior(**problem)
    for index, node in enumerate(problem["regularizers"]):
        if not isinstance(node, Regularizer):
            raise KeyedError(
                f"regularizers[{index}].type: {type(node).__name__} is not a regulariser"
            )


def _read_measurement(reader: NodeReader, value: Any, key: str) -> Measurement:
    table = validate_table(value, key)
    if isinstance(text := table.get("expression"), str) and not is_path(text):
        table["expression"] = reader.parse_expressions(text, f"{key}.expression")
    elif isinstance(text, str):
        table["expression"] = reader.parameters.get(text, text)
    return call_with_table(Measurement, table, key)


def _read_constraint(reader: NodeReader, value: Any, key: str) -> Constraint:
    return call_with_table(
        Constraint, reader.parse_expressions(validate_table(value, key), key), key
    )


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _map_tables(value: Any, key: str, build: Callable[[Any, str], Any]) -> Any:
    """Apply `build` to a table, or to each item of an array of tables."""
    if isinstance(value, list):
        return [build(item, f"{key}[{index}]") for index, item in enumerate(value)]
    return build(value, key)


def _read_scene(reader: NodeReader, value: Any, key: str) -> Component | KeplerOrbit:
    table = validate_table(value, key)
    has_children = any(isinstance(item, dict) for item in table.values())
    scene = reader.build_node({"type": "System"} | table if has_children else table, key)
    if not isinstance(scene, Component | KeplerOrbit):
        raise KeyedError(f"{key}.type: {type(scene).__name__} is not a scene component")
    return scene


def _flatten_table(value: Any, key: str) -> dict[str, Any]:
    """Return a table's entries by dotted path. TOML parses an unquoted `star.diam` as nested."""
    entries: dict[str, Any] = {}
    for name, item in validate_table(value, key).items():
        is_nested = isinstance(item, dict) and item and "type" not in item
        if is_nested and (
            key.startswith(("ties", "derived"))
            or any(isinstance(child, dict) for child in item.values())
        ):
            children = _flatten_table(item, f"{key}.{name}")
            new_entries = {f"{name}.{path}": entry for path, entry in children.items()}
        else:
            new_entries = {name: item}
        if duplicates := new_entries.keys() & entries.keys():
            raise KeyedError(f"{key}.{min(duplicates)}: duplicate key")
        entries |= new_entries
    return entries


def _read_ties(value: Any) -> dict[str, Any]:
    ties = _flatten_table(value, "ties")
    for name, paths in ties.items():
        if not all(isinstance(path, str) for path in _to_list(paths)):
            raise KeyedError(f"ties.{name}: must be a path or a list of paths, got {paths!r}")
    return ties


def _read_noise(value: Any) -> Any:
    if value in ("auto", "quoted"):
        return value
    check_type(value, "noise", dict | list, '"auto", "quoted" or a table')

    def build_noise(table: Any, key: str) -> Noise:
        terms = validate_table(table, key, get_keyword_parameters(Noise))
        for name, term in terms.items():
            check_type(term, f"{key}.{name}", int | float | dict, "a number or a prior")
            if isinstance(term, dict):
                terms[name] = build_prior(term, f"{key}.{name}")
        return call_with_table(Noise, terms, key)

    return _map_tables(value, "noise", build_noise)


def _read_data(reader: NodeReader, value: Any, key: str) -> OIData:
    is_uv_table = "uv_table" in validate_table(value, key)
    source, read_function = ("uv_table", OIData.from_uv_table) if is_uv_table else ("files", OIData)
    table = validate_table(
        value, key, [source, *list(get_keyword_parameters(read_function))[1:], *DATA_STEPS]
    )
    steps = {name: table.pop(name) for name in DATA_STEPS if name in table}
    if source not in table:
        raise KeyedError(f"{key}.files: missing; specify files or uv_table")
    names, source_key = table.pop(source), f"{key}.{source}"
    if is_uv_table:
        paths: Any = reader.resolve_path(names, source_key)
    else:
        paths = [_resolve_pattern(name, source_key, reader) for name in _to_list(names)]
    data = call_with_table(read_function, table, key, paths)
    if "select" in steps:
        data = call_with_table(data.select, steps["select"], f"{key}.select")
    if "telluric_template" in steps:
        data = _read_telluric_template(
            data, steps["telluric_template"], f"{key}.telluric_template", reader
        )
    if "bin_channels" in steps:
        with prefix_errors_with_key(f"{key}.bin_channels"):
            data = data.bin_channels(steps["bin_channels"])
    if "errors" in steps:
        errors = validate_table(
            steps["errors"], f"{key}.errors", [*get_keyword_parameters(data.with_errors), *data]
        )
        data = call_with_table(data.with_errors, errors, f"{key}.errors")
    return data


def _read_telluric_template(data: OIData, value: Any, key: str, reader: NodeReader) -> OIData:
    from virgil.io.text_table import read_spectral_columns

    table = validate_table(value, key, ["file", "columns", "wavel_unit"])
    path = reader.resolve_path(table.get("file"), f"{key}.file")
    with prefix_errors_with_key(key):
        names, options = ("wavel", "transmission"), (table.get("columns"), table.get("wavel_unit"))
        return data.with_tellurics(*read_spectral_columns(path, names, *options))


def _resolve_pattern(name: Any, key: str, reader: NodeReader) -> Path:
    """Resolve a file, directory or glob. Glob characters in `reader.directory` are escaped."""
    path = reader.resolve_path(name, key)
    if path.exists():
        return path
    return Path(glob.escape(str(reader.directory))) / Path(name).expanduser()
