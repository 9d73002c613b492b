"""Replaces the names of fitted transforms in derived features with the constants that were learned."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from skewless.errors import InputError, SignatureError
from skewless.feature_defs.expressions import Apply, Name, Node, Syntax
from skewless.feature_defs.parsing import ConfigEntry, Learned, Mistakes
from skewless.pipelines.columns import FLOAT64, NULL, list_of
from skewless.pipelines.execution import SCALE_PARTS, Fit
from skewless.pipelines.specs import Constant


@dataclass(frozen=True)
class FittedConstants:
    """Holds the `fitted` section, and what has been learned for it so far.

    A transform that is not fitted yet gets placeholder constants, so that the rest can still be checked.
    """

    declared: ConfigEntry
    learned: Mapping[str, Learned]

    def filled(self, syntax: Syntax) -> tuple[Syntax, dict[str, str]]:
        """Returns the expression with constants for its fitted names, and the digest of each one used."""
        used = [name.partition(".")[0] for name in syntax.names if name.partition(".")[0] in self.declared]
        if not used:
            return syntax, {}
        digests = {name: self.learned[name].digest if name in self.learned else "" for name in used}
        return Syntax(self._filled(syntax.root)), digests

    def _filled(self, node: Node, is_known_values: bool = False) -> Node:
        if isinstance(node, Apply):
            is_lookup = node.operator == "vocabulary"
            known = node.keywords.index("known") - len(node.keywords) if "known" in node.keywords else -1
            place = len(node.args) + known if is_lookup else None
            return replace(node, args=tuple(self._filled(arg, i == place) for i, arg in enumerate(node.args)))
        if not isinstance(node, Name) or (name := node.text.partition(".")[0]) not in self.declared:
            return node
        constants = self._constants(name)
        if node.text not in constants:
            raise SignatureError(f"{node.text!r} is not a fitted constant; write {' or '.join(constants)}")
        if self.declared[name]["fit"] == "vocabulary" and not is_known_values:
            raise SignatureError(f"{name!r} is a vocabulary, so write vocabulary(x, {name})")
        return constants[node.text]

    def _constants(self, name: str) -> Mapping[str, Constant]:
        if self.declared[name]["fit"] == "scale":
            placeholders = {f"{name}.{part}": Constant(0.0, FLOAT64) for part in SCALE_PARTS}
        else:
            placeholders = {name: Constant((), list_of(NULL))}
        learned = self.learned[name].constants if name in self.learned else {}
        return learned if learned.keys() == placeholders.keys() else placeholders

    def is_current(self, fit: Fit) -> bool:
        """Returns whether the transform was fitted under its present definition."""
        learned = self.learned.get(fit.name)
        is_same = learned is not None and learned.definition == fit.definition
        return is_same and self._constants(fit.name) is self.learned[fit.name].constants

    def require(self, fits: Mapping[str, Fit], folder: Path, mistakes: Mistakes) -> None:
        """Reports each transform that cannot be used until it is fitted."""
        for name, fit in fits.items():
            with mistakes.at(self.declared.place_of(name)):
                if not self.is_current(fit):
                    cause = "its definition changed after it was" if name in self.learned else "it is not yet"
                    raise InputError(f"{cause} fitted; run `skewless fit {folder} {name}`")
