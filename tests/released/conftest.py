from orchestrator.conftest import (  # noqa: F401
    headers,
    new_workspace,
    shared_workspace,
    workspace,
)
