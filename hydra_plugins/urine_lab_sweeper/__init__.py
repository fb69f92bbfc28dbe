"""Hands `-m` over to Urine Lab. Every Hydra program imports this module, so it imports nothing heavy."""

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, RunMode, TaskFunction
from omegaconf import DictConfig


class StudySweeper(Sweeper):
    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.loader = hydra_context.config_loader
        self.hydra = config.hydra

    def sweep(self, arguments: list[str]) -> None:
        from urine_lab.sweeps.app import run_sweep

        def compose(overrides: list[str]) -> DictConfig:
            return self.loader.load_configuration(self.hydra.job.config_name, overrides, RunMode.RUN)

        run_sweep(arguments, compose, self.hydra)
