"""What each value of a scene means, and so which that an older plan served still mean the same."""

import functools

from skewless.pipelines.specs import Call, Expr, Ref, Scene, fingerprint, reads_by_feature


def unchanged_features(scene: Scene, served: Scene) -> dict[str, str]:
    """For each column or feature of `scene` that `served` had too, the name that it had there."""
    old = fingerprints_by_name(served)
    by_meaning = {meaning: name for name, meaning in old.items()}
    return {
        name: by_meaning[meaning]
        for name, meaning in fingerprints_by_name(scene).items()
        if meaning in by_meaning
    }


def fingerprints_by_name(scene: Scene) -> dict[str, str]:
    """A fingerprint of each value's whole definition, in which no feature's name or stage has a part."""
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
        return fingerprint(source, group.key, feature, group.ttl_ms, [*map(of_name, group.bindings)])

    def of_expr(expr: Expr) -> str:
        if isinstance(expr, Ref):
            return of_name(expr.name)
        if isinstance(expr, Call):
            return fingerprint(expr.operator, expr.origin, expr.type, [*map(of_expr, expr.args)])
        return fingerprint(expr)

    return {name: of_name(name) for name in (*scene.columns, *reads, *scene.derived)}
