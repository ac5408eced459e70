"""Fetches a media URL for a client, but only from where the operator has allowed."""

import asyncio
import ipaddress
import socket
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cached_property

import httpx

from hatesift.core.errors import InputError

_REDIRECTS = 5
_STALL_S = 15


class Fetcher:
    def __init__(self, allowed: Sequence[str], max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._hosts: list[str] = []
        self._networks: list[ipaddress.IPv4Network | ipaddress.IPv6Network] = []
        for entry in allowed:
            try:
                self._networks.append(ipaddress.ip_network(entry, strict=False))
            except ValueError:
                if set(entry) & set("/:@"):
                    raise InputError(
                        f"allow_urls takes hosts and networks, such as cdn.example.com, not '{entry}'."
                    ) from None
                self._hosts.append(entry.lower())

    @cached_property
    def _client(self) -> httpx.AsyncClient:
        # No proxy from the environment, which would resolve the name itself. No reuse, as hosts may share an address.
        return httpx.AsyncClient(trust_env=False, timeout=_STALL_S, limits=httpx.Limits(max_keepalive_connections=0))

    async def fetch(self, address: str) -> bytes:
        """Messages never repeat the URL, which may hold a secret."""
        try:
            url = httpx.URL(address)
            for _ in range(_REDIRECTS + 1):
                # We connect to the address that was checked, so that the name cannot point elsewhere in between.
                checked = url.copy_with(host=await self._checked_address(url))
                headers = {"host": url.netloc.decode(), "accept-encoding": "identity"}
                request = httpx.Request(
                    "GET",
                    checked,
                    headers=headers,
                    extensions={"sni_hostname": url.host, "timeout": self._client.timeout.as_dict()},
                )
                response = await self._client.send(request, stream=True)
                try:
                    if not response.has_redirect_location:
                        return await self._body(response)
                    url = url.join(response.headers["location"])
                finally:
                    await response.aclose()
        except InputError:
            raise
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, OverflowError) as error:
            raise InputError(f"The URL could not be fetched ({type(error).__name__}).") from None
        raise InputError(f"The URL redirects more than {_REDIRECTS} times.")

    def check_allowed(self, url: httpx.URL) -> None:
        """By name alone: a host that is not listed is never looked up."""
        if url.scheme not in ("http", "https") or not (self._named(url.host) or self._in_networks(url.host)):
            raise InputError("The URL is not on this server's allow-list (allow_urls). Send the media as a data: URI.")

    def _named(self, host: str) -> bool:
        return any(fnmatchcase(host, pattern) for pattern in self._hosts)

    def _in_networks(self, host: str) -> bool:
        try:
            return any(ipaddress.ip_address(host) in network for network in self._networks)
        except ValueError:
            return False

    async def _checked_address(self, url: httpx.URL) -> str:
        self.check_allowed(url)
        found = await asyncio.get_running_loop().getaddrinfo(url.host, None, type=socket.SOCK_STREAM)
        for *_, (address, *_) in found:
            parsed = ipaddress.ip_address(address)
            if (getattr(parsed, "ipv4_mapped", None) or parsed).is_global or self._in_networks(str(address)):
                return str(address)
        raise InputError("The URL's host has a private address, and its network is not on the allow-list (allow_urls).")

    async def _body(self, response: httpx.Response) -> bytes:
        if not response.is_success:
            raise InputError(f"The URL's server answered {response.status_code}.")
        body = bytearray()
        async for block in response.aiter_raw():
            body += block
            if len(body) > self._max_bytes:
                raise InputError(f"The URL's content is over the limit of {self._max_bytes:,} bytes (max_body_bytes).")
        return bytes(body)
