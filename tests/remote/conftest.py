from orchestrator.conftest import headers, new_workspace  # noqa: F401
