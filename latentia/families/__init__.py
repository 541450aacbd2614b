"""The families of models, each imported when it is first needed."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from latentia.families.base import Model

FAMILIES = {
    "nlme": "latentia.families.nlme.model:NlmeModel",
    "ppca": "latentia.families.ppca.model:PpcaModel",
    "gmm": "latentia.families.gmm.model:GmmModel",
    "vae": "latentia.families.vae.model:VaeModel",
    "gan": "latentia.families.gan.model:GanModel",
    "supervised": "latentia.families.supervised.model:SupervisedModel",
}


def family(name: str) -> type["Model"]:
    return resolve_name(FAMILIES[name])
