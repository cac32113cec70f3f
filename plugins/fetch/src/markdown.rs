//! From HTML to Markdown, with links that can be fetched as they stand.

use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::{BulletListMarker, NestingDepthLimit, Options};
use htmd::{Element, HtmlToMarkdown};
use toolyard_sdk::http::Url;
use toolyard_sdk::{Error, Result};

use crate::{code, tables};

/// Browsers stop nesting here too.
const MAX_DEPTH: usize = 512;
/// Careless pages leave some elements open, which the parser closes. None leaves this many.
const MAX_UNCLOSED: usize = 10_000;
/// A main part with less than this is a placeholder.
const MIN_MAIN_BYTES: usize = 200;
/// These have no end tag, or may leave it out.
const NEVER_CLOSED: &str = "area base br col dd dt embed hr img input li link meta option p source td th tr track wbr";
/// These hold nothing that a reader sees as text.
const UNSEEN: [&str; 7] = ["head", "script", "style", "template", "svg", "iframe", "select"];
/// Pages hide these with the attribute `hidden`.
const HIDEABLE: [&str; 8] = ["div", "span", "section", "aside", "nav", "p", "ul", "form"];
/// The labels of a heading's link to itself.
const ANCHORS: [&str; 4] = ["#", "\\#", "¶", "§"];

/// A target that is only a place on this page, or holds its own data, is no use to a model.
fn target(base: &Url, element: &Element, attribute: &str) -> Option<String> {
    let written = element
        .node
        .attr(attribute)
        .filter(|written| !written.starts_with('#'))?;
    let url = base.join(&written).ok()?;
    let is_useful = ["http", "https", "mailto"].contains(&url.scheme());
    is_useful.then(|| url.as_str().replace('(', "%28").replace(')', "%29"))
}

fn link(base: &Url, handlers: &dyn Handlers, element: &Element) -> HandlerResult {
    let content = handlers.walk_children_content(element.node, element.context);
    let label = content.trim();
    match target(base, element, "href") {
        Some(url) if label.contains('\n') => format!("{content}\n\n<{url}>\n\n"),
        Some(url) if !label.is_empty() => content.replacen(label, &format!("[{label}]({url})"), 1),
        None if ANCHORS.contains(&label) => String::new(),
        _ => content,
    }
    .into()
}

fn image(base: &Url, element: &Element) -> Option<HandlerResult> {
    let words = element
        .node
        .attr("alt")
        .map(|words| words.replace(['[', ']', '\n'], " "));
    let words = words.unwrap_or_default();
    let image = target(base, element, "src").map(|url| format!("![{}]({url})", words.trim()));
    Some(image.unwrap_or(words).into())
}

/// React sends the slow parts of a page last and hidden, for its script to move into place.
fn is_streamed(node: &Node) -> bool {
    node.attr("id").is_some_and(|id| id.starts_with("S:"))
}

fn unless_hidden(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let is_hidden = element.node.attr("hidden").is_some_and(|how| &*how != "until-found") && !is_streamed(element.node);
    if is_hidden { None } else { handlers.fallback(element) }
}

/// Markdown has no words for these, and without them a text would say something else.
fn keep_meaning(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let content = handlers.walk_children_content(element.node, element.context);
    let marked = match element.tag {
        _ if content.trim().is_empty() => content,
        "sup" | "sub" => format!("<{0}>{content}</{0}>", element.tag),
        _ => format!("~~{content}~~"),
    };
    Some(marked.into())
}

/// The page without its menus, if it says where that is.
fn main_part<'a>(root: &Node<'a>) -> Option<Node<'a>> {
    let is_main =
        |node: &Node| node.tag_name() == Some("main") || node.attr("role").is_some_and(|role| &*role == "main");
    let mut count = 0;
    root.find(|node| {
        count += usize::from(is_main(node));
        count > 1
    });
    let is_streamed = root.find(is_streamed).is_some();
    root.find(is_main).filter(|_| count == 1 && !is_streamed)
}

/// Parsing takes time in the square of a page's depth, so a page that is surely too deep is refused first.
fn has_too_many_unclosed(html: &str) -> bool {
    let never_closed: Vec<&str> = NEVER_CLOSED.split(' ').collect();
    let mut unclosed = 0_usize;
    html.split('<').skip(1).any(|tag| {
        let name = tag
            .trim_start_matches('/')
            .split(['>', ' ', '\n', '\t', '/'])
            .next()
            .unwrap_or_default();
        let is_an_element = name.starts_with(char::is_alphabetic)
            && name.chars().all(|letter| letter.is_alphanumeric() || letter == '-');
        let is_whole = tag.split('>').next().is_some_and(|inside| inside.ends_with('/'));
        if is_an_element && !is_whole && !never_closed.iter().any(|other| other.eq_ignore_ascii_case(name)) {
            unclosed = if tag.starts_with('/') {
                unclosed.saturating_sub(1)
            } else {
                unclosed + 1
            };
        }
        unclosed > MAX_UNCLOSED
    })
}

fn too_deep() -> Error {
    let message = format!("the page nests deeper than {MAX_DEPTH} elements; set `raw` to get its HTML");
    Error::new("TOO_LARGE", message)
}

pub fn convert(html: &str, url: &Url) -> Result<String> {
    if has_too_many_unclosed(html) {
        return Err(too_deep());
    }
    let tree = HtmlToMarkdown::builder()
        .scripting_enabled(false)
        .build()
        .html_to_tree(html)?;
    let root = tree.root();
    let element = |name| root.find(|node| node.tag_name() == Some(name));
    let base = element("base").and_then(|base| url.join(&base.attr("href")?).ok());
    let for_links = base.unwrap_or_else(|| url.clone());
    let for_images = for_links.clone();
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        nesting_depth_limit: NestingDepthLimit::Error(MAX_DEPTH),
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder()
        .options(options)
        .skip_tags(UNSEEN.into())
        .add_handler(vec!["a"], move |handlers: &dyn Handlers, element: &Element| {
            Some(link(&for_links, handlers, element))
        })
        .add_handler(vec!["img"], move |_: &dyn Handlers, element: &Element| {
            image(&for_images, element)
        })
        .add_handler(vec!["table"], tables::convert)
        .add_handler(vec!["pre"], code::block)
        .add_handler(vec!["code"], code::inline)
        .add_handler(vec!["sup", "sub", "del", "s", "strike"], keep_meaning)
        .add_handler(HIDEABLE.into(), unless_hidden)
        .build();
    let to_markdown = |node: &Node| converter.convert(node).map_err(|_| too_deep());
    let main = main_part(&root).map(|main| to_markdown(&main)).transpose()?;
    let body = match main.filter(|main| main.len() >= MIN_MAIN_BYTES) {
        Some(main) => main,
        None => to_markdown(&root)?,
    };
    let title = element("head").and_then(|head| head.find(|node| node.tag_name() == Some("title")));
    let title = title.and_then(|title| Some(title.first_child()?.text()?.trim().to_owned()));
    Ok(
        match title.filter(|title| !title.is_empty() && !body.starts_with("# ")) {
            Some(title) => format!("# {title}\n\n{body}"),
            None => body,
        },
    )
}
