"""Fingerprints each feature of a scene, to tell which values that an older plan served are still valid."""

import functools

from skewless.pipelines.specs import Call, Expr, Ref, Scene, fingerprint, reads_by_feature


def unchanged_features(scene: Scene, served: Scene) -> dict[str, str]:
    """Maps each column or feature of `scene` that `served` defined the same way to its name in `served`."""
    old = fingerprints_by_name(served)
    old_names = {digest: name for name, digest in old.items()}
    return {
        name: old_names[digest] for name, digest in fingerprints_by_name(scene).items() if digest in old_names
    }


def fingerprints_by_name(scene: Scene) -> dict[str, str]:
    """Returns a fingerprint of the whole definition of each column and feature, down to its source.

    Features' names and stages are left out, so renaming a feature keeps its fingerprint.
    """
    reads = reads_by_feature(scene)

    @functools.cache
    def of_name(name: str) -> str:
        if name in scene.derived:
            return of_expr(scene.derived[name])
        if name not in reads:
            return fingerprint(name, scene.columns.get(name))
        group = reads[name].group
        feature = group.features[name]
        source = group.source.narrowed(group.columns_read(name))
        return fingerprint(source, group.key, feature, *group.version_rules, [*map(of_name, group.bindings)])

    def of_expr(expr: Expr) -> str:
        if isinstance(expr, Ref):
            return of_name(expr.name)
        if isinstance(expr, Call):
            return fingerprint(expr.operator, expr.origin, expr.type, [*map(of_expr, expr.args)])
        return fingerprint(expr)

    return {name: of_name(name) for name in (*scene.columns, *reads, *scene.derived)}
