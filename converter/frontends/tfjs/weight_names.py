"""Which weight of the manifest is which weight of a layer."""

from collections import defaultdict
from collections.abc import Sequence

from nnconv.converter.errors import InputError, quoted
from nnconv.converter.frontends.tfjs.artifacts import Weights


class WeightNames:
    """Finds a layer's weights. Each version of Keras wraps their names in different scopes:

    lstm/kernel    lstm/lstm_cell_1/kernel    sequential/lstm/lstm_cell/kernel:0    lstm/0
    """

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.read: set[str] = set()
        self._by_scope: dict[str, list[tuple[list[str], str, str]]] = defaultdict(list)
        for name in weights.specs:
            *scopes, last = name.removesuffix(":0").split("/")
            for scope in set(scopes):
                self._by_scope[scope].append((scopes, last, name))

    def find(
        self,
        path: Sequence[str],
        hints: Sequence[str],
        wrapped: Sequence[str],
        names: Sequence[str],
        nth: int,
    ) -> str:
        """The weight inside the scopes of `path`, and of as many of the last `hints` as any is.

        A layer that was built before it was wrapped has weights outside its wrapper's scope.
        """
        wanted = "/".join(path).split("/")
        best = self._best(wanted, hints, names)
        for scope in wrapped:
            best = best or self._best([scope], hints, names, at_root=True)
        if len(best) > nth and best[0][0] >= 0:
            return best[nth][1]
        if len(best) == 1 and best[0][0] < 0:
            return best[0][1]
        if not best and names[0] in ("mean", "variance") and names[0] in self.weights.specs:
            return names[0]  # Keras 2 builds an adapted Normalization outside any scope
        sought = quoted("/".join([*wanted, names[0]]))
        if best and best[0][0] < 0:
            listed = " and ".join(quoted(name) for _, name in best[:2])
            raise InputError(f"both {listed} could be the weight {sought}")
        raise InputError(f"the manifest has no weight named {sought}")

    def _best(
        self, wanted: list[str], hints: Sequence[str], names: Sequence[str], at_root: bool = False
    ) -> list[tuple[int, str]]:
        """The weights that fit best, each with its number if it has one in place of a name."""
        ranked = defaultdict(list)
        for scopes, last, name in min((self._by_scope[scope] for scope in wanted), key=len):
            remaining = iter(scopes[:1] if at_root else scopes)
            if (last in names or last.isdecimal()) and all(scope in remaining for scope in wanted):
                rank = *(hint in scopes for hint in reversed(hints)), -len(scopes)
                ranked[rank].append((int(last) if last.isdecimal() else -1, name))
        return sorted(ranked[max(ranked)]) if ranked else []

    def refuse_unread(self) -> None:
        """A weight beside those that a layer reads would be part of what it computes."""
        scopes = {name.rpartition("/")[0] for name in self.read} - {""}
        for name, spec in self.weights.specs.items():
            # A scalar is a count that only training needs.
            if spec.shape and name not in self.read and name.rpartition("/")[0] in scopes:
                cause = f"its layer has no use for the weight {quoted(name)}"
                raise InputError(cause, "if it is an adapter such as LoRA, merge it before export")
