"""`python -m alnico`, which is the `alnico` command."""

import sys

from ._command import main

sys.exit(main())
