"""What a model's scores lead to, and what it must show before it is promoted."""

from typing import Literal

from hatesift.core.settings import Settings, Share


class PolicySettings(Settings):
    """The shares of harmless validation posts that may be flagged, and that may reach review or worse."""

    flag_false_alarms: Share = 0.02
    review_false_alarms: Share = 0.1


class Gates(Settings):
    """What a candidate must meet for `hatesift promote` to give it an alias."""

    metric: Literal["macro_f1", "auroc", "accuracy"] = "macro_f1"
    at_least: Share = 0.0
    max_drop: Share = 0.005
    max_group_false_alarms: Share = 1.0
    max_group_false_alarm_rise: Share = 0.02
