import formats
import models
import surroundings
import web
from toolyard import Plugin

plugin = Plugin()

for module in (formats, models, surroundings, web):
    for function in module.TOOLS:
        plugin.tool()(function)
plugin.tool("fetch_read_only", read_only=True)(web.fetch)
