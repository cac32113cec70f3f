//! Code, as its text alone. Links and emphasis inside it would read as part of the code.

use htmd::Element;
use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;

fn add_text(node: &Node, text: &mut String) {
    for child in node.children().iter() {
        match child.tag_name() {
            None => text.extend(child.text().as_deref()),
            Some("br") => text.push('\n'),
            Some("button" | "script" | "style" | "svg") => {}
            Some(tag) => {
                // Some pages put several versions of an example side by side.
                if tag == "code"
                    && child
                        .prev_sibling()
                        .is_some_and(|before| before.tag_name() == Some("code"))
                    && !text.ends_with('\n')
                {
                    text.push('\n');
                }
                add_text(&child, text);
                if ["div", "p", "li", "tr"].contains(&tag) && !text.ends_with('\n') {
                    text.push('\n');
                }
            }
        }
    }
}

/// Its text, and a run of backticks that is longer than any in it.
fn fenced(node: &Node, shortest: usize) -> (String, String) {
    let mut text = String::new();
    add_text(node, &mut text);
    let longest = text
        .split(|character| character != '`')
        .map(str::len)
        .max()
        .unwrap_or(0);
    (text, "`".repeat(shortest.max(longest + 1)))
}

fn language(node: &Node) -> Option<String> {
    let classes = node.attr("class")?;
    let named = classes
        .split_whitespace()
        .find_map(|class| class.strip_prefix("language-"));
    named.map(|name| name.replace('`', ""))
}

pub fn block(_: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let (text, fence) = fenced(element.node, 3);
    let language = language(element.node).or_else(|| element.node.children().iter().find_map(|child| language(&child)));
    let text = text.trim_end().trim_start_matches('\n');
    Some(format!("\n\n{fence}{}\n{text}\n{fence}\n\n", language.unwrap_or_default()).into())
}

pub fn inline(_: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let (text, fence) = fenced(element.node, 1);
    let space = if fence.len() > 1 { " " } else { "" };
    (!text.is_empty()).then(|| format!("{fence}{space}{}{space}{fence}", text.replace('\n', " ")).into())
}
