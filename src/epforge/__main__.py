import sys

from epforge.cli.main import main

sys.exit(main())
