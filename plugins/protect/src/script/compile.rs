//! TypeScript and JSX to JavaScript that behaves as tsc's does.

use std::path::Path;

use oxc::allocator::Allocator;
use oxc::ast::ast::*;
use oxc::semantic::SemanticBuilder;
use oxc::span::{SPAN, Span};
use oxc::transformer::{HelperLoaderMode, JsxRuntime, Module, TransformOptions, Transformer};
use toolyard_sdk::{Error, Result};

use super::decorators::{self, Metadata};
use super::entities::declaration_in;
use super::hazards::TooNew;
use super::links::Links;
use super::modules::{Found, Search};
use super::{Format, Refusal, check, commonjs, constants, hazards, namespaces, point_at_outputs, snippet, types};
use crate::findings::Finding;
use crate::imports::is_relative;
use crate::inventory::{File, Inventory};
use crate::package;
use crate::tsconfig::Tsconfig;

/// Why a script could not be compiled.
pub enum CompileError {
    /// The script has a decorator or an `accessor` that protect does not compile.
    Decorator(Error),
    Other(Error),
}

impl CompileError {
    pub fn into_error(self) -> Error {
        match self {
            Self::Decorator(error) | Self::Other(error) => error,
        }
    }
}

impl From<Error> for CompileError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// Compiles a program if it needs that, and returns what it then imports and exports.
pub fn compile<'a>(
    allocator: &'a Allocator,
    program: &mut Program<'a>,
    inventory: &Inventory,
    file: &File,
) -> Result<Links, CompileError> {
    let links = Links::of(program);
    let format = super::format_of(file, program);
    let source = program.source_text;
    let has_module_syntax = program.body.iter().any(Statement::is_module_declaration);
    // A script with no sign of a module may be for a page, where its top level is its interface.
    let is_commonjs =
        format == Format::CommonJs && (links.uses_commonjs || program.hashbang.is_some() || file.is_compiled());
    if is_commonjs && !has_module_syntax {
        program.source_type = program.source_type.with_commonjs(true);
    }
    if !file.is_compiled() && !links.has_jsx {
        let has_changed = point_at_outputs(allocator, program, inventory, file);
        return Ok(if has_changed { Links::of(program) } else { links });
    }
    let refused =
        |(span, why): Refusal| Finding::unsupported(&file.path, source, span.start as usize, why).into_error();
    let assigns_exports = program
        .body
        .iter()
        .any(|statement| matches!(statement, Statement::TSExportAssignment(_)));
    let asks_to_be_strict = program.has_use_strict_directive();
    let metadata = prepare(allocator, program, inventory, file, format).map_err(refused)?;
    point_at_outputs(allocator, program, inventory, file);

    let built = SemanticBuilder::new()
        .with_excess_capacity(2.0)
        .with_enum_eval(true)
        .build(program);
    let scoping = built.semantic.into_scoping();
    let options = options(program, &inventory.tsconfig, format);
    let transformed = Transformer::new(allocator, Path::new(&file.path), &options).build_with_scoping(scoping, program);
    check(&file.path, source, transformed.diagnostics.errors())?;
    if let Some((span, syntax)) = hazards::first_too_new(program, &inventory.tsconfig) {
        let error = refused((span, syntax.why().into()));
        return Err(match syntax {
            TooNew::Decorator => CompileError::Decorator(error),
            TooNew::Using => CompileError::Other(error),
        });
    }
    refuse_lost_aliases(program, inventory).map_err(refused)?;
    if options.decorator.legacy {
        decorators::finish(allocator, program, &metadata);
    }
    if is_commonjs && file.is_compiled() {
        commonjs::convert(
            allocator,
            program,
            &inventory.tsconfig,
            has_module_syntax && !assigns_exports,
        );
        program.source_type = program.source_type.with_commonjs(true);
        let is_strict = has_module_syntax
            || asks_to_be_strict
            || inventory.tsconfig.is_on("strict")
            || inventory.tsconfig.is_on("alwaysStrict");
        program.directives.retain(|directive| !directive.is_use_strict());
        if is_strict {
            program
                .directives
                .extend(super::parse(allocator, "strict.js", "'use strict'", None)?.directives);
        }
    }
    if let Some(hashbang) = program
        .hashbang
        .as_mut()
        .filter(|line| line.value.contains("tsx") || line.value.contains("ts-node"))
    {
        hashbang.value = "/usr/bin/env node".into();
    }
    Ok(Links::of(program))
}

/// Makes the changes that need knowledge of other files, or refuses the script.
fn prepare<'a>(
    allocator: &'a Allocator,
    program: &mut Program<'a>,
    inventory: &Inventory,
    file: &File,
    format: Format,
) -> Result<Metadata, Refusal> {
    let mut metadata = Metadata::default();
    if program.source_type.is_typescript()
        && let Some(module) = Search::new(inventory).module_of(file)
    {
        let top = Found::top(module);
        refuse_shared_globals(program, &inventory.tsconfig)?;
        constants::inline(allocator, program, inventory, &top)?;
        metadata = decorators::prepare(allocator, program, inventory, &top);
        types::strip(allocator, program, inventory, &top, format, &metadata.names)?;
        namespaces::qualify(allocator, program)?;
    }
    if format == Format::Esm {
        for statement in &mut program.body {
            fit_for_esm(allocator, statement)?;
        }
    }
    Ok(metadata)
}

/// An alias that is still there leads to a file that does not ship, unless it is also a dependency's name.
fn refuse_lost_aliases(program: &Program, inventory: &Inventory) -> Result<(), Refusal> {
    let is_lost = |specifier: &&String| {
        let is_installed = package::depends_on(&inventory.package, specifier)
            || inventory.package["name"] == package::split_specifier(specifier).0;
        let target = Search::new(inventory)
            .aliased(specifier)
            .filter(|_| !is_installed && !is_relative(specifier));
        target.is_some_and(|module| !module.path.contains("node_modules/") && !module.path.ends_with(".d.ts"))
    };
    match Links::of(program).imports.iter().find(is_lost) {
        Some(specifier) => {
            let at = ['"', '\'']
                .iter()
                .find_map(|quote| program.source_text.find(&format!("{quote}{specifier}{quote}")));
            let why = format!(
                "tsconfig.json leads {specifier} to a file that does not ship; ship it, or make it a dependency"
            );
            Err((Span::empty(at.unwrap_or(0) as u32), why))
        }
        None => Ok(()),
    }
}

fn refuse_shared_globals(program: &Program, tsconfig: &Tsconfig) -> Result<(), Refusal> {
    let names_a_script = |comment: &&Comment| {
        let text = comment.span.source_text(program.source_text);
        text.starts_with("///") && text.contains("<reference") && text.contains("path") && !text.contains(".d.ts")
    };
    let reference = program.comments.iter().find(names_a_script).map(|comment| comment.span);
    match reference.or(tsconfig.options.get("outFile").map(|_| SPAN)) {
        Some(span) if !program.body.iter().any(Statement::is_module_declaration) => Err((
            span,
            "this script shares its globals with others, which tsc joins into one; build with tsc first".into(),
        )),
        _ => Ok(()),
    }
}

fn fit_for_esm<'a>(allocator: &'a Allocator, statement: &mut Statement<'a>) -> Result<(), Refusal> {
    if let Some(Declaration::TSImportEqualsDeclaration(import)) = declaration_in(statement)
        && import.import_kind.is_value()
        && import.module_reference.is_external()
    {
        return Err((
            import.span,
            "this file becomes an ES module, which has no `require`; write a plain `import`".into(),
        ));
    }
    let is_named = |specifier: &ImportDeclarationSpecifier| matches!(specifier, ImportDeclarationSpecifier::ImportSpecifier(named) if named.imported.name() != "default");
    let (source, has_names, with_clause) = match statement {
        Statement::ImportDeclaration(import) if import.import_kind.is_value() => {
            let ImportDeclaration {
                source,
                specifiers,
                with_clause,
                ..
            } = &mut **import;
            (source, specifiers.iter().flatten().any(is_named), with_clause)
        }
        Statement::ExportFromDeclaration(export) if export.export_kind.is_value() => {
            let ExportFromDeclaration {
                source,
                specifiers,
                with_clause,
                ..
            } = &mut **export;
            (
                source,
                specifiers.iter().any(|named| named.local.name() != "default"),
                with_clause,
            )
        }
        Statement::ExportAllDeclaration(export) if export.export_kind.is_value() => {
            let ExportAllDeclaration {
                source,
                exported,
                with_clause,
                ..
            } = &mut **export;
            (source, exported.is_none(), with_clause)
        }
        _ => return Ok(()),
    };
    if !source.value.ends_with(".json") {
        return Ok(());
    } else if has_names {
        let why = "in an ES module, JSON has only a default export; import that, and read its members";
        return Err((source.span, why.into()));
    }
    if let Some(Statement::ImportDeclaration(sample)) =
        snippet::statements(allocator, r#"import "" with { type: "json" }"#, SPAN).pop()
    {
        *with_clause = sample.unbox().with_clause;
    }
    Ok(())
}

fn options(program: &Program, tsconfig: &Tsconfig, format: Format) -> TransformOptions {
    let setting = |key: &str| tsconfig.options[key].as_str().map(str::to_owned);
    let mut options = TransformOptions::default();
    options.env.module = if format == Format::CommonJs {
        Module::CommonJS
    } else {
        Module::Preserve
    };
    options.jsx.import_source = setting("jsxImportSource");
    if tsconfig.word("jsx").is_some_and(|jsx| jsx == "react")
        || setting("jsxFactory").is_some()
        || program
            .comments
            .iter()
            .any(|comment| comment.span.source_text(program.source_text).contains("@jsx "))
    {
        options.jsx.runtime = JsxRuntime::Classic;
        options.jsx.import_source = None;
        options.jsx.pragma = setting("jsxFactory");
        options.jsx.pragma_frag = setting("jsxFragmentFactory");
        if let Some(pragma) = setting("jsxFactory") {
            options.typescript.jsx_pragma = pragma.into();
        }
        if let Some(pragma) = setting("jsxFragmentFactory") {
            options.typescript.jsx_pragma_frag = pragma.into();
        }
    }
    options.typescript.only_remove_type_imports = tsconfig.is_on("verbatimModuleSyntax");
    options.typescript.remove_class_fields_without_initializer = !tsconfig.defines_fields();
    options.assumptions.set_public_class_fields = !tsconfig.defines_fields();
    options.decorator.legacy = tsconfig.is_on("experimentalDecorators");
    options.decorator.emit_decorator_metadata = options.decorator.legacy && tsconfig.is_on("emitDecoratorMetadata");
    options.decorator.strict_null_checks = tsconfig.has_strict_nulls();
    options.helper_loader.mode = HelperLoaderMode::External;
    options
}
