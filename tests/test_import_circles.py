"""The layers are checked by import-linter. This checks the modules within them."""

from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_in_a_circle_even_for_types_alone():
    graph = grimp.build_graph("runout", exclude_type_checking_imports=False, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # A circle raises a CycleError that lists its modules.
    assert "runout.core.task" in TopologicalSorter(imports).static_order()
