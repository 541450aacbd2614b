"""Lets `latentia.distributions` work on tensors."""

from typing import Any

import torch

from latentia.arithmetic import Arithmetic


class TensorArithmetic(Arithmetic):
    """A NaN in the branch that `where` drops still spoils the gradient, so fill empty cells before masking them."""

    exp: Any = staticmethod(torch.exp)
    log: Any = staticmethod(torch.log)
    log1p: Any = staticmethod(torch.log1p)
    lgamma: Any = staticmethod(torch.lgamma)
    log_ndtr: Any = staticmethod(torch.special.log_ndtr)
    where: Any = staticmethod(torch.where)
    abs: Any = staticmethod(torch.abs)
    softplus: Any = staticmethod(torch.nn.functional.softplus)
    logistic: Any = staticmethod(torch.sigmoid)


TENSORS = TensorArithmetic()
