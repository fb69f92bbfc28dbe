"""Hands `-m` over to Urine Lab. Every Hydra program imports this module, so it imports nothing heavy."""

from typing import Any

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext
from omegaconf import DictConfig


class StudySweeper(Sweeper):
    def setup(self, *, hydra_context: HydraContext, task_function: Any, config: DictConfig) -> None:
        self.loader, self.hydra, self.application = hydra_context.config_loader, config.hydra, task_function

    def sweep(self, arguments: list[str]) -> None:
        """The application has the whole command line, with the options that Hydra could not check."""
        self.application.sweep(self.loader, self.hydra)
