"""Exact decimal arithmetic, whatever the caller's decimal context is."""

from collections.abc import Iterable
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal, Inexact, InvalidOperation, Overflow
from functools import reduce

# The precision is only a ceiling: a sum or a product takes as many digits as its inputs need.
# Nothing here divides, since a quotient need not end.
EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[Inexact, InvalidOperation, Overflow])
ZERO = Decimal(0)


def exact_sum(amounts: Iterable[Decimal | int]) -> Decimal:
    return reduce(EXACT.add, amounts, ZERO)


def digits(amount: Decimal) -> str:
    """Every digit of an amount, with no exponent and no trailing zeros."""
    return format(EXACT.normalize(amount), "f") if amount else "0"
