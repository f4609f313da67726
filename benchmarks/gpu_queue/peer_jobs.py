"""An epoch of cifar100 in a PyTorch peer."""

import torch

from benchmarks.gpu_queue.job import Measure, Settings
from benchmarks.gpu_queue.sizes import get_image_count, get_job_config, get_timing_seconds
from benchmarks.peers.epoch import DEVICE
from benchmarks.peers.tuned import TunedPeer
from benchmarks.peers.usual import UsualPeer
from benchmarks.synthetic_data import create_random_cifar


def prepare_epoch(settings: Settings, name: str) -> Measure:
    config = get_job_config(settings, "cifar100")
    data = create_random_cifar(100, get_image_count(settings))
    peer_class = UsualPeer if name == "usual" else TunedPeer
    peer = peer_class(data, config.batch_size, config.model.width)
    if settings.rehearsal and DEVICE == "cpu":
        # oneDNN hangs on very narrow layers, and the CPU's compiled code relies on it.
        torch.backends.mkldnn.enabled = False
        torch.compiler.set_stance("force_eager")
    peer.time_stages(0, 0)
    return lambda _: {
        "devices": f"1 x {torch.cuda.get_device_name()}" if DEVICE == "cuda" else "1 x cpu",
        "library": f"PyTorch {torch.__version__}",
        "stages": peer.time_stages(*get_timing_seconds(settings)),
    }
