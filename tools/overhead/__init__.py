"""The harness's own cost, beside its peers. docs/performance.md has the method."""
