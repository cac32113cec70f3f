//! One JavaScript or TypeScript file: parsing it, and making its protected form.

mod commonjs;
mod compile;
mod constants;
mod declarations;
mod decorators;
mod entities;
pub mod hazards;
pub mod links;
mod minify;
mod modules;
mod names;
mod namespaces;
mod snippet;
mod specifiers;
mod types;

pub use compile::{CompileError, compile};
use links::Links;
pub use minify::{Minified, minify};
pub use modules::Modules;
use oxc::allocator::Allocator;
use oxc::ast::ast::{Program, Statement};
use oxc::diagnostics::OxcDiagnostic;
use oxc::parser::{ParseOptions, Parser};
use oxc::semantic::{Scoping, SemanticBuilder};
use oxc::span::{SourceType, Span};
use specifiers::point_at_outputs;
use toolyard_sdk::{Error, Result, data};

use crate::inventory::File;
use crate::workspace::{position, text};

/// Where a script has something that cannot be compiled rightly, and what to do about it.
type Refusal = (Span, String);

#[data]
#[derive(Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Esm,
    CommonJs,
}

pub fn offset_of(diagnostic: &OxcDiagnostic) -> usize {
    diagnostic
        .labels
        .iter()
        .find(|label| label.primary())
        .or(diagnostic.labels.iter().last())
        .map_or(0, |label| label.offset() as usize)
}

/// Fails with the first of these errors, naming its file, line and column.
fn check<'a>(path: &str, source: &str, mut errors: impl Iterator<Item = &'a OxcDiagnostic>) -> Result<()> {
    let Some(error) = errors.next() else { return Ok(()) };
    let (line, column) = position(source, offset_of(error));
    Err(Error::new(
        "SYNTAX_ERROR",
        format!("{path}:{line}:{column}: {}", error.message),
    ))
}

/// Parses a file. Without a `format`, its syntax decides.
pub fn parse<'a>(allocator: &'a Allocator, path: &str, source: &'a str, format: Option<Format>) -> Result<Program<'a>> {
    let language = SourceType::from_path(path.to_lowercase())
        .ok()
        .filter(|language| language.is_typescript())
        .unwrap_or(SourceType::mjs().with_jsx(true));
    let source_type = match format {
        // Source that is compiled to CommonJS may be written with `import`.
        Some(Format::CommonJs) if path.to_lowercase().ends_with(".jsx") => language.with_unambiguous(true),
        Some(Format::Esm) => language.with_module(true),
        Some(Format::CommonJs) if !language.is_typescript() => language.with_commonjs(true),
        _ => language.with_unambiguous(true),
    };
    let options = ParseOptions {
        allow_return_outside_function: true,
        preserve_parens: false,
        ..ParseOptions::default()
    };
    let parsed = Parser::new(allocator, source, source_type)
        .with_options(options)
        .parse();
    check(path, source, parsed.diagnostics.errors())?;
    Ok(parsed.program)
}

pub fn format_of(file: &File, program: &Program) -> Format {
    file.format.unwrap_or(if program.source_type.is_module() {
        Format::Esm
    } else {
        Format::CommonJs
    })
}

/// Binds each name of a program, as it is now, to its declaration.
fn scoping_of(program: &Program) -> Scoping {
    SemanticBuilder::new().build(program).semantic.into_scoping()
}

/// What the syntax of source that must be compiled says of its module format.
#[derive(Default)]
pub struct Syntax {
    /// The format that the source is written in.
    pub format: Option<Format>,
    /// It has `import.meta`, or `await` at its top.
    pub needs_esm: bool,
    /// It has `require`, `__dirname` or the like.
    pub needs_commonjs: bool,
}

impl Syntax {
    pub fn of(file: &File) -> Self {
        let allocator = Allocator::default();
        let source = text(&file.bytes);
        let Ok(program) = parse(&allocator, &file.path, &source, None) else {
            return Self::default();
        };
        let links = Links::of(&program);
        let is_global = |scoping: Scoping| {
            scoping
                .root_unresolved_references()
                .keys()
                .any(|name| links::is_of_commonjs(name))
        };
        let needs_commonjs = links.has_import_equals || links.uses_commonjs && is_global(scoping_of(&program));
        let format = if program
            .body
            .iter()
            .any(|statement| matches!(statement, Statement::TSExportAssignment(_)))
        {
            Some(Format::CommonJs)
        } else if program.body.iter().any(Statement::is_module_declaration) {
            Some(Format::Esm)
        } else {
            (links.uses_commonjs || needs_commonjs).then_some(Format::CommonJs)
        };
        Self {
            format,
            needs_esm: links.needs_esm,
            needs_commonjs,
        }
    }
}
