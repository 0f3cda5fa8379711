"""What end-to-end tests are built from. conftest.py has the fixtures that start and stop it."""

from .cli import Cli, container, definition, job_definition, rows, words
from .docker_host import IMAGE, DockerHost
from .groups import Groups, attach_provider
from .machine import (BERTH, ROOT, SHARED, TOOLS, aws_environment, clean_environment, missing,
                      require_docker, require_program, require_root, require_shared, require_tool)
from .process import Process
from .server import Key, Server
from .waiting import wait_for

__all__ = [
    "BERTH", "Cli", "DockerHost", "Groups", "IMAGE", "Key", "Process", "ROOT", "SHARED", "Server",
    "TOOLS", "attach_provider", "aws_environment", "clean_environment", "container", "definition",
    "job_definition", "missing", "require_docker", "require_program", "require_root",
    "require_shared", "require_tool", "rows", "wait_for", "words",
]
