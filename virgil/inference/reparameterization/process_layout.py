"""The layout of a posterior's Gaussian processes in its unconstrained coordinates.

The results describe Julia's reparameterisations as dicts of scalars and arrays. Checkpoints store
them, so each key is listed in `storage.schema.PROCESS_DESCRIPTION`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from virgil import core
from virgil.fields import MultipoleField
from virgil.likelihood.posterior import Posterior
from virgil.models.azimuthal import Harmonics
from virgil.models.multipole import MultipoleDisk
from virgil.models.profiles import RadialGP
from virgil.models.radial import RadialProcess
from virgil.parameters.node import Node

type Description = dict[str, Any]

SCALE_NAMES = ("sigma", "ell", "ell_theta")
DEFAULT_JITTER = 1e-6
"""The jitter of a `MultipoleKernel` or a `MultipoleField`, which have no such field."""
FIXED_SCALE = np.array([1.0, -1, -1])


def get_first_coordinates(posterior: Posterior) -> np.ndarray:
    """The index of each parameter's first unconstrained coordinate."""
    widths = 1 + posterior.has_prior("angle")
    return np.cumsum(widths) - widths


def describe_processes(posterior: Posterior) -> list[Description]:
    """The tilts, curves, rotations and softmaxes of `posterior`.

    A softmax maps the values g of some curves to the fractions of a component's flux, as
    softmax(`logits` g + `offsets`). Its `flux` locates that flux, and `spectrum` has the indices of
    the parameters of the component's spectrum. `fit_coordinates` completes it and the curves.
    """
    descriptions: list[Description] = []
    tilted_coordinates: set[int] = set()
    for variable in posterior.variables:
        data_set, path = variable.targets[0]
        node_path, _, name = path.rpartition(".")
        if name not in ("z", "latent") or not node_path or variable.per_set or variable.is_noise:
            continue
        layout = _Layout(posterior, data_set)
        process, latents = (
            layout.get_node(node_path),
            get_first_coordinates(posterior)[variable.indices],
        )
        if latents.shape != np.shape(posterior.scenes[data_set].get(path)):
            continue
        geometry_path = layout.find_geometry(node_path)
        if isinstance(process, RadialProcess):
            descriptions += layout.describe_radial_process(node_path, latents, geometry_path)
        elif isinstance(process, Harmonics):
            descriptions += layout.describe_kernel(node_path, latents, geometry_path)
        elif isinstance(process, MultipoleField):
            descriptions += layout.describe_field(node_path, latents, geometry_path)
        for tilt in layout.describe_tilt(geometry_path):
            if tilted_coordinates.isdisjoint(coordinates := {tilt["inc"], tilt["pa"]}):
                descriptions.append(tilt)
                tilted_coordinates |= coordinates
    return descriptions


def select_kinds(descriptions: list[Description], *kinds: str) -> list[Description]:
    """The `descriptions` whose kind is one of `kinds`."""
    return [description for description in descriptions if description["kind"] in kinds]


def has_free_scale(curve: Description) -> bool:
    """Whether any scale of `curve` is a free parameter."""
    return any(curve[name][2] >= 0 for name in SCALE_NAMES)


@dataclass(frozen=True)
class _Layout:
    """Looks up the nodes and the free parameters of one data set's scene, by path."""

    posterior: Posterior
    data_set: int

    def get_node(self, path: str) -> Any:
        scene = self.posterior.scenes[self.data_set]
        return scene.get(path) if path else scene

    def locate_scalar(self, node_path: str | None, name: str) -> np.ndarray:
        """The field's value, parameter index and coordinate index; the indices are -1 if fixed."""
        if node_path is None:
            return FIXED_SCALE
        path, value = f"{node_path}.{name}".lstrip("."), self.get_node(node_path).fields()[name]
        for variable in self.posterior.variables:
            if (self.data_set, path) in variable.targets:
                index = int(variable.get_indices(self.data_set))
                return np.array([value, index, get_first_coordinates(self.posterior)[index]], float)
        return np.array([value, -1, -1], float)

    def find_geometry(self, path: str) -> str | None:
        """The path of the node whose `inc` and `pa` orient the process at `path`."""
        node = self.get_node(path)
        if isinstance(node, MultipoleField) and node.geometry_from is not None:
            return ".".join([*path.split(".")[:-2], node.geometry_from])
        if isinstance(node, MultipoleField | MultipoleDisk):
            return path
        return self.find_geometry(path.rpartition(".")[0]) if path else None

    def describe_tilt(self, geometry_path: str | None) -> Iterator[Description]:
        """A Cartesian tilt vector, if the priors allow a face-on disc and every position angle."""
        inc, pa = self.locate_scalar(geometry_path, "inc"), self.locate_scalar(geometry_path, "pa")
        if min(inc[1], pa[1]) < 0:
            return
        prior = core.split_prior_table(self.posterior.prior_table[int(inc[1])])
        # These powers make the prior's density finite at the origin.
        power = {"isotropic": 1.0, "uniform": 2.0}.get(core.PRIOR_KINDS[int(prior.kind)])
        is_periodic = self.posterior.has_prior("angle")[int(pa[1])]
        if power and prior.low == 0 and prior.high <= 90 and is_periodic:
            yield {"kind": "tilt", "inc": int(inc[2]), "pa": int(pa[2]), "power": power}

    def describe_radial_process(
        self, path: str, latents: np.ndarray, geometry_path: str | None
    ) -> Iterator[Description]:
        process = self.get_node(path)
        fields, nodes = process.fields(), process.nodes()
        curve = {
            "kind": "curve",
            "latents": latents,
            "nodes": nodes,
            "sigma": self.locate_scalar(path, "sigma"),
            "ell": self.locate_scalar(path, "ell"),
            "nu": fields["nu"],
            "jitter": fields["jitter"],
            "ell_theta": FIXED_SCALE,
            "radius": 1.0,
            "nu_theta": fields["nu"],
            "order": 0,
            "reference_orders": np.array([0]),
        }
        yield curve
        if isinstance(process, RadialGP):
            areas = np.polynomial.legendre.leggauss(nodes.size)[1] * nodes
            yield self._describe_softmax([curve], np.eye(nodes.size), areas, geometry_path)

    def describe_kernel(
        self, path: str, latents: np.ndarray, geometry_path: str | None
    ) -> Iterator[Description]:
        harmonics, kernel_path = self.get_node(path), f"{path}.prior"
        kernel = harmonics.prior
        columns = latents.transpose(1, 0, 2).reshape(-1, kernel.n)
        common_fields = {
            "kind": "curve",
            "nodes": kernel.nodes(),
            "sigma": self.locate_scalar(kernel_path, "sigma"),
            "ell": self.locate_scalar(kernel_path, "ell_r"),
            "nu": kernel.nu_r,
            "jitter": DEFAULT_JITTER,
            "ell_theta": self.locate_scalar(kernel_path, "ell_theta"),
            "radius": float(kernel.r_ref or kernel.nodes().mean()),
            "nu_theta": kernel.nu_theta,
            "reference_orders": np.array([1]),
        }
        for index, column in enumerate(columns):
            yield common_fields | {"latents": column, "order": index // 2 + 1}
        # The positive form's re + i im goes as c - i s.
        sign = -1.0 if harmonics.form == "linear" else 1.0
        yield self._describe_rotation(
            columns, np.eye(len(columns)), harmonics.degree, sign, geometry_path
        )

    def describe_field(
        self, path: str, latents: np.ndarray, geometry_path: str | None
    ) -> Iterator[Description]:
        field, (radius_count, azimuth_count) = self.get_node(path), latents.shape
        basis, orders = _build_fourier_basis(azimuth_count)
        common_fields: Description = {
            "kind": "curve",
            "nodes": np.linspace(field.r_min_mas, field.r_max_mas, radius_count),
            "sigma": self.locate_scalar(path, "sigma"),
            "ell": self.locate_scalar(path, "length_r"),
            "nu": field.nu,
            "jitter": DEFAULT_JITTER,
            "ell_theta": self.locate_scalar(path, "length_theta"),
            "radius": 1.0,
            "nu_theta": float(field.nu_theta or field.nu),
            "reference_orders": orders,
        }
        curves = [
            common_fields | {"latents": column.copy(), "order": int(order)}
            for column, order in zip(latents.T, orders, strict=True)
        ]
        yield from curves
        center_taper = (
            np.tanh(np.arange(radius_count)) if field.r_min_mas == 0 else np.ones(radius_count)
        )
        logits = np.kron(basis, np.eye(radius_count)) * (center_taper ** orders[:, None]).ravel()
        areas = np.tile(np.maximum(common_fields["nodes"], field.spacing / 8), azimuth_count)
        yield self._describe_softmax(curves, logits, areas, path.rpartition(".")[0])
        yield self._describe_rotation(
            latents.T, basis, (azimuth_count - 1) // 2, -1.0, geometry_path
        )

    def _describe_rotation(
        self,
        columns: np.ndarray,
        basis: np.ndarray,
        pair_count: int,
        sign: float,
        geometry_path: str | None,
    ) -> Description:
        return {
            "kind": "rotation",
            "latents": columns.ravel(),
            "basis": basis,
            "pair_count": pair_count,
            "sign": sign,
            "pa": self.locate_scalar(geometry_path, "pa"),
        }

    def _describe_softmax(
        self,
        curves: list[Description],
        logits: np.ndarray,
        areas: np.ndarray,
        component: str | None,
    ) -> Description:
        flux, spectrum = FIXED_SCALE, []
        if component is not None:
            flux_path = f"{component}.flux".lstrip(".")
            if not isinstance(value := self.get_node(flux_path), Node):
                flux = self.locate_scalar(component, "flux")
            elif "ratio" in value.fields():
                flux = self.locate_scalar(flux_path, "ratio")
            spectrum = [
                int(index)
                for variable in self.posterior.variables
                if any(f"{path}.".startswith(f"{flux_path}.") for _, path in variable.targets)
                for index in np.ravel(variable.get_indices(self.data_set))
            ]
        softmax = {"kind": "softmax", "curves": curves, "logits": logits, "offsets": np.log(areas)}
        return softmax | {"flux": flux, "spectrum": spectrum}


def _build_fourier_basis(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal columns cos θ, sin θ, cos 2θ, … and then the constant, with the order of each."""
    index = np.arange(count)
    orders = np.where(index < count - 1, index // 2 + 1, 0)
    angles = np.outer(2 * np.pi * index / count, orders)
    basis = np.where((index % 2 == 1) & (orders > 0), np.sin(angles), np.cos(angles))
    return basis / np.linalg.norm(basis, axis=0), orders
