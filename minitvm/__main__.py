"""Run the `minitvm` command as `python -m minitvm`."""

import sys

from minitvm.course.cli import main

sys.exit(main())
