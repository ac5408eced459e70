"""Turns a post's chance of harm into a decision, by thresholds that keep false alarms within a budget."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, Field

from hatesift.core.errors import InputError
from hatesift.core.sections.policy import PolicySettings
from hatesift.core.verdict import Decision
from hatesift.encoders.text.language import primary

ANY_LANGUAGE = "*"
# Fewer harmless posts than this give a language thresholds that are mostly noise.
_ENOUGH_POSTS = 300
_BUDGETS = [0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 1]
# A budget is a ceiling. However much of it is left, a post that is more likely harmless is not flagged.
_LOWEST_FLAG, _LOWEST_REVIEW = 0.5, 0.25


class Thresholds(BaseModel):
    review: float
    flag: float


class Policy(BaseModel):
    thresholds: dict[str, Thresholds]
    # By language, the score that each share of harmless validation posts passed. New budgets are read from it.
    budgets: list[float] = Field(default_factory=_BUDGETS.copy)
    harmless_scores: dict[str, list[float]]

    def decide(self, harm: float, language: str | None) -> Decision:
        thresholds = self.thresholds.get(language or ANY_LANGUAGE) or self.thresholds[ANY_LANGUAGE]
        return "flag" if harm >= thresholds.flag else "review" if harm >= thresholds.review else "allow"

    def with_budget(self, budget: PolicySettings) -> Policy:
        thresholds = {}
        for language, scores in self.harmless_scores.items():
            review, flag = np.interp(
                [budget.review_false_alarms, budget.flag_false_alarms], self.budgets, scores
            ).tolist()
            flag = max(flag, _LOWEST_FLAG)
            thresholds[language] = Thresholds(review=min(max(review, _LOWEST_REVIEW), flag), flag=flag)
        return self.model_copy(update={"thresholds": thresholds})

    def with_thresholds(self, review: float | None, flag: float | None, language: str | None) -> Policy:
        """Sets those that are given, for one language or for all."""
        thresholds = dict(self.thresholds)
        for name in [primary(language)] if language else list(thresholds):
            old = thresholds.get(name, thresholds[ANY_LANGUAGE])
            new_flag = old.flag if flag is None else flag
            if review is not None and review > new_flag:
                raise InputError(f"The review threshold ({review:g}) is above the flag threshold ({new_flag:g}).")
            thresholds[name] = Thresholds(review=min(old.review, new_flag) if review is None else review, flag=new_flag)
        return self.model_copy(update={"thresholds": thresholds})


def fit_policy(harm: np.ndarray, truth: np.ndarray, languages: Sequence[str | None], budget: PolicySettings) -> Policy:
    harmless = truth <= 0.5
    by_language = {ANY_LANGUAGE: harm[harmless] if harmless.any() else np.zeros(1)}
    for language in sorted(set(filter(None, languages))):
        own = harm[harmless & (np.array(languages) == language)]
        if len(own) >= _ENOUGH_POSTS:
            by_language[language] = own
    scores = {
        # Just above the quantile, since a score equal to a threshold passes it.
        language: (np.quantile(own, 1 - np.array(_BUDGETS), method="higher") + 1e-4).round(4).tolist()
        for language, own in by_language.items()
    }
    return Policy(thresholds={}, harmless_scores=scores).with_budget(budget)
