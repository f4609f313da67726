"""Changes to any config, named after a colon: --config=cifar10:ssr. Commas combine them."""

from ml_collections import ConfigDict


def cross_entropy(config: ConfigDict) -> None:
    """The baseline: every sample, with its given label, in the weak view."""
    config.select.threshold = 0.0
    config.relabel.threshold = 1.0
    config.sampler.balanced = False
    config.augment.training = "weak"
    config.augment.views = 1
    no_mixup(config)
    no_consistency(config)


def gce(config: ConfigDict) -> None:
    """The baseline with generalized cross-entropy (Zhang and Sabuncu 2018)."""
    cross_entropy(config)
    config.objective = "gce"


def sce(config: ConfigDict) -> None:
    """The baseline with symmetric cross-entropy (Wang et al. 2019)."""
    cross_entropy(config)
    config.objective = "sce"


def elr(config: ConfigDict) -> None:
    """The baseline with early-learning regularization (Liu et al. 2020)."""
    cross_entropy(config)
    config.objective = "elr"


def cpu(config: ConfigDict) -> None:
    """A classifier from scratch in 100 TFLOP, which takes two cores under an hour."""
    config.model.pretrained = False
    _set_flop_budget(config, tflop=100)


def fast(config: ConfigDict) -> None:
    """The same recipe for an accelerator, in 18 PFLOP: a tenth of the paper's FLOPs."""
    _set_flop_budget(config, tflop=18_000)


def _set_flop_budget(config: ConfigDict, tflop: float) -> None:
    """One pass for each sample drawn. The fields that are set to auto follow from `tflop`."""
    config.tflop = tflop
    config.epochs = config.select.method = config.select.ramp_epochs = "auto"
    config.relabel.history = "auto"
    config.augment.views = 1
    config.augment.test_mirror = True
    no_consistency(config)
    if config.model.pretrained is True:  # Muon's large updates would overwrite the weights
        return
    if not config.model.pretrained:
        config.model.encoder = config.model.width = "auto"
    config.batch_size = config.label_smoothing = "auto"
    config.augment.reflect = config.augment.jitter = config.augment.cutout = "auto"
    # What the config or an earlier variant has switched off stays off.
    config.augment.pad = config.augment.pad and "auto"
    config.mixup.alpha = config.mixup.alpha and "auto"
    if config.augment.training == "strong":
        config.augment.training = "auto"
    config.optimizer.kind = config.optimizer.learning_rate = config.optimizer.schedule = "auto"
    config.optimizer.momentum = 0.7
    config.optimizer.weight_decay = 0.01


def ssr(config: ConfigDict) -> None:
    """SSR+ (Feng et al., BMVC 2022), the method's later version: no history and no ramp."""
    heavy_noise = config.noise.kind != "none" and config.noise.rate >= 0.5
    config.relabel.threshold = 0.8 if config.data.source == "cifar100" and heavy_noise else 0.9
    config.relabel.history = 1
    config.select.ramp_epochs = 0


def no_mixup(config: ConfigDict) -> None:
    """Table 1: without MixUp."""
    config.mixup.alpha = 0.0


def no_consistency(config: ConfigDict) -> None:
    """Table 1: without the consistency loss."""
    config.consistency.weight = 0.0


def no_balancing(config: ConfigDict) -> None:
    """Table 2: neither the vote nor the sampler uses the sizes of the classes."""
    config.select.balanced = False
    config.sampler.balanced = False


def dividemix_selection(config: ConfigDict) -> None:
    """Table 3: keep the samples with a small loss, and relabel none."""
    config.select.method = "loss_mixture"
    config.select.threshold = 0.5
    config.relabel.threshold = 1.0


def moit_training(config: ConfigDict) -> None:
    """Table 3: train on all samples, with guessed labels for the noisy ones."""
    config.objective = "moit"


def l2_consistency(config: ConfigDict) -> None:
    """Table 10: the mean squared difference in place of the cosine."""
    config.consistency.distance = "l2"


VARIANTS = {
    variant.__name__: variant
    for variant in (
        *(cross_entropy, gce, sce, elr),
        *(cpu, fast, ssr, no_mixup, no_consistency, no_balancing),
        *(dividemix_selection, moit_training, l2_consistency),
    )
}
