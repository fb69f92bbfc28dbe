"""Hands `-m` over to Urine Lab. Every Hydra program imports this module, so it imports nothing heavy."""

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, RunMode, TaskFunction
from omegaconf import DictConfig


class StudySweeper(Sweeper):
    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.loader = hydra_context.config_loader
        self.config_name = config.hydra.job.config_name

    def sweep(self, arguments: list[str]) -> None:
        from urine_lab.sweeps.app import run_sweep

        run_sweep(arguments, lambda overrides: self.loader.load_configuration(self.config_name, overrides, RunMode.RUN))
