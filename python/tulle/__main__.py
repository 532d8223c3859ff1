"""`python -m tulle` is the `tulle` command."""

import sys

from tulle._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
