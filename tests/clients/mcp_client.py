"""Calls tools of `inquest mcp` with the official MCP client, and prints each result as a line of JSON.

The arguments are the path of `inquest`, and then pairs of a tool's name and its arguments in JSON.
"""

import asyncio
import json
import os
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def main(inquest, calls):
    server = StdioServerParameters(command=inquest, args=["mcp"], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        print(json.dumps([tool.name for tool in (await session.list_tools()).tools]))
        for name, arguments in zip(calls[::2], calls[1::2], strict=True):
            result = await session.call_tool(name, json.loads(arguments))
            print(
                json.dumps(
                    {"error": result.content[0].text} if result.is_error else result.structured_content
                )
            )


asyncio.run(main(sys.argv[1], sys.argv[2:]))
