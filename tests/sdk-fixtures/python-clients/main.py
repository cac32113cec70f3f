"""Every client is given the mock's address and made-up credentials, so that none looks for real ones.

Some libraries are imported where they are used, since all of them together would not fit in a snapshot.
"""

import io
from datetime import UTC, datetime

import anthropic
import dateutil.tz
import jsonschema
import notion_client
import openai
import pygments.formatters
import pygments.lexers
import stripe
import twilio.rest
from toolyard import Plugin

plugin = Plugin()
QUESTION = {"model": "any", "messages": [{"role": "user", "content": "Hello"}]}


@plugin.tool()
def ask_openai(url: str) -> str:
    return openai.OpenAI(base_url=url, api_key="made-up").chat.completions.create(**QUESTION).choices[0].message.content


@plugin.tool()
async def stream_openai(url: str) -> list[str]:
    async with openai.AsyncOpenAI(base_url=url, api_key="made-up") as client:
        stream = await client.chat.completions.create(**QUESTION, stream=True)
        return [chunk.choices[0].delta.content async for chunk in stream]


@plugin.tool()
def stream_anthropic(url: str) -> list[object]:
    client = anthropic.Anthropic(base_url=url, api_key="made-up")
    with client.messages.stream(**QUESTION, max_tokens=10) as stream:
        return [event.snapshot for event in stream if event.type == "input_json"]


@plugin.tool()
def use_s3(url: str) -> str:
    import boto3
    import botocore.config

    config = botocore.config.Config(s3={"addressing_style": "path"}, retries={"total_max_attempts": 1})
    keys = {"aws_access_key_id": "made-up", "aws_secret_access_key": "made-up"}
    s3 = boto3.client("s3", endpoint_url=url, region_name="us-east-1", config=config, **keys)
    s3.put_object(Bucket="notes", Key="a.txt", Body=b"words")
    return s3.get_object(Bucket="notes", Key="a.txt")["Body"].read().decode()


@plugin.tool()
def add_stripe_customer(url: str) -> str:
    client = stripe.StripeClient("made-up", base_addresses={"api": url})
    return client.v1.customers.create({"name": "Ada"}).id


@plugin.tool()
def send_with_twilio(url: str) -> str:
    client = twilio.rest.Client("AC1", "made-up")
    client.api.base_url = url
    return client.messages.create(to="+15550100", from_="+15550101", body="Hello").sid


@plugin.tool()
def search_notion(url: str) -> str:
    return notion_client.Client(auth="made-up", base_url=url).search(query="plans")["results"][0]["id"]


def _spreadsheet(text):
    import openpyxl

    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = text
    book.save(file)
    return openpyxl.load_workbook(file).active["A1"].value


def _pdf(text):
    import pypdf

    writer, file = pypdf.PdfWriter(), io.BytesIO()
    writer.add_blank_page(100, 100)
    writer.add_metadata({"/Title": text})
    writer.write(file)
    return pypdf.PdfReader(file).metadata.title


def _query(text):
    import sqlalchemy

    with sqlalchemy.create_engine("sqlite://").connect() as connection:
        return connection.scalar(sqlalchemy.select(sqlalchemy.func.upper(text)))


USES = {
    "jsonschema": lambda text: next(jsonschema.Draft202012Validator({"type": "integer"}).iter_errors(text)).message,
    "openpyxl": _spreadsheet,
    "pygments": lambda text: pygments.highlight(
        text, pygments.lexers.get_lexer_by_name("json"), pygments.formatters.HtmlFormatter(nowrap=True)
    ),
    "pypdf": _pdf,
    "python-dateutil": lambda zone: datetime(2030, 7, 1, tzinfo=UTC).astimezone(dateutil.tz.gettz(zone)).tzname(),
    "sqlalchemy": _query,
}


@plugin.tool()
def use(library: str, text: str) -> str:
    return USES[library](text)
