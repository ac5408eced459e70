"""Makes the libraries' estimators, and turns fitted ones into the plain arrays that a model folder holds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from hatesift.core.errors import unknown
from hatesift.core.plugins import need
from hatesift.core.sections.classical import ClassicalSettings
from hatesift.fusion.classical.heads import Forest, Head, Linear, Trees

# The logit of a class that no training post has.
NEVER = -10.0
_ESTIMATORS: dict[str, Any] = {
    "logistic": lambda: LogisticRegression(max_iter=300),
    "naive_bayes": lambda: MultinomialNB(alpha=0.1),
    "random_forest": lambda: RandomForestClassifier(),
    "svm": lambda: LinearSVC(C=0.3),
    "sgd": lambda: SGDClassifier(loss="modified_huber", alpha=2e-4),
    "adaboost": lambda: AdaBoostClassifier(DecisionTreeClassifier(max_depth=3), n_estimators=100),
    "lightgbm": lambda: need("lightgbm").LGBMClassifier(min_child_samples=5, n_jobs=1, verbose=-1),
}
# One tree's children, features, thresholds and values.
Tree = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def make_estimator(settings: ClassicalSettings, seed: int) -> Any:
    estimator = _ESTIMATORS[settings.estimator]()
    known = estimator.get_params()
    for name in settings.parameters:
        if name not in known:
            raise unknown(f"parameter of {settings.estimator}", name, known)
    return estimator.set_params(**({"random_state": seed} if "random_state" in known else {}) | settings.parameters)


def as_head(estimator: Any, classes: int, *, yes_no: bool, columns: np.ndarray, width: int) -> Head:
    """`estimator` saw some of `classes` classes, and these `columns` of `width` features."""
    seen = np.eye(classes)[estimator.classes_]
    forest = isinstance(estimator, RandomForestClassifier)
    # Maps the estimator's scores to ours. That of yes or no is the one less the other.
    spread = seen @ [[0 if forest else -1], [1]] if yes_no else seen
    unseen = np.zeros(1) if yes_no or forest else NEVER * (1 - seen.sum(0))
    if isinstance(estimator, MultinomialNB):
        # Centred, or a long post would sink every class below one that was never seen.
        own, bias = (each - each.mean(0) for each in (estimator.feature_log_prob_, estimator.class_log_prior_))
    elif hasattr(estimator, "coef_"):
        own, bias = estimator.coef_, estimator.intercept_ + np.zeros(len(estimator.coef_))
    else:
        trees = list(_boosted(estimator) if hasattr(estimator, "booster_") else _grown(estimator))
        roots = np.cumsum([0, *(len(tree[0]) for tree in trees[:-1])])
        children = np.concatenate(
            [np.where(tree[0] < 0, -1, tree[0] + at) for tree, at in zip(trees, roots, strict=True)]
        )
        feature, threshold, value = (np.concatenate([tree[part] for tree in trees]) for part in (1, 2, 3))
        value = value @ spread[-value.shape[1] :] + unseen / len(trees)
        return (Forest if forest else Trees)(
            roots,
            children.astype(np.int32),
            columns[feature.clip(min=0)].astype(np.int32),
            threshold,
            value.astype(np.float32),
        )
    # With two classes, there may be a score for the second only.
    spread = spread[-len(own) :]
    weights = np.zeros((width, spread.shape[1]), np.float32)
    weights[columns] = own.T @ spread
    return Linear(weights, (bias @ spread + unseen).astype(np.float32))


def _grown(ensemble: Any) -> Iterator[Tree]:
    for index, member in enumerate(ensemble.estimators_):
        tree = member.tree_
        shares = tree.value[:, 0]
        if isinstance(ensemble, AdaBoostClassifier):
            value = np.eye(shares.shape[1])[shares.argmax(1)] * ensemble.estimator_weights_[index]
        else:
            value = shares / len(ensemble.estimators_)
        yield np.stack([tree.children_left, tree.children_right], 1), tree.feature, tree.threshold, value


def _boosted(lightgbm: Any) -> Iterator[Tree]:
    dump = lightgbm.booster_.dump_model()
    scores, trees = dump["num_tree_per_iteration"], dump["tree_info"]
    scale = scores / len(trees) if dump["average_output"] else 1
    for index, tree in enumerate(trees):
        nodes, children = [tree["tree_structure"]], []
        for node in nodes:
            inner = "left_child" in node
            children.append([len(nodes), len(nodes) + 1] if inner else [-1, -1])
            nodes.extend([node["left_child"], node["right_child"]] if inner else [])
        feature, threshold, leaf = (
            np.array([node.get(key, 0) for node in nodes]) for key in ("split_feature", "threshold", "leaf_value")
        )
        value = np.outer(leaf * scale, np.eye(scores)[index % scores])
        yield np.array(children), feature, threshold.astype(float), value
