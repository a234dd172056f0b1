"""The checks of tools/gpu-check. docs/gpu-check.md says what each one settles."""
