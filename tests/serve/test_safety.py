"""Runs last in this folder, so that the logs have seen all the other tests' traffic."""

import ipaddress
from contextlib import suppress

import grpc
import httpx
import psutil
import pytest
from made_up import H
from served import KEY


def listeners(server):
    for process in server.family():
        with suppress(psutil.Error):
            for each in process.net_connections("tcp"):
                address = each.laddr and ipaddress.ip_address(each.laddr.ip)
                if each.status == psutil.CONN_LISTEN:
                    yield " ".join(process.cmdline()), getattr(address, "ipv4_mapped", None) or address, each.laddr.port


def test_each_listener_is_on_loopback_or_refuses_work_without_rays_token(server):
    found = list(listeners(server))
    assert any(port == httpx.URL(server.url).port and address.is_loopback for _, address, port in found)
    for name, address, port in found:
        if address.is_loopback:
            continue
        if name.startswith("ray::ServeReplica"):
            with grpc.insecure_channel(f"127.0.0.1:{port}") as channel, pytest.raises(grpc.RpcError) as error:
                channel.unary_unary("/ray.serve.ASGIService/HandleRequest")(b"", timeout=30)
            assert error.value.code() == grpc.StatusCode.UNAUTHENTICATED, name
        else:
            assert name.startswith("ray::HAProxyManager"), (name, port)
            assert httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).status_code == 401


def test_no_post_and_no_key_reaches_a_log(server):
    server.detect({"text": H})
    server.http.post(f"/v1alpha1/comments:analyze?key={KEY}", json={"comment": {"text": H}})
    logs = server.logs()
    assert len(logs) > 10
    assert [log for log in logs if b"vermin" in log.read_bytes() or KEY.encode() in log.read_bytes()] == []


def test_nothing_calls_out(server, outside):
    assert server.detect({"text": H}).is_success
    assert outside.asked == []
