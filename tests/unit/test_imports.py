"""import-linter holds the layers. This holds what it cannot: no circle among the files of one layer."""

from graphlib import TopologicalSorter

import grimp


def test_no_file_is_in_an_import_circle():
    graph = grimp.build_graph("monkey", "monkeycli", cache_dir=None)  # This counts late imports, and those for types.
    imports = {name: graph.find_modules_directly_imported_by(name) - {name} for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 500
