"""`python -m alnico`, which is the `alnico` command."""

import sys

from ._cli.command import main

sys.exit(main())
