"""The `urine-lab` command. Each subcommand imports what it needs, so that --help is instant."""

import argparse
import gc
import os
import sys
from pathlib import Path

from urine_lab.errors import UserError


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        if arguments[:1] == ["run"]:
            from urine_lab.sweeps.app import run

            run(arguments[1:])
        else:
            options = _parser().parse_args(arguments)
            options.action(options)
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        if error.errno is None:
            raise
        sys.exit(f"Error: {error}. Put that right and give the same command again; finished runs are kept.")
    except KeyboardInterrupt:
        print("Stopped. Finished runs are kept, and the same command goes on from here.", file=sys.stderr)
        sys.exit(130)
    finally:
        gc.freeze()  # a last collection over the whole stack would delay the exit by a second


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("urine-lab", description="Experiments on urine-sediment micrographs.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("run", help="train one run, or a study with -m (see `urine-lab run --help`)")

    report = commands.add_parser("report", help="rebuild a study's report, finished or not")
    report.add_argument("study", type=Path, help="a study's folder, such as outputs/try")
    report.set_defaults(action=_report)

    ui = commands.add_parser("ui", help="browse the studies in MLflow, on this machine only")
    ui.add_argument("--workdir", type=Path, default=Path(), help="the folder with mlruns/ (default: this one)")
    ui.add_argument("--port", type=int, default=5000)
    ui.set_defaults(action=_ui)
    return parser


def _report(options: argparse.Namespace) -> None:
    from urine_lab.reports.build import Report

    report = Report.of(options.study)
    report.write()
    report.print()


def _ui(options: argparse.Namespace) -> None:
    from urine_lab.tracking import store_folder, store_uri

    store = store_folder(options.workdir)
    if not (store / "mlflow.db").exists():
        raise UserError(f"{store} holds no study yet. Run one first, or give --workdir.")
    print(f"Opening MLflow at http://127.0.0.1:{options.port}/#/experiments?workflowType=machine_learning")
    print("Before grouping by arm, raise 'Runs per request' to load every run. Ctrl-C stops it.", flush=True)
    # Without background jobs it starts in half the time and a fifth of the memory; no catalog is fetched.
    lean = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
    server = ["server", "--backend-store-uri", store_uri(options.workdir), "--no-serve-artifacts"]
    server += ["--default-artifact-root", str(store / "artifacts"), "--workers", "1"]
    server += ["--host", "127.0.0.1", "--port", str(options.port)]
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", *server], os.environ | lean)
