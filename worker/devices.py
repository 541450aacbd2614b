"""The device and the threads that a job gets. Only torch can find a GPU, and it is loaded no sooner than it must be."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from latentia.families.specs import NlmeSpec, Spec
from latentia.families.specs.network import NetworkSpec
from latentia.runtime import Runtime
from latentia.store.jobs import Claim
from latentia.store.models import IMPORTING
from latentia.store.problems import SetupError

BEST = "best"


def count_gpus() -> int:
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def has_gpu(device: str | None) -> bool:
    if device is not None:
        return device != "cpu"
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return count_gpus() > 0


def wants_gpu(spec: Spec) -> bool:
    """A network inside a population model runs in the solver, which has no use for a GPU."""
    return isinstance(spec, NetworkSpec) or (isinstance(spec, NlmeSpec) and bool(spec.encoder))


def require_device(device: str | None) -> None:
    if device not in (None, "cpu") and (found := count_gpus()) <= int(str(device).partition(":")[2] or 0):
        raise SetupError(
            f"LATENTIA_DEVICE is {device}, but torch finds {found} CUDA devices here. Set it to cpu, unset it, "
            "or install a build of torch for this machine's GPU."
        )


def threads_for(claim: Claim, cores: int, count_jobs_here: Callable[[], int]) -> int:
    """torch's digits depend on its threads, so what it is given must not depend on how busy the machine is."""
    if claim.parent:
        return 1
    is_torch_fit = claim.kind == "fit" and claim.request["model"]["family"] != "nlme"
    return cores if is_torch_fit else max(1, cores // max(1, count_jobs_here()))


@contextmanager
def placed(runtime: Runtime, spec: Spec) -> Iterator[Runtime]:
    """The runtime for a fit of this spec."""
    if spec.family == "nlme" and not spec.may_use_torch:
        yield on_cpu(runtime)
        return
    with for_torch(runtime if isinstance(spec, NetworkSpec | NlmeSpec) else on_cpu(runtime)) as own:
        yield own


@contextmanager
def for_torch(runtime: Runtime) -> Iterator[Runtime]:
    # The worker's warm-up may be importing torch at this very moment.
    with IMPORTING:
        import torch
    try:
        yield replace(runtime, device="cuda" if count_gpus() else "cpu") if runtime.device == BEST else runtime
    except RuntimeError as error:
        # On the CPU, torch has no class for it.
        if isinstance(error, torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error):
            raise MemoryError from error
        raise
    finally:
        release_torch()


def release_torch() -> None:
    """Or the fit's threads would pass to the next job, and its GPU memory be kept from other workers."""
    import torch

    torch.set_num_threads(1)
    torch.cuda.empty_cache()


def on_cpu(runtime: Runtime) -> Runtime:
    return replace(runtime, device="cpu")
