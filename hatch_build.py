"""Include the Julia package in the wheel. An editable install uses the checkout's files."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# juliapkg reads a juliapkg.json in any installed package, and resolves its paths relative to it.
JULIA_FILES = ("juliapkg.json", "julia/Project.toml", "julia/src", "julia/ext")


class JuliaFilesHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":
            file_names = (name for name in JULIA_FILES if Path(self.root, name).exists())
            build_data["force_include"] |= {name: f"virgil/{name}" for name in file_names}
