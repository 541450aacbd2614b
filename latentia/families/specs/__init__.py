"""What a user asks to fit. Importing this loads no numerical library."""

from typing import Annotated

from pydantic import Field

from latentia.families.specs.gaussian import GmmSpec, PpcaSpec
from latentia.families.specs.generative import GanSpec, VaeSpec
from latentia.families.specs.nlme import NlmeSpec
from latentia.families.specs.strict import Strict
from latentia.families.specs.supervised import SupervisedSpec

__all__ = ["GanSpec", "GmmSpec", "NlmeSpec", "PpcaSpec", "Spec", "Strict", "SupervisedSpec", "VaeSpec"]

Spec = Annotated[NlmeSpec | PpcaSpec | GmmSpec | VaeSpec | GanSpec | SupervisedSpec, Field(discriminator="family")]
