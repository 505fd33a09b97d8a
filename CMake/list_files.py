"""Writes Files.cmake, the list of what Slicer installs. Run it after adding, renaming or removing a file."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LIST = ROOT / "CMake" / "Files.cmake"


def module_folders() -> list[Path]:
    return sorted(folder for folder in ROOT.glob("Lung*") if (folder / f"{folder.name}.py").is_file())


def installed_files(folder: Path) -> list[Path]:
    def is_installed(path: Path) -> bool:
        hidden = any(part.startswith(".") or part == "__pycache__" for part in path.relative_to(folder).parts)
        return path.is_file() and not hidden and path.name != "CMakeLists.txt"

    return sorted(filter(is_installed, folder.rglob("*")), key=Path.as_posix)


def manual_files() -> list[Path]:
    """The licence, and the manual with its pictures and the credits for the data behind the models."""
    pictures = sorted((ROOT / "Resources" / "Screenshots").glob("*.png"))
    return [
        *(ROOT / name for name in ("CHANGELOG.md", "LICENSE", "README.md")),
        *pictures,
        *installed_files(ROOT / "docs"),
    ]


def listing() -> str:
    """For the library and each module, its files as the CMakeLists.txt that installs them must name them."""
    lines = ["# Written by CMake/list_files.py."]
    for folder, base in [(ROOT / "lungseg", ROOT), *((module, module) for module in module_folders())]:
        names = [path.relative_to(base).as_posix() for path in installed_files(folder)]
        for variable, is_script in (("SCRIPTS", True), ("RESOURCES", False)):
            chosen = [f"  {name}" for name in names if name.endswith(".py") == is_script]
            lines += ["", f"set({folder.name}_{variable}", *chosen, "  )"]
    lines += ["", "set(manual_RESOURCES", *(f"  {path.relative_to(ROOT).as_posix()}" for path in manual_files()), "  )"]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    LIST.write_text(listing(), encoding="utf-8", newline="\n")
