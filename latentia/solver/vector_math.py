"""Vector versions of exp, log and their kin. LLVM would call libm one lane at a time."""

import math
from collections.abc import Callable, Sequence

from latentia.solver.assembly import DOUBLES, Body, Operand

# log(2) in two parts, the first short enough that its whole multiples are exact.
LN2_HIGH = math.ldexp(round(math.ldexp(math.log(2), 32)), -32)
LN2_LOW = -4.2009150726810846e-11
# Adding this to a small whole number puts it in the low bits of the double.
SHIFTER = 1.5 * 2**52
ONE_BITS = 0x3FF0000000000000
ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


def _polynomial(body: Body, x: str, coefficients: Sequence[float]) -> Operand:
    """Estrin's scheme, whose chains are shorter than Horner's."""
    terms: list[Operand] = list(coefficients)
    while len(terms) > 1:
        pairs = [body.intrinsic("fmuladd", high, x, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = [*pairs, *terms[2 * len(pairs) :]], body.multiply(x, x)
    return terms[0]


def _small_expm1(body: Body, x: str) -> str:
    tail = _polynomial(body, x, [1 / math.factorial(k) for k in range(2, 14)])
    return body.intrinsic("fmuladd", body.multiply(x, x), tail, x)


def _power_of_two(body: Body, whole: str) -> str:
    return body.from_bits(body.integer("shl", body.bits(body.add(whole, SHIFTER + 1023)), 52))


def _in_doublings(body: Body, x: str) -> tuple[str, str]:
    """x = whole * log(2) + rest"""
    whole = body.intrinsic("rint", body.multiply(x, 1 / math.log(2)))
    return whole, body.intrinsic("fmuladd", whole, -LN2_LOW, body.intrinsic("fmuladd", whole, -LN2_HIGH, x))


def exp(body: Body, x: str) -> str:
    # Ordered comparisons are false for NaN, so the clamps let it through.
    x = body.select(body.test("ogt", x, 710.0), 710.0, body.select(body.test("olt", x, -746.0), -746.0, x))
    whole, rest = _in_doublings(body, x)
    # Two factors reach the subnormal numbers and infinity.
    half = body.intrinsic("floor", body.multiply(whole, 0.5))
    scaled = body.multiply(body.add(_small_expm1(body, rest), 1.0), _power_of_two(body, half))
    return body.multiply(scaled, _power_of_two(body, body.subtract(whole, half)))


def log(body: Body, x: str) -> str:
    is_tiny = body.test("olt", x, 2.0**-1022)
    normal = body.select(is_tiny, body.multiply(x, 2.0**54), x)
    # x = 2^exponent * mantissa, with the mantissa between sqrt(1/2) and sqrt(2).
    bits = body.integer("add", body.bits(normal), ONE_BITS - ROOT_HALF_BITS)
    mantissa = body.from_bits(body.integer("add", body.integer("and", bits, 2**52 - 1), ROOT_HALF_BITS))
    biased = body.from_bits(body.integer("or", body.integer("lshr", bits, 52), 0x4330000000000000))
    exponent = body.subtract(biased, body.select(is_tiny, 2.0**52 + 1023 + 54, 2.0**52 + 1023))
    ratio = body.divide(body.subtract(mantissa, 1.0), body.add(mantissa, 1.0))
    series = body.multiply(ratio, _polynomial(body, body.multiply(ratio, ratio), [2 / k for k in range(1, 23, 2)]))
    result = body.intrinsic("fmuladd", exponent, LN2_HIGH, body.intrinsic("fmuladd", exponent, LN2_LOW, series))
    result = body.select(body.test("oeq", x, math.inf), math.inf, result)
    return body.select(body.test("ogt", x, 0.0), result, body.select(body.test("oeq", x, 0.0), -math.inf, math.nan))


def log1p(body: Body, x: str) -> str:
    # Kahan's correction for the rounding of 1 + x.
    rounded = body.add(x, 1.0)
    corrected = body.multiply(log(body, rounded), body.divide(x, body.subtract(rounded, 1.0)))
    return body.select(body.test("oeq", rounded, 1.0), x, body.select(body.test("oeq", x, math.inf), x, corrected))


def tanh(body: Body, x: str) -> str:
    down = body.multiply(body.intrinsic("fabs", x), -2.0)
    whole, rest = _in_doublings(body, body.select(body.test("olt", down, -80.0), -80.0, down))
    power = _power_of_two(body, whole)
    less_one = body.intrinsic("fmuladd", _small_expm1(body, rest), power, body.subtract(power, 1.0))
    return body.intrinsic("copysign", body.divide(less_one, body.add(less_one, 2.0)), x)


FUNCTIONS: dict[str, Callable[[Body, str], str]] = {f"vector_{f.__name__}": f for f in (exp, log, log1p, tanh)}
DECLARATIONS = "\n".join(f"declare {DOUBLES} @{name}({DOUBLES}) nounwind memory(none)" for name in FUNCTIONS)


def definitions() -> str:
    def define(name: str) -> str:
        body = Body()
        result = FUNCTIONS[name](body, "%x")
        return body.define(f"{DOUBLES} @{name}({DOUBLES} %x)", f"ret {DOUBLES} {result}")

    return "\n".join(map(define, FUNCTIONS))
