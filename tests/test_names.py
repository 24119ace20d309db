import ast
from collections import defaultdict
from pathlib import Path

import kprobe


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for file in Path(kprobe.__file__).parent.rglob("*.py"):
        for node in ast.parse(file.read_text()).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(str(file))
    assert len(homes) > 100
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}
