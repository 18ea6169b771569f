"""`python -m tare` is the `tare` command."""

import os
import sys

from tare._command import environment, program

os.execve(program(), ["tare", *sys.argv[1:]], environment())
