"""Attention as one primitive of JAX, whose `step` is the output, its tangent or a gradient.

    jvp(forward)       = forward, and tangent, which is linear in the operands `t_NAME`
    transpose(tangent) = the steps for the gradients

So reverse mode runs only kernels. Forward mode runs `tangent` itself, which has no kernel, and further derivatives are
those of `plain`.
"""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax._src import config, core, dispatch
from jax._src.interpreters import ad, batching, mlir
from jax._src.mesh import use_abstract_mesh
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec, auto_axes

from . import kernels, operands, plain
from .operands import Arrays

Function = Callable[[Arrays, float], list[Any]]


@dataclass(frozen=True)
class Step:
    like: tuple[str, ...]  # for each result, the operand whose stack it has
    kernel: Function | None
    plain: Function


def _gradient_step(kernel: Function, *names: str) -> Step:
    return Step(names, kernel, functools.partial(plain.gradients, names=names))


GRADIENTS = {
    "d_query": _gradient_step(kernels.query_gradient, "query"),
    "d_key_value": _gradient_step(kernels.key_and_value_gradients, "key", "value"),
    "d_bias": _gradient_step(kernels.bias_gradient, "bias"),
}
STEPS = {
    "forward": Step(("query",) * 3, kernels.forward, plain.forward),
    "tangent": Step(("query",), None, plain.tangent),
    **GRADIENTS,
}

attention_p = core.Primitive("rocshim_attention")
attention_p.multiple_results = True

# Under shard_map, makes all operands vary over the same axes of the mesh.
_vary_alike = getattr(core, "auto_insert_reshard", None) or core.standard_insert_pvary


def _run(step: str, arrays: Arrays, scale: float, is_shard: bool = False) -> list[Any]:
    """`is_shard` says that the partitioner has been, and the arrays are one device's."""
    values = _vary_alike(*arrays.values())
    return list(attention_p.bind(*values, step=step, names=tuple(arrays), scale=scale, is_shard=is_shard))


def _named(names: Sequence[str], values: Sequence[Any]) -> Arrays:
    return dict(zip(names, values, strict=True))


def _in_plain(*values: Any, step: str, names: Sequence[str], scale: float, **_: Any) -> list[Any]:
    """Where shardings are part of types, the results take those of the primitive, and the compiler picks the rest."""

    def run(*arrays: Any) -> list[Any]:
        return STEPS[step].plain(_named(names, arrays), scale)

    types = [jax.typeof(each) for each in values]
    mesh = next((each.sharding.mesh for each in types if each.sharding.mesh.explicit_axes), None)
    if mesh is None:
        return run(*values)
    specs = [each.sharding.spec for each in _results(*types, step=step, names=names)]
    with use_abstract_mesh(mesh):
        return list(auto_axes(run, axes=mesh.explicit_axes, out_sharding=specs)(*values))


def _results(*avals: Any, step: str, names: Sequence[str], **_: Any) -> list[Any]:
    results = [avals[names.index(name)].update(weak_type=False) for name in STEPS[step].like]
    if step == "forward":
        output = results[0]
        sharding = output.sharding.update(spec=PartitionSpec(*output.sharding.spec[:-1], None))
        results[1:] = [output.update(shape=(*output.shape[:-1], 1), dtype=jnp.dtype("float32"), sharding=sharding)] * 2
    return results


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], **parameters: Any) -> Any:
    if parameters["step"] != "forward":
        tangents = [ad.instantiate_zeros(each) for each in tangents]
        return jax.jvp(functools.partial(_in_plain, **parameters), tuple(primals), tuple(tangents))
    arrays, scale = _named(parameters["names"], primals), parameters["scale"]
    results = _run("forward", arrays, scale)
    varied = {f"t_{name}": each for name, each in _named(list(arrays), tangents).items() if type(each) is not ad.Zero}
    (tangent,) = _run("tangent", arrays | _named(("output", "peak", "total"), results) | varied, scale)
    return results, [tangent, *(ad.Zero(jax.typeof(each).to_tangent_aval()) for each in results[1:])]


def _transpose_in_plain(cotangents: Sequence[Any], given: Arrays, **parameters: Any) -> list[Any]:
    linear = {name: ad.zeros_like_aval(value.aval) for name, value in given.items() if ad.is_undefined_primal(value)}
    _, pull_back = jax.vjp(lambda some: _in_plain(*(given | some).values(), **parameters), linear)
    (by_name,) = pull_back([ad.instantiate_zeros(each) for each in cotangents])
    return [by_name.get(name) for name in given]


def _transpose(cotangents: Sequence[Any], *values: Any, **parameters: Any) -> list[Any]:
    names, scale = parameters["names"], parameters["scale"]
    given = _named(names, values)
    if parameters["step"] != "tangent":
        return _transpose_in_plain(cotangents, given, **parameters)
    wanted = {name.removeprefix("t_") for name, value in given.items() if ad.is_undefined_primal(value)}
    arrays = {name: value for name, value in given.items() if not name.startswith("t_")}
    arrays["d_output"] = ad.instantiate_zeros(cotangents[0])
    products = arrays.pop("output").astype(jnp.float32) * arrays["d_output"].astype(jnp.float32)
    arrays["delta"] = products.sum(-1, keepdims=True)
    gradients: Arrays = {}
    for name, step in GRADIENTS.items():
        if wanted.intersection(step.like):
            gradients |= _named(step.like, _run(name, arrays, scale))
    return [gradients[name.removeprefix("t_")] if ad.is_undefined_primal(given[name]) else None for name in names]


def _vmap(
    values: Sequence[Any], axes: Sequence[Any], *, step: str, names: Sequence[str], scale: float, **_: Any
) -> Any:
    """The axis joins the stack. An operand without it is copied only where its shape must be that of a result."""
    mapped, along = next(pair for pair in zip(values, axes, strict=True) if pair[1] is not None)
    size, mesh_axis = mapped.shape[along], jax.typeof(mapped).sharding.spec[along]
    whole = {"query", "d_output", *STEPS[step].like} if step != "tangent" else set(names)
    if any(axes[names.index(name)] is not None for name in ("key", "value")):
        whole |= {"key", "value"}  # their gradients come from one kernel
    arrays = {
        name: batching.bdim_at_front(value, axis, *((size, mesh_axis) if name in whole else (1, None)))
        for name, value, axis in zip(names, values, axes, strict=True)
    }
    results = _run(step, arrays, scale)
    return results, [0] * len(results)


def _partition(step: str, names: Sequence[str], scale: float, mesh: Any, shapes: Any, _: Any) -> Any:
    """Each device takes its part of the query's stack, with whole matrices."""
    given = _named(names, shapes)
    query = given["query"]
    spec = [*getattr(query.sharding, "spec", ()), *[None] * query.ndim]
    split: dict[int, tuple[str, ...]] = {}  # by the axis of the stack, the axes of the mesh
    for axis in range(query.ndim - 2):
        over = (spec[axis],) if isinstance(spec[axis], str) else tuple(spec[axis] or ())
        sizes = {each.shape[axis] for each in shapes} - {1}
        if over and sizes and math.gcd(*sizes) % math.prod(mesh.shape[name] for name in over) == 0:
            split[axis] = over

    def sharding(name: str) -> Any:
        axes = (split.get(axis) if size > 1 else None for axis, size in enumerate(given[name].shape))
        return NamedSharding(mesh, PartitionSpec(*axes))

    def on_shard(*values: Any) -> list[Any]:
        """The gradient of an operand that several devices share is the sum of theirs."""
        results = []
        for name, result in zip(STEPS[step].like, _run(step, _named(names, values), scale, True), strict=True):
            sharers = tuple(each for axis, over in split.items() if given[name].shape[axis] == 1 for each in over)
            results.append(lax.psum(result, sharers) if sharers else result)
        return results

    return mesh, on_shard, [sharding(name) for name in STEPS[step].like], tuple(map(sharding, names))


def _sharding_rule(step: str, names: Sequence[str], _scale: float, _mesh: Any, types: Any, result_types: Any) -> str:
    """For Shardy: axes of the stack go together where their sizes are equal, and those of a matrix with no other."""

    def factors(owner: str, shape: Sequence[int]) -> str:
        stack = (f"stack{axis}_{size}" for axis, size in enumerate(shape[:-2]))
        return " ".join((*stack, f"rows_{owner}", f"columns_{owner}"))

    inputs = (factors(name, each.shape) for name, each in zip(names, types, strict=True))
    outputs = (factors(f"result{index}", each.shape) for index, each in enumerate(result_types))
    return f"{', '.join(inputs)} -> {', '.join(outputs)}"


def _lower_for_rocm(context: Any, *values: Any, **parameters: Any) -> Any:
    step, names, scale = parameters["step"], parameters["names"], parameters["scale"]
    kernel, module = STEPS[step].kernel, context.module_context
    # An export may not hold a call of Triton, whose format is not stable.
    if not kernel or module.lowering_parameters.for_export or any(0 in each.shape for each in context.avals_in):
        return mlir.lower_fun(_in_plain)(context, *values, **parameters)

    def on_device(*arrays: Any) -> list[Any]:
        return kernel(_named(names, arrays), scale)

    def on_mesh(*arrays: Any) -> Any:
        """Binds the primitive again, for each device's shard."""
        partition = functools.partial(_partition, step, names, scale)
        partitioned = custom_partitioning(lambda *shards: _run(step, _named(names, shards), scale, True))
        partitioned.def_partition(
            partition,
            infer_sharding_from_operands=lambda *arguments: partition(*arguments)[2],
            sharding_rule=functools.partial(_sharding_rule, step, names, scale),
        )
        return partitioned(*arrays)

    # Pallas takes no types with a mesh in them. The program has not asked for Triton, so is not told that it will go.
    bare = context.replace(avals_in=[core.ShapedArray(each.shape, each.dtype) for each in context.avals_in])
    with use_abstract_mesh(AbstractMesh((), ())), config._check_vma(False), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The Pallas Triton backend is deprecated")
        return mlir.lower_fun(on_device if parameters["is_shard"] else on_mesh)(bare, *values)


attention_p.def_impl(functools.partial(dispatch.apply_primitive, attention_p))
attention_p.def_abstract_eval(_results)
ad.primitive_jvps[attention_p] = _jvp
ad.primitive_transposes[attention_p] = _transpose
batching.primitive_batchers[attention_p] = _vmap
mlir.register_lowering(attention_p, mlir.lower_fun(_in_plain))
mlir.register_lowering(attention_p, _lower_for_rocm, platform="rocm")
dispatch.prim_requires_devices_during_lowering.add(attention_p)


def attend(query: Any, *arguments: Any) -> tuple[Any, Any]:
    """Takes the arguments of `operands.gather`. Returns the output, and cuDNN's residual: [batch, head, query]."""
    output, peak, total = _run("forward", *operands.gather(query, *arguments))
    return output.swapaxes(1, 2).astype(query.dtype), (peak + jnp.log(total))[..., 0]
