//! One JavaScript or TypeScript file: parsing it, and making its protected form.

pub mod hazards;
pub mod links;
mod minify;
mod names;
mod specifiers;
mod types;

use links::Links;
pub use minify::{Minified, minify};
use oxc::allocator::Allocator;
use oxc::ast::ast::{Program, Statement};
use oxc::diagnostics::OxcDiagnostic;
use oxc::parser::{ParseOptions, Parser};
use oxc::span::SourceType;
use toolyard_sdk::{Error, Result, data};

use crate::inventory::File;
use crate::workspace::{position, text};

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
    errors.next().map_or(Ok(()), |error| {
        let (line, column) = position(source, offset_of(error));
        Err(Error::new("SYNTAX_ERROR", format!("{path}:{line}:{column}: {}", error.message)))
    })
}

/// Parses a file. Without a `format`, its syntax decides.
pub fn parse<'a>(allocator: &'a Allocator, path: &str, source: &'a str, format: Option<Format>) -> Result<Program<'a>> {
    let language = SourceType::from_path(path.to_lowercase())
        .ok()
        .filter(|language| language.is_typescript())
        .unwrap_or(SourceType::mjs().with_jsx(true));
    let source_type = match format {
        Some(Format::Esm) => language.with_module(true),
        Some(Format::CommonJs) if !language.is_typescript() => language.with_commonjs(true),
        _ => language.with_unambiguous(true),
    };
    let options =
        ParseOptions { allow_return_outside_function: true, preserve_parens: false, ..ParseOptions::default() };
    let parsed = Parser::new(allocator, source, source_type).with_options(options).parse();
    check(path, source, parsed.diagnostics.errors()).map(|()| parsed.program)
}

/// What source that must be compiled is written as, if its syntax says.
pub fn format_by_syntax(file: &File) -> Option<Format> {
    let (allocator, source) = (Allocator::default(), text(&file.bytes));
    let program = parse(&allocator, &file.path, &source, None).ok()?;
    let is_commonjs = |statement: &Statement| matches!(statement, Statement::TSExportAssignment(_));
    match () {
        () if program.body.iter().any(is_commonjs) => Some(Format::CommonJs),
        () if program.body.iter().any(Statement::is_module_declaration) => Some(Format::Esm),
        () => (Links::of(&program).uses_commonjs
            || program.body.iter().any(|statement| matches!(statement, Statement::TSImportEqualsDeclaration(_))))
        .then_some(Format::CommonJs),
    }
}
