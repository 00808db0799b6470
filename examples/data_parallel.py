"""Train TransA with the recommended settings on several CPU processes or GPUs, and print its filtered test MRR."""

import argparse
from pathlib import Path

import pytorch_lightning
from pykeen.datasets import get_dataset

from pykeen_transa import TransAEvaluator, from_pipeline, recommended_options
from pykeen_transa.plugin.lightning import SharedLitModule


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="Kinships")
    parser.add_argument("--devices", type=int, default=2, help="how many processes")
    parser.add_argument("--accelerator", default="cpu", help="cpu or gpu")
    parser.add_argument("--epochs", type=int, help="by default, as many as are recommended")
    parser.add_argument("--batch-size", type=int, help="over all processes together")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, help="where to save the model folder")
    arguments = parser.parse_args()

    dataset = get_dataset(dataset=arguments.dataset, dataset_kwargs={"create_inverse_triples": True})
    options = recommended_options(dataset.training)
    if arguments.batch_size:
        options["training_kwargs"]["batch_size"] = arguments.batch_size
    if arguments.epochs:
        options["training_kwargs"]["num_epochs"] = arguments.epochs
        if "lr_scheduler" in options:
            options["lr_scheduler_kwargs"]["T_max"] = arguments.epochs

    module = SharedLitModule(dataset=dataset, random_seed=arguments.seed, **options)
    trainer = pytorch_lightning.Trainer(
        accelerator=arguments.accelerator,
        devices=arguments.devices,
        strategy="ddp" if arguments.devices > 1 else "auto",
        max_epochs=module.num_epochs,
        limit_val_batches=0,
        logger=False,
        enable_checkpointing=False,
    )
    trainer.fit(module)

    if trainer.is_global_zero:
        known = [dataset.training.mapped_triples, dataset.validation.mapped_triples]
        test = dataset.testing.mapped_triples
        results = TransAEvaluator().evaluate(module.model, test, additional_filter_triples=known)
        print(f"Test MRR {results.get_metric('mrr'):.3f}")
        if arguments.output:
            trained = from_pipeline(model=module.model, training=dataset.training, validation=dataset.validation)
            trained.save(arguments.output)


if __name__ == "__main__":
    main()
