"""Functions of `jax.numpy` and `lax`, by the element types that they take. Each gets two matrices of one shape."""

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import jax.scipy.special
from jax import lax

WIDE = ("float32", "float64")
FLOATS = (*WIDE, "float16", "bfloat16")
INTEGERS = ("int8", "uint8", "int16", "int32", "uint32", "int64")
REALS = FLOATS + INTEGERS
SOLVABLE = (*WIDE, "complex64")
NUMBERS = (*REALS, "complex64")


def unary(module, names, call=lambda function, x: function(x)):
    return {name: lambda x, y, name=name: call(getattr(module, name), x) for name in names.split()}


def binary(module, names):
    return {name: getattr(module, name) for name in names.split()}


def positive(module, names):
    return unary(module, names, lambda function, x: function(abs(x) + 1))


def within_one(module, names):
    return unary(module, names, lambda function, x: function(x / (abs(x) + 1)))


def along(names):
    return unary(
        jnp, names, lambda function, x: (function(x, axis=0), function(x, axis=1), function(x.ravel(), axis=0))
    )


def places(y, limit):
    return (abs(y.real) * 37).astype("int32") % limit


def whole(x):
    """Sums of these are exact in any order."""
    return jnp.sign(x.real).astype(x.dtype)


def square(x):
    """Far from singular."""
    size = min(*x.shape, 24)
    return x[:size, :size] + 3 * size * jnp.eye(size, dtype=x.dtype)


def definite(x):
    return square(x) @ square(x).conj().T


ELEMENTWISE = {
    FLOATS: {
        **unary(jnp, "exp exp2 expm1 sin cos arctan sinh cosh tanh arcsinh cbrt floor ceil rint trunc sinc frexp"),
        **unary(jax.nn, "sigmoid softplus gelu silu elu softmax log_softmax standardize"),
        **unary(lax, "erf erfc bessel_i0e is_finite"),
        **positive(jnp, "log log2 log1p sqrt arccosh reciprocal"),
        **positive(lax, "rsqrt lgamma digamma"),
        **within_one(jnp, "arcsin arccos arctanh tan"),
        **within_one(lax, "erf_inv"),
        **binary(jnp, "arctan2 hypot logaddexp copysign divide heaviside"),
        "power": lambda x, y: (abs(x) + 1) ** y,
        "fp8": lambda x, y: (x.astype("float8_e4m3fn").view("uint8"), y.astype("float8_e5m2").view("uint8")),
        "reduce_precision": lambda x, y: lax.reduce_precision(x, 4, 3),
    },
    INTEGERS: {
        **binary(jnp, "bitwise_and bitwise_xor floor_divide remainder gcd"),
        **unary(lax, "population_count clz bitwise_not"),
        "shifts": lambda x, y: (x << (y & 7), x >> (y & 7), lax.shift_right_logical(x, y & 7)),
        "packbits": lambda x, y: jnp.packbits(x > y, axis=1),
    },
    REALS: {**binary(jnp, "maximum minimum less_equal"), "clip": lambda x, y: jnp.clip(x, 0, abs(y))},
    NUMBERS: {**binary(jnp, "add subtract multiply equal"), **unary(jnp, "abs sign square negative")},
}

REDUCTIONS = {
    WIDE: {
        **along("mean var median"),
        "logsumexp": lambda x, y: jax.scipy.special.logsumexp(x, axis=1),
        "cumlogsumexp": lambda x, y: lax.cumlogsumexp(x, axis=1),
        "quantile": lambda x, y: jnp.quantile(x, jnp.array([0.1, 0.9], x.dtype), axis=0),
        "norm": lambda x, y: jnp.linalg.norm(x, axis=0),
    },
    REALS: {
        **along("max min argmax argmin ptp count_nonzero sort argsort"),
        "cummax": lambda x, y: (lax.cummax(x, axis=0), lax.cummin(x, axis=1, reverse=True)),
        "top_k": lambda x, y: lax.top_k(x, 5)[0],
        "sort_key_val": lambda x, y: lax.sort_key_val(x, y),
        "lexsort": lambda x, y: jnp.lexsort((x.ravel(), whole(y).ravel())),
        "unique": lambda x, y: jnp.unique(x, size=50, return_counts=True),
        "searchsorted": lambda x, y: jnp.searchsorted(jnp.sort(x[0]), y),
        "nonzero": lambda x, y: jnp.nonzero(x > y, size=100),
        "bincount": lambda x, y: jnp.bincount(places(y, 20).ravel(), length=20),
        "any and all": lambda x, y: ((x > y).any(0), (x != y).all(1)),
    },
    NUMBERS: {
        "sum": lambda x, y: (whole(x).sum(0), whole(x).sum(1), whole(x).sum()),
        "prod": lambda x, y: (whole(x).prod(0), whole(x).prod(1)),
        "cumsum": lambda x, y: (whole(x).cumsum(0), whole(x).cumsum(1)),
        "associative_scan": lambda x, y: lax.associative_scan(jnp.add, whole(x)),
        "trace": lambda x, y: jnp.trace(whole(x)),
    },
}

MOVES = {
    NUMBERS: {
        **unary(jnp, "transpose flip tril triu diagonal diff rot90"),
        "concatenate": lambda x, y: jnp.concatenate([x, y[:, 1:], x[:, :3]], 1),
        "stack": lambda x, y: jnp.stack([x, y, x]).transpose(2, 0, 1),
        "pad": lambda x, y: (jnp.pad(x, 3, "reflect"), lax.pad(x, y[0, 0], [(1, -1, 1), (0, 2, 0)])),
        "roll": lambda x, y: jnp.roll(x, places(y, 9)[0, 0], 1),
        "tile and repeat": lambda x, y: jnp.tile(x[:5], (2, 3)).repeat(3, 0),
        "where": lambda x, y: jnp.where(places(y, 2), x, y),
        "gather": lambda x, y: (x[places(y[0], len(x))], jnp.take_along_axis(x, places(y, x.shape[1]), 1)),
        "dynamic_update_slice": lambda x, y: lax.dynamic_update_slice(x, y[:4, :5], places(y[0, :2], 9)),
        "scatter": lambda x, y: x.at[::-2].set(y[::2]),
        "scatter_add": lambda x, y: whole(x).at[places(y[:, 0], 7)].add(whole(y)),
        "scan": lambda x, y: lax.scan(lambda carry, row: (row, carry - row), y[0], x),
        "while_loop": lambda x, y: lax.fori_loop(
            0, places(y, 5)[0, 0] + 1, lambda _, z: jnp.roll(z, 1) - whole(y), whole(x)
        ),
        "switch": lambda x, y: lax.switch(places(y, 3)[0, 0], [jnp.negative, jnp.flipud, jnp.fliplr], x),
    },
    REALS: {
        "scatter_max": lambda x, y: x.at[places(y[:, 0], 7)].max(y),
        "segment_min": lambda x, y: jax.ops.segment_min(x, jnp.arange(len(x)) % 5, 5),
        "bitcast": lambda x, y: lax.bitcast_convert_type(x, "uint8"),
    },
}

PRODUCTS = {
    (*FLOATS, "complex64", "int8", "int32"): {
        "matmul": lambda x, y: jnp.matmul(x, y.T, precision="highest"),
        "matvec": lambda x, y: jnp.dot(x, y[0], precision="highest"),
        "batched": lambda x, y: jnp.einsum("bik,bjk->bij", jnp.stack([x, y]), jnp.stack([y, y]), precision="highest"),
        "kron": lambda x, y: jnp.kron(x[:5, :7], y[:9, :3]),
    },
    FLOATS: {
        "max pool and its gradient": lambda x, y: jax.value_and_grad(
            lambda z: lax.reduce_window(z, -jnp.inf, lax.max, (2, 2), (2, 2), "VALID").astype("float32").sum()
        )(x),
        "attention": lambda x, y: jax.nn.dot_product_attention(x[:, None], y[:, None], y[:, None], is_causal=True),
    },
    WIDE: {
        "gradient of a layer": lambda x, y: jax.grad(
            lambda w: jnp.tanh(jnp.matmul(x, w.T, precision="highest") / x.shape[1]).sum()
        )(y),
        "resize": lambda x, y: jax.image.resize(x, (20, 31), "cubic"),
        "interp": lambda x, y: jnp.interp(x, jnp.linspace(-4, 4, y.shape[1], dtype=x.dtype), y[0]),
        "rfft": lambda x, y: jnp.fft.irfft(jnp.fft.rfft(x[:, :16]) * 1j),
        "normal": lambda x, y: x + jax.random.normal(jax.random.key(1), x.shape, x.dtype),
    },
    SOLVABLE: {
        "fft2": lambda x, y: jnp.fft.fft2(x[:16, :12]),
        "solve": lambda x, y: jnp.linalg.solve(square(x), square(y)),
        "cholesky": lambda x, y: jnp.linalg.cholesky(definite(x)),
        "triangular_solve": lambda x, y: jax.scipy.linalg.solve_triangular(square(x), square(y)),
        "qr": lambda x, y: abs(jnp.linalg.qr(square(x), "r")),
    },
    ("uint32",): {
        "random bits": lambda x, y: jax.random.bits(jax.random.key(x[0, 0]), x.shape),
        "permutation": lambda x, y: jax.random.permutation(jax.random.key(x[0, 0]), y.ravel()),
    },
}

CASES = {
    (name, kind): function
    for group in (ELEMENTWISE, REDUCTIONS, MOVES, PRODUCTS)
    for kinds, functions in group.items()
    for name, function in functions.items()
    for kind in kinds
}
