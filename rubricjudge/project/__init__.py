"""A project's settings file, and the files that a new project starts from."""

from rubricjudge.project.settings import Settings, load_settings
from rubricjudge.project.starting import init_project

__all__ = ["Settings", "init_project", "load_settings"]
