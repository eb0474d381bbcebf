"""The operations of random programs, each as (C++, Python). None is singular on finite operands."""

Spelling = tuple[str, str]


def _named(cpp: str, py: str, names: str) -> list[Spelling]:
    return [(cpp.replace("NAME", name), py.replace("NAME", name)) for name in names.split()]


def _alike(*texts: str) -> list[Spelling]:
    return [(text, text.replace("fg::", "torch.")) for text in texts]


# Results of these stay within a few units, so that long chains can be made of them.
BOUNDED = [
    *_named("fg::NAME({0})", "torch.NAME({0})", "tanh sin cos sigmoid erf atan"),
    *_named("fg::NAME({0})", "F.NAME({0})", "softsign hardtanh"),
    *_alike("fg::clamp({0}, -0.375, 0.625)"),
]
UNARY = [
    *BOUNDED,
    *_named("fg::NAME({0})", "torch.NAME({0})", "tanh abs square asinh"),
    *_named("fg::NAME({0})", "F.NAME({0})", "relu relu gelu silu elu selu leaky_relu softplus"),
    *_named(
        "fg::NAME(0.9 * fg::tanh({0}))",
        "torch.NAME(0.9 * torch.tanh({0}))",
        "exp expm1 tan asin acos atanh sinh cosh",
    ),
    *_alike("fg::log1p(fg::square({0}))", "fg::sqrt(1 + fg::square({0}))"),
    *_alike("fg::acosh(2 + fg::square({0}))", "fg::floor({0} + 0.123)", "fg::pow({0}, 3)"),
    *_alike("fg::fmod({0} + 0.123, 1.5)", "fg::remainder({0} + 0.123, 1.5)"),
    *_alike("(-{0})", "(0.5 - {0})", "({0} / 4)", "fg::mul({0}, 1)", "({0} + 0)"),
    ("fg::mish({0})", "{0} * torch.tanh(F.softplus({0}))"),
    ("fg::stop_gradient({0})", "{0}.detach()"),
]
# Those that scalar code brings.
PORTED = [
    *_alike("fg::exp2(fg::tanh({0}))", "fg::erfc({0})", "fg::hypot({0}, 1.5 + fg::sin({1}))"),
    *_alike("fg::log2(1 + fg::square({0}))", "fg::log10(1 + fg::square({0}))"),
    *_alike("fg::copysign(2 + fg::sin({0}), {1} + 0.123)"),
    ("fg::cbrt(fg::sin({0}) - 2)", "-(2 - {0}.sin()) ** (1 / 3)"),
    ("fg::fmax({0}, {1})", "torch.maximum({0}, {1})"),
    ("fg::fdim({0}, {1})", "F.relu({0} - {1})"),
]
LINEAR = _alike("({0} + {1})", "({0} - {1})")
BINARY = [
    *LINEAR * 2,
    *_alike("fg::mul({0}, {1})") * 4,
    *_alike("({0} / (1 + fg::square({1})))", "fg::atan2({0}, 1.5 + fg::sin({1}))"),
    *_alike("fg::pow(1.5 + fg::sin({0}), fg::tanh({1}))"),
    ("fg::max({0}, {1})", "torch.maximum({0}, {1})"),
    ("fg::min({0}, {1})", "torch.minimum({0}, {1})"),
]
# How a scan's body or a chain joins an earlier value with a new one.
STEADY = _alike("({0} + fg::tanh({1}))", "fg::sin({0} + {1})", "fg::mul({0}, fg::cos({1}))")
REDUCTIONS = [
    *[("fg::sum({0})", "{0}.sum()"), ("fg::mean({0})", "{0}.mean()")] * 2,
    ("fg::max({0})", "{0}.amax()"),
    ("fg::min({0})", "{0}.amin()"),
    ("fg::norm({0} + 0.3)", "(({0} + 0.3) ** 2).sum().sqrt()"),
]
LINEAR_ALGEBRA = {
    "solve": "torch.linalg.inv({0}) @ {1}",
    "solve_triangular": "torch.linalg.inv({0}.tril()) @ {1}",
    "solve_triangular_transposed": "torch.linalg.inv({0}.tril().T) @ {1}",
    "inverse": "torch.linalg.inv({0})",
    "det": "torch.linalg.det({0} / SCALE)",
    "logdet": "torch.linalg.det({0}).log()",
    "matrix_exp": "torch.linalg.matrix_exp({0})",
    "cholesky": "torch.linalg.cholesky({0}.tril() + {0}.tril(-1).T)",
}
LOGSUMEXP = ("fg::logsumexp({0})", "{0}.flatten().logsumexp(0)")

# In C++, these reject an infinite value or slope where {0} is not positive. Python has none.
_AWAY = "({0} + 0.5 * ({0} > 0) - 0.25)"  # from 0, where the pole would be a tie
_SAFE = "torch.where({0} > 0, {0} + 0.25, 1)"
_LOG = f"fg::mul(fg::log(fg::relu({_AWAY})), 2 + fg::sin({{1}}))"
_SAFE_LOG = f"torch.where({{0}} > 0, {_SAFE}.log() * (2 + torch.sin({{1}})), -9)"
POLES = [
    (f"fg::max({_LOG}, -1)", f"{_SAFE_LOG}.clamp(min=-1)"),
    (f"fg::min(-{_LOG}, 1)", f"-{_SAFE_LOG}.clamp(min=-1)"),
    (f"fg::clamp({_LOG}, -1, 1)", f"{_SAFE_LOG}.clamp(-1, 1)"),
    (f"fg::relu({_LOG} + 1)", f"F.relu({_SAFE_LOG} + 1)"),
    (
        f"fg::mul(fg::sqrt(fg::max({_AWAY}, 0)), {{1}})",
        f"torch.where({{0}} > 0, {_SAFE}.sqrt(), 0) * {{1}}",
    ),
]
