"""Puts a database some way off."""

import asyncio
import selectors
import socket
from threading import Thread
from urllib.parse import urlsplit


class SlowLink:
    """Relays connections to the server of a URL, with a delay each way. It is then at `url`."""

    def __init__(self, url, seconds):
        target = urlsplit(url)
        self._target, self._seconds = (target.hostname, target.port or 5432), seconds
        listener = socket.create_server(("127.0.0.1", 0))
        user, at, _ = target.netloc.rpartition("@")
        address = f"{user}{at}127.0.0.1:{listener.getsockname()[1]}"
        self.url = target._replace(netloc=address).geturl()
        # The default selector rounds each wait up to a whole millisecond.
        self._loop = asyncio.SelectorEventLoop(selectors.SelectSelector())
        self._closed = self._loop.create_future()
        self._thread = Thread(target=self._loop.run_until_complete, args=[self._serve(listener)])
        self._thread.start()

    def close(self):
        self._loop.call_soon_threadsafe(self._closed.set_result, None)
        self._thread.join()
        self._loop.close()

    async def _serve(self, listener):
        async with await asyncio.start_server(self._relay, sock=listener):
            await self._closed
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await asyncio.sleep(0.1)

    async def _relay(self, near_reader, near_writer):
        near_writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        far_reader, far_writer = await asyncio.open_connection(*self._target)
        await asyncio.gather(self._pump(near_reader, far_writer),
                             self._pump(far_reader, near_writer), return_exceptions=True)

    async def _pump(self, reader, writer):
        try:
            while data := await reader.read(1 << 18):
                self._loop.call_later(self._seconds, writer.write, data)
        finally:
            self._loop.call_later(self._seconds, writer.close)
