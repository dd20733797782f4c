"""`python -m pytest_s1a.cli`, for where the script is not on PATH."""

from pytest_s1a.cli.main import main

raise SystemExit(main())
