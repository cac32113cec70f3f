//! What protecting a package would break or leak, by file and line.

use std::collections::BTreeMap;

use oxc::allocator::Allocator;
use toolyard_sdk::{Error, data, progress};

use crate::imports::Graph;
use crate::inventory::{File, Inventory, Role};
use crate::package::{self, PACKAGE_JSON};
use crate::script::links::Links;
use crate::script::{self, CompileError, Format, hazards};
use crate::secrets;
use crate::selection::Reason;
use crate::workspace::{position, text};

/// How many items a result lists. More would crowd a model's context.
pub const MAX_LISTED: usize = 200;

#[data]
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    file: String,
    line: usize,
    kind: String,
    message: String,
}

impl Finding {
    fn new(file: &str, line: usize, kind: &str, message: impl Into<String>) -> Self {
        Self {
            file: file.into(),
            line,
            kind: kind.into(),
            message: message.into(),
        }
    }

    /// Something at `offset` in a file's `source` that stops `apply`.
    pub fn unsupported(file: &str, source: &str, offset: usize, why: String) -> Self {
        Self::new(file, position(source, offset).0, "unsupported", why)
    }

    pub fn into_error(self) -> Error {
        Error::new("UNSUPPORTED", format!("{}:{}: {}", self.file, self.line, self.message))
    }

    /// Makes a finding from an error whose message starts with this file and a line.
    fn of_error(file: &str, error: &Error) -> Self {
        let line = error
            .message()
            .get(file.len() + 1..)
            .and_then(|rest| rest.split(':').next()?.parse().ok());
        Self::new(file, line.unwrap_or(1), &error.code().to_lowercase(), error.message())
    }
}

/// A script as its source has it.
pub struct Script<'a> {
    pub file: &'a File,
    pub format: Format,
    pub links: Links,
}

/// Every script that parses, and every finding, leaks first.
pub fn survey(inventory: &Inventory) -> (Vec<Script<'_>>, Vec<Finding>) {
    let mut scripts = Vec::new();
    let mut findings = inventory.problems.clone();
    let mut allocator = Allocator::default();
    let mut graph = Graph {
        files: inventory.shipped().map(|file| file.output.clone()).collect(),
        ..Graph::default()
    };
    let count = inventory.shipped().count();
    for (index, file) in inventory.shipped().enumerate() {
        progress(index as u64, count as u64, &file.path);
        allocator.reset();
        scripts.extend(examine(&allocator, inventory, file, &mut graph, &mut findings));
    }
    let sources: BTreeMap<&str, &File> = inventory.shipped().map(|file| (&*file.output, file)).collect();
    for broken in graph.broken(&package::rewrite(inventory, &[])) {
        let file = sources[broken.file];
        let line = position(&text(&file.bytes), broken.import.offset).0;
        findings.push(Finding::new(&file.path, line, "broken_import", broken.message));
    }
    for (path, why) in &inventory.left_out {
        let kind = match why {
            Reason::SourceMap => "source_map",
            Reason::PrivateKey => "private_key",
            Reason::Credentials => "credentials_file",
            Reason::UnsupportedSource => "unsupported_source",
            _ => continue,
        };
        findings.push(Finding::new(path, 1, kind, format!("this is left out: {why}")));
    }
    for entry in inventory.missing_entry_points() {
        findings.push(Finding::new(
            PACKAGE_JSON,
            1,
            "missing_entry_point",
            crate::plan::explain_missing(entry),
        ));
    }
    findings.sort();
    findings.dedup_by(|a, b| (&a.file, a.line, &a.kind) == (&b.file, b.line, &b.kind));
    findings.sort_by_key(|finding| {
        !finding.kind.ends_with("key") && !["syntax_error", "unsupported"].contains(&&*finding.kind)
    });
    (scripts, findings)
}

fn examine<'a>(
    allocator: &Allocator,
    inventory: &Inventory,
    file: &'a File,
    graph: &mut Graph,
    findings: &mut Vec<Finding>,
) -> Option<Script<'a>> {
    let source = file.text()?;
    let line_ends: Vec<usize> = source.match_indices('\n').map(|(end, _)| end).collect();
    let mut note = |offset: usize, kind: &str, message: &str| {
        findings.push(Finding::new(
            &file.path,
            line_ends.partition_point(|end| *end < offset) + 1,
            kind,
            message,
        ));
    };
    for (offset, what) in secrets::known_keys(&source) {
        note(
            offset,
            "embedded_key",
            &format!("this looks like {what}; take it out, or name this line in the plan's `allow`"),
        );
    }
    if let Some(offset) = secrets::private_key(&source) {
        note(
            offset,
            "embedded_key",
            "a private key is in this file; take it out, or no plan can be made",
        );
    }
    if let Some(offset) = source.rfind("# sourceMappingURL=") {
        note(
            offset,
            "source_map",
            "this points to a source map, or holds one; the comment is removed",
        );
    }
    if file.role != Role::Script {
        return None;
    }
    let mut program = match script::parse(allocator, &file.path, &source, file.format) {
        Ok(program) => program,
        Err(error) => {
            findings.push(Finding::of_error(&file.path, &error));
            return None;
        }
    };
    for (offset, kind, why) in hazards::find(&program, file, &inventory.tsconfig) {
        note(offset, kind, why);
    }
    let format = script::format_of(file, &program);
    let links = Links::of(&program);
    match script::compile(allocator, &mut program, inventory, file) {
        Ok(compiled) => {
            graph.modules.insert(file.output.clone(), (format, compiled));
        }
        Err(CompileError::Decorator(error)) => findings.push(Finding {
            kind: "decorator".into(),
            ..Finding::of_error(&file.path, &error)
        }),
        Err(CompileError::Other(error)) => findings.push(Finding::of_error(&file.path, &error)),
    }
    Some(Script { file, format, links })
}
