from typing import Literal

from latentia.families.specs.strict import Strict


class SupervisedSpec(Strict):
    family: Literal["supervised"]
