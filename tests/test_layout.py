"""The folders show the design. `make lint` checks what each may import."""

from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_few_files_lie_outside_a_folder():
    assert len(list(ROOT.glob("engine/*.py"))) <= 10


def test_every_folder_has_a_folder_of_tests():
    folders = [file.parent.relative_to(ROOT / "engine") for file in ROOT.glob("engine/*/**/*.py")]
    untested = {folder for folder in folders if not any(ROOT.glob(f"tests/{folder}/test_*.py"))}
    assert folders
    assert not untested
