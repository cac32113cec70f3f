//! Tables, with every cell in its own row and column.

use htmd::Element;
use htmd::element_handler::{Context, HandlerResult, Handlers};
use htmd::node::Node;

const MAX_SPAN: usize = 100;
/// A table that holds one of these lays out a page, and is no table of data.
const BLOCKS: [&str; 6] = ["table", "pre", "h1", "h2", "h3", "blockquote"];

fn is(node: &Node, tags: &[&str]) -> bool {
    node.tag_name().is_some_and(|tag| tags.contains(&tag))
}

fn span(cell: &Node, attribute: &str) -> usize {
    let stated = cell.attr(attribute).and_then(|count| count.trim().parse().ok());
    stated.unwrap_or(1).clamp(1, MAX_SPAN)
}

/// Calls `visit` for each of a table's own rows.
fn for_each_row(node: &Node, visit: &mut dyn FnMut(&Node)) {
    for child in node.children().iter() {
        if is(&child, &["tr"]) {
            visit(&child);
        } else if is(&child, &["thead", "tbody", "tfoot"]) {
            for_each_row(&child, visit);
        }
    }
}

/// The rows of a table of data. A cell that spans rows is repeated in each, so that every row can be read alone.
#[derive(Default)]
struct Grid {
    rows: Vec<Vec<String>>,
    /// For each column, in how many more rows the cell above goes on.
    spans: Vec<usize>,
}

impl Grid {
    fn continue_spans(&mut self, row: &mut Vec<String>) {
        while let Some(left @ 1..) = self.spans.get_mut(row.len()) {
            *left -= 1;
            let above = self.rows.last().and_then(|above| above.get(row.len()));
            row.push(above.cloned().unwrap_or_default());
        }
    }

    fn add_row(&mut self, node: &Node, handlers: &dyn Handlers) {
        let mut row = Vec::new();
        for cell in node.children().iter().filter(|child| is(child, &["td", "th"])) {
            self.continue_spans(&mut row);
            let text = handlers.walk_children_content(&cell, Context::BLOCK);
            let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
            let start = row.len();
            row.push(lines.join("<br>").replace("\\|", "|").replace('|', "\\|"));
            row.resize(start + span(&cell, "colspan"), String::new());
            self.spans.resize(self.spans.len().max(row.len()), 0);
            self.spans[start..row.len()].fill(span(&cell, "rowspan") - 1);
        }
        self.continue_spans(&mut row);
        // A short row still uses up the spans beyond its end.
        for left in self.spans.iter_mut().skip(row.len()) {
            *left = left.saturating_sub(1);
        }
        self.rows.push(row);
    }

    fn to_markdown(&self) -> String {
        let width = self.spans.len();
        let line = |cells: &[String]| format!("| {} |\n", cells.join(" | "));
        let mut rows = self.rows.iter().filter(|row| !row.is_empty());
        let Some(mut first) = rows.next().cloned() else {
            return String::new();
        };
        first.resize(width, String::new());
        let rest: String = rows.map(|row| line(row)).collect();
        [line(&first), line(&vec!["-".into(); width]), rest].concat()
    }
}

pub fn convert(handlers: &dyn Handlers, table: &Element) -> Option<HandlerResult> {
    let children = table.node.children();
    let block_of = |node: &Node| handlers.walk_children_content(node, Context::BLOCK).trim().to_owned();
    let captions = children.iter().filter(|child| is(child, &["caption"]));
    let mut blocks: Vec<String> = captions.map(|caption| block_of(&caption)).collect();
    if children
        .iter()
        .any(|child| child.find(|node| is(node, &BLOCKS)).is_some())
    {
        for_each_row(table.node, &mut |row| {
            blocks.extend(row.children().iter().map(|cell| block_of(&cell)))
        });
    } else {
        let mut grid = Grid::default();
        for_each_row(table.node, &mut |row| grid.add_row(row, handlers));
        blocks.push(grid.to_markdown());
    }
    blocks.retain(|block| !block.is_empty());
    Some(format!("\n\n{}\n\n", blocks.join("\n\n").trim()).into())
}
