"""A TCP relay on loopback that can be slowed, cut or brought down."""

import asyncio
import threading
from contextlib import suppress


class Relay:
    def __init__(self, target_port: int) -> None:
        self.delay = 0.0
        self.cut = False
        """Nothing arrives and nothing is refused, as in a partition."""
        self.down = False
        self._target_port = target_port
        self._loop = asyncio.new_event_loop()
        server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.port: int = server.sockets[0].getsockname()[1]
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    async def _serve(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        try:
            replies, server = await asyncio.open_connection("127.0.0.1", self._target_port)
        except OSError:
            client.close()
        else:
            await asyncio.gather(self._carry(requests, server), self._carry(replies, client))

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while (data := await reader.read(1 << 20)) and not self.down:
                await self._held_up()
                writer.write(data)
        await self._held_up()
        writer.close()

    async def _held_up(self) -> None:
        await asyncio.sleep(self.delay)
        while self.cut:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
