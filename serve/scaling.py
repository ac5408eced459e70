"""The gateways' autoscaling policy. Ray sends this module to its controller, so it imports nothing of ours."""

from typing import Any

from ray.serve.autoscaling_policy import replica_queue_length_autoscaling_policy

STREAMS = "streams"


def keep_streams(context: Any) -> tuple[float, dict[str, Any]]:
    """Ray's own, except that no gateway goes while a stream is open: one that is told to stop closes its WebSockets."""
    wanted, state = replica_queue_length_autoscaling_policy(context)
    if wanted < context.target_num_replicas and any((context.aggregated_metrics or {}).get(STREAMS, {}).values()):
        return context.target_num_replicas, state
    return wanted, state
