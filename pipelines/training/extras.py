"""Fits a recipe's extras, on the training split alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import accumulate

import numpy as np

from hatesift.core.errors import InputError
from hatesift.core.recipe import Recipe
from hatesift.core.tasks import Tasks
from hatesift.fusion.extras import (
    Extras,
    Fitted,
    as_category,
    as_number,
    as_time,
    author_key,
    facts_of,
    topic_model,
    words_of,
)
from hatesift.pipelines.training.examples import Example

_MOST_VALUES, _MOST_DISTINCT, _TOPIC_POSTS = 32, 100_000, 50_000


def fit_extras(recipe: Recipe, examples: Iterable[Example]) -> Extras:
    settings, tasks = recipe.extras, Tasks(recipe.tasks)
    counts: dict[str, Counter[str]] = {column: Counter() for column in settings.metadata}
    worded, texts = set[str](), list[str]()
    posts: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for example in examples:
        facts = facts_of(example.reading)
        for column in counts.keys() & facts.keys():
            if as_number(facts[column]) is None:
                worded.add(column)
            if len(counts[column]) < _MOST_DISTINCT:
                counts[column][as_category(facts[column])] += 1
        if (author := settings.author) and author.column in facts:
            if (time := as_time(facts.get(author.time))) is None:
                raise InputError(f"An author's record needs each post's '{author.time}', as a number or an ISO date.")
            if not np.isnan(harm := tasks.harm(example.target[None])[0]):
                posts[author_key(facts[author.column])].append((time, float(harm)))
        if settings.topics and len(texts) < _TOPIC_POSTS:
            texts.append(words_of(example.reading))

    lacking = [column for column, found in counts.items() if not found]
    if lacking := lacking + ([settings.author.column] if settings.author and not posts else []):
        raise InputError(f"No training row has a column or a metadata key named '{lacking[0]}'.")
    fitted = fit_topics(texts, settings.topics, "extras") if settings.topics else Fitted()
    for column, found in counts.items():
        fitted.values[column] = [value for value, _ in found.most_common(_MOST_VALUES)] if column in worded else None
    for key, own in posts.items():
        own.sort()
        fitted.records[key] = [time for time, _ in own], list(accumulate(harm for _, harm in own))
    for model in settings.signals:
        from hatesift.encoders.signals import labels_of

        fitted.labels.setdefault(model.reads, []).extend(labels_of(model))
    extras = Extras(settings, fitted)
    for kind in ("words", "sounds") if settings.disagreement else ():
        if not any(extras.valences(kind)):
            raise InputError(f"Give a `valence` to some of these labels: {', '.join(fitted.labels[kind][:30])}.")
    return extras


def fit_topics(texts: list[str], topics: int, section: str) -> Fitted:
    try:
        counter, lda = topic_model(None, topics).fit(texts[:_TOPIC_POSTS])
    except ValueError:
        raise InputError(f"{section}.topics needs words in the training rows.") from None
    return Fitted(vocabulary=counter.get_feature_names_out().tolist(), topics=lda.components_.round(3).tolist())
