import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "papers.md").read_text(encoding="utf-8")


def test_papers_page_names_existing_tests():
    sources = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    names = re.findall(r"`(test_\w+)`", PAGE)
    assert names and [name for name in names if f"def {name}(" not in sources] == []


def test_papers_page_names_existing_code():
    references = re.findall(r"`([\w/]+\.py)`: ([^|]+)", PAGE)
    assert references
    for path, names in references:
        source = (ROOT / "tftrack" / path).read_text(encoding="utf-8")
        for name in re.findall(r"`(\w+)`", names):
            assert re.search(rf"^(def |class )?{name}\b", source, re.MULTILINE), f"{path}: {name}"
