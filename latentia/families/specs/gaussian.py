from typing import Literal

from latentia.families.specs.strict import Strict


class PpcaSpec(Strict):
    family: Literal["ppca"]


class GmmSpec(Strict):
    family: Literal["gmm"]
