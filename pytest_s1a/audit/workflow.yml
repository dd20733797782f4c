# GitHub reads workflows only from .github/workflows at the top of a repository. Move this file there if need be.
name: audit

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # The git URL or the wheel that you install pytest-s1a from. It isn't in a package registry.
  PACKAGE: ""
  # Where test_audit.py is, from the top of the repository.
  FOLDER: .

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install "${PACKAGE:?Set PACKAGE at the top of this workflow}"
      - name: Hold the settings to the logged calls, with no key
        run: pytest "$FOLDER/test_audit.py" --s1a-http=replay
