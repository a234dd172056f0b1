"""The scenarios of tools/bench. docs/performance.md describes their method."""
