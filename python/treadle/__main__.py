"""`python -m treadle` is the `treadle` command."""

import os
import sys

from treadle import COMMAND_PATH

os.execv(COMMAND_PATH, ["treadle", *sys.argv[1:]])
