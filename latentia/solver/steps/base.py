from collections.abc import Callable
from dataclasses import dataclass

from latentia.solver.kernels import Kernel


@dataclass(frozen=True)
class Step:
    """What a step's `build` gives. Its module also has three compiled functions.

    `prepare` fills the scratch rows from the states, and `finish` writes the proposal and its error. After `prepare`,
    `reverse` may run any number of times: it carries the states' cotangent back, and adds to that of the constants.
    """

    forward: list[Kernel]
    reverse: Callable[[], list[Kernel]]
    scratch_rows: int = 0
    sizes: tuple[int, ...] = ()
    is_exact: bool = False
    kept_rows: int = 0  # if the first scratch rows are all that `reverse` needs, and cheaper to keep than to redo
