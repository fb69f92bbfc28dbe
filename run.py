"""Train one run, or a study with -m. The same as `urine-lab run`."""

import sys

from urine_lab.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
