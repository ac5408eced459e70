"""What each replica reserves on a cluster, where the settings do not say."""

from hatesift.core.capacity import Capacity
from hatesift.serve.settings import ServeSettings

# Text, the three kinds of media and live streams. The four other deployments reserve half as much each.
_ENCODERS, _IN_ALL = 5, 7


def sized(settings: ServeSettings, nodes: Capacity) -> ServeSettings:
    """One replica of every deployment fits. Raises if what the settings ask for never can."""
    given = settings.model_fields_set
    gpus = settings.gpus if "gpus" in given else 1 / _ENCODERS if nodes.gpus else 0
    hosts = nodes.where(gpus=True) if gpus else nodes
    most = min(settings.cpus, hosts.cpus / (_IN_ALL + 1), *(each.cpus for each in hosts.groups if each.cpus))
    cpus = settings.cpus if "cpus" in given else most
    nodes.require("The service", 1, 0.01)
    nodes.require("The service", 1 + len(settings.warm) + settings.live.warm, cpus, gpus)
    # With the gateway and the fusion head.
    nodes.require("The service", 2 * (2 + len(settings.warm) + settings.live.warm), cpus / 2)
    return settings.model_copy(update={"cpus": cpus, "gpus": gpus})
