from typing import Literal

from latentia.families.specs.strict import Strict


class VaeSpec(Strict):
    family: Literal["vae"]


class GanSpec(Strict):
    family: Literal["gan"]
