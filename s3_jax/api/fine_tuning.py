"""The start of a run with `model.head=probe`: an audit of the frozen encoder's features."""

import numpy as np

from s3_jax.api.results import audit_samples, get_data_title, get_default_audit_path
from s3_jax.auditing.classifier import fit_classifier
from s3_jax.auditing.layer_mixing import fit_layer_mix
from s3_jax.auditing.limits import validate_audit_size
from s3_jax.auditing.refinement import refine_posterior
from s3_jax.config.record import AUDIT, read_record
from s3_jax.data.activation_cache import ActivationCache
from s3_jax.data.dataset import HELD_OUT
from s3_jax.data.images import Images
from s3_jax.errors import UserError
from s3_jax.inference.cache import EmbeddingCache
from s3_jax.inference.embedding import get_model_name
from s3_jax.inference.frozen_pass import FrozenPass
from s3_jax.inference.views import uses_cached_activations
from s3_jax.method.groups import factorize, merge_groups
from s3_jax.models.initialization import Variables
from s3_jax.models.probe_network import create_classifier_params
from s3_jax.runtime.distributed import is_primary_process, synchronize_errors, wait_until_visible
from s3_jax.runtime.messages import logger
from s3_jax.storage.workdir import Workdir
from s3_jax.training.checkpoints import MODEL, read_checkpoint
from s3_jax.training.comparison import FrozenModel, read_frozen_model, write_frozen_model
from s3_jax.training.feature_snapshot import write_features
from s3_jax.training.fine_tuning_defaults import choose_rate_factor
from s3_jax.training.trainer import Trainer

type _Inputs = Images | ActivationCache


def prepare_fine_tuning(trainer: Trainer, workdir: Workdir) -> None:
    """Give `trainer` the frozen model and the cached activations that its config asks for."""
    config = trainer.config
    final_file = workdir.comparison if config.model.head == "probe" else workdir.labels
    if final_file.exists() and workdir.checkpoint_numbers:
        return
    if config.model.head == "probe":
        _start_from_audit(trainer, workdir)
    elif uses_cached_activations(config):
        with synchronize_errors():
            if workdir.checkpoint_numbers:  # it has the frozen blocks, and their source may be gone
                trainer.prepare_inputs(read_checkpoint(workdir, MODEL)[0])
            else:
                trainer.prepare_inputs(trainer.initialize_variables())


def _start_from_audit(trainer: Trainer, workdir: Workdir) -> None:
    """A resumed run reads the frozen model that its first start has written."""
    with synchronize_errors():
        validate_audit_size(len(trainer.dataset.train), len(trainer.dataset.class_names))
        if is_primary_process():
            workdir.comparison.unlink(missing_ok=True)
        has_started = workdir.has_results() and workdir.frozen_model.exists()
        audit_cache = None if has_started else _find_audit_cache(trainer)
        variables = (
            read_frozen_model(workdir).variables if has_started else trainer.initialize_variables()
        )
        trainer.prepare_inputs(variables)
    with synchronize_errors():
        if is_primary_process() and not has_started:
            _audit_frozen_features(trainer, workdir, variables, audit_cache)
    with synchronize_errors():
        wait_until_visible(workdir.frozen_model)
        trainer.frozen_model = read_frozen_model(workdir)


def _find_audit_cache(trainer: Trainer) -> EmbeddingCache | None:
    config = trainer.config
    if config.data.audit_path:
        workdir = Workdir(config.data.audit_path)
        if read_record(workdir).kind != AUDIT:
            raise UserError(f"data.audit_path={workdir.path} holds a training run, not an audit.")
    else:
        workdir = Workdir(get_default_audit_path(get_data_title(config, trainer.dataset.table)))
    return EmbeddingCache(workdir.cache) if workdir.cache.is_file() else None


def _audit_frozen_features(
    trainer: Trainer,
    workdir: Workdir,
    variables: Variables,
    audit_cache: EmbeddingCache | None,
) -> None:
    """Write the frozen model, which only the training split's labels affect, and the features."""
    config, dataset = trainer.config, trainer.dataset
    train, sample_count = dataset.train, len(dataset.train)
    frozen_pass = FrozenPass(trainer.network, config, variables)

    def extract_layers(inputs: _Inputs, pixel_hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        known_outputs: list[np.ndarray | None] = [None] * len(inputs)
        if audit_cache is not None and not config.data.margin:
            model_name = get_model_name(config.model.encoder, config.data.image_size)
            known_outputs = audit_cache.get_embeddings(model_name, pixel_hashes)
        if known_count := sum(output is not None for output in known_outputs):
            logger.info(f"Reusing {known_count:,} embeddings of an audit")
        return frozen_pass.extract_layers(inputs, known_outputs)

    assert dataset.duplicates is not None
    duplicate_ids = dataset.duplicates.set_ids[:sample_count]
    samples = dataset.table.take(train.indices)
    samples.labels[:] = train.labels  # with any synthetic noise
    outputs, summaries = extract_layers(trainer.train_loader.images, dataset.pool.pixel_hashes)
    group_ids = merge_groups(factorize(samples.groups), duplicate_ids)
    mix = fit_layer_mix(outputs[:sample_count], summaries[:sample_count], train.labels, group_ids)
    features, unlabelled_features = np.split(mix.mix_features(outputs, summaries), [sample_count])
    result = audit_samples(features, samples, duplicate_ids, train.pixel_hashes)
    logger.info(
        f"Fine-tuning starts from an audit that flags {result.verdicts.flagged.sum():,} labels. "
        f"The middle layers give {mix.variance_fraction:.0%} of its features' variance."
    )

    if dataset.test and trainer.test_loader and dataset.test_name == HELD_OUT:
        held_out_layers = extract_layers(trainer.test_loader.images, dataset.test.pixel_hashes)
        features = np.concatenate([features, mix.mix_features(*held_out_layers)])
    write_features(workdir, features)

    targets = refine_posterior(result, group_ids, samples.reviewed)
    classifier = fit_classifier(result.projection, targets, result.label_counts)
    params = variables["params"] | {
        "mixer": {"mean": mix.mean, "axes": mix.axes},
        "classifier": create_classifier_params(*classifier),
    }
    posterior = np.concatenate(
        [
            targets[result.posterior_indices],
            classifier.compute_probabilities(unlabelled_features),
        ]
    )
    error_rate = float(result.verdicts.error_probability.mean())
    rate_factor = choose_rate_factor(mix.variance_fraction, error_rate)
    write_frozen_model(workdir, FrozenModel(variables | {"params": params}, posterior, rate_factor))
