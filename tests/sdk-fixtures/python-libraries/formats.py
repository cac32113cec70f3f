"""Libraries that read and write text."""

import bs4
import dateutil.parser
import dateutil.rrule
import feedparser
import jinja2
import markdown
import tabulate
import yaml


def _second_friday(text):
    start = dateutil.parser.parse(text)
    return str(dateutil.rrule.rrule(dateutil.rrule.WEEKLY, start, byweekday=dateutil.rrule.FR)[1].date())


USES = {
    "beautifulsoup4": lambda text: bs4.BeautifulSoup(text, "html.parser").select_one("p > b").text,
    "feedparser": lambda url: feedparser.parse(url).entries[0].title,
    "jinja2": lambda name: (
        jinja2.Environment(loader=jinja2.PackageLoader("late", ".")).get_template("greeting.txt").render(name=name)
    ),
    "markdown": lambda text: markdown.markdown(text, extensions=["abbr"]),
    "python-dateutil": _second_friday,
    "pyyaml": lambda text: yaml.safe_dump(yaml.safe_load(text)),
    "tabulate": lambda text: tabulate.tabulate([text.split()], ["a", "b"], "github"),
}


def use(library: str, text: str) -> str:
    return USES[library](text)


TOOLS = [use]
