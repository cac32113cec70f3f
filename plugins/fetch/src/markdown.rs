//! From HTML to Markdown, with links that can be fetched as they stand.

use htmd::element_handler::{HandlerResult, Handlers};
use htmd::options::{BulletListMarker, NestingDepthLimit, Options};
use htmd::{Element, HtmlToMarkdown};
use toolyard_sdk::http::Url;
use toolyard_sdk::{Error, Result};

/// Browsers stop nesting here too.
const MAX_DEPTH: usize = 512;
/// These hold nothing that a reader sees as text.
const UNSEEN: [&str; 6] = ["head", "script", "style", "template", "svg", "iframe"];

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

pub fn convert(html: &str, url: &Url) -> Result<String> {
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
        pad_table_cells: false,
        bare_pre_as_code_block: true,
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
        .build();
    let body = converter.convert(&root).map_err(|_| {
        let message = format!("the page nests deeper than {MAX_DEPTH} elements; set `raw` to get its HTML");
        Error::new("TOO_LARGE", message)
    })?;
    let title = element("title").and_then(|title| Some(title.first_child()?.text()?.trim().to_owned()));
    Ok(
        match title.filter(|title| !title.is_empty() && !body.starts_with("# ")) {
            Some(title) => format!("# {title}\n\n{body}"),
            None => body,
        },
    )
}
