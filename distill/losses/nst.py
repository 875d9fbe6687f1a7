"""Neuron selectivity transfer (Huang and Wang, 2017) on the last stage."""

from ..network import Outputs
from .nst_all import NstAll, NstOptions


class Nst(NstAll):
    """`nst_all`, on the deepest of its stages alone."""

    def __init__(self, options: NstOptions, student: Outputs, teacher: Outputs) -> None:
        super().__init__(options, student, teacher)
        self.sides = dict([self.sides.popitem()])


LOSS = Nst
