"""import-linter's contracts, made to see the imports that registries name in strings."""

from importlib import import_module

from importlinter.contracts.acyclic_siblings import AcyclicSiblingsContract
from importlinter.contracts.layers import LayersContract

from octron_engine.core import registry


def with_lazy_imports(graph):
    for module in graph.find_modules_that_directly_import(registry.__name__):
        found = [value for value in vars(import_module(module)).values() if isinstance(value, registry.Registry)]
        for entry in (entry for entries in found for entry in entries.values()):
            for lazy in (value for value in vars(entry).values() if isinstance(value, registry.Lazy)):
                imported = f"octron_engine.{lazy.target.partition(':')[0]}"
                assert imported in graph.modules, f"{module} names {lazy.target}, which does not exist"
                graph.add_import(importer=module, imported=imported, line_number=1, line_contents=lazy.target)
    return graph


class Layers(LayersContract):
    def check(self, graph, verbose):
        return super().check(with_lazy_imports(graph), verbose)


class Acyclic(AcyclicSiblingsContract):
    def check(self, graph, verbose):
        return super().check(with_lazy_imports(graph), verbose)
