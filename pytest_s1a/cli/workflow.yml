name: benchmarks

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # The git URL or the wheel that you install pytest-s1a from. It isn't in a package registry.
  PACKAGE: ""
  # Each needs its cassettes in the repository. No key is used.
  SCENARIOS: blackjack or ticket_router

jobs:
  replay:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install "${PACKAGE:?Set PACKAGE at the top of this workflow}"

      # To accept a change, or to add a scenario, save the baseline anew and commit it:
      #   pytest benchmarks -m "blackjack or ticket_router" --model=jev --benchmark-json=benchmarks/baseline.json
      - name: Replay the benchmarks, and gate them
        run: >
          pytest benchmarks -m "$SCENARIOS" --model=jev --s1a-http=replay --s1a-html=results/report.html
          --benchmark-compare=benchmarks/baseline.json --s1a-compare-fail=score:0.05

      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: report
          path: results/report.html
