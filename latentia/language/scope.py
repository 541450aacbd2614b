"""The vectors and networks that a model declares, which its expressions need in order to be read."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from latentia.errors import LimitError, ModelError
from latentia.language import statements as st
from latentia.language.expressions import Expression, Name

MAX_CALLS = 100
MAX_LATENTS = 60
MAX_COVARIATES = 4096


@dataclass
class Scope:
    networks: dict[str, st.Network] = field(default_factory=dict)
    vectors: dict[str, list[str]] = field(default_factory=dict)  # the names of the elements
    calls: int = 0
    has_cluster: bool = False

    @classmethod
    def of(cls, statements: Iterable[st.Statement]) -> "Scope":
        scope, covariates, latents = cls(), 0, 0
        for statement in statements:
            match statement:
                case st.Network(name=name):
                    if name in scope.networks:
                        raise ModelError(f"there is a network `{name}` already. Rename one.", statement.line)
                    scope.networks[name] = statement
                case st.Cluster():
                    if scope.has_cluster:
                        raise ModelError("a model has one Categorical latent at most. Remove this one.", statement.line)
                    scope.has_cluster = True
                case st.LatentBlock(names=names):
                    if (latents := latents + len(names)) > MAX_LATENTS:
                        raise LimitError(
                            f"The model has {latents} latents or more, and the limit is {MAX_LATENTS}. Use fewer."
                        )
                    for name in (name for name in names if name.endswith("]")):
                        scope.vectors.setdefault(name.rpartition("[")[0], []).append(name)
                case st.Covariate(name=name, vector=vector):
                    if (covariates := covariates + 1) > MAX_COVARIATES:
                        raise LimitError(f"The model has over {MAX_COVARIATES:,} covariates. Use fewer.")
                    if vector:
                        scope.vectors.setdefault(vector, []).append(name)
        return scope

    def element(self, vector: str, index: str) -> str:
        elements = self.vectors.get(vector, [])
        is_known = index.isdigit() and 1 <= float(index) <= len(elements)
        return elements[int(float(index)) - 1] if is_known else f"{vector}[{index}]"

    def inputs(self, network: st.Network, arguments: Iterable[Expression], line: int) -> list[Expression]:
        """The arguments of a call, with each vector written out."""
        self.calls += 1
        if self.calls > MAX_CALLS:
            raise LimitError(f"The model calls networks over {MAX_CALLS} times. Keep each result in a variable.")
        inputs: list[Expression] = []
        for argument in arguments:
            if isinstance(argument, Name) and argument.name in self.vectors:
                inputs += [Name(element, argument.line) for element in self.vectors[argument.name]]
            else:
                inputs.append(argument)
            if len(inputs) > MAX_COVARIATES:
                break
        if len(inputs) != network.widths[0]:
            raise ModelError(
                f"`{network.name}` takes {network.widths[0]} inputs, and was given {len(inputs)}, counting each "
                f"element of a vector. Change the call, or the first width on line {network.line}.",
                line,
            )
        return inputs
