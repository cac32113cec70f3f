//! Source in, protected code out.

use std::collections::BTreeSet;
use std::path::Path;

use oxc::allocator::Allocator;
use oxc::ast::ast::{Argument, CallExpression, Comment, Expression, ObjectExpression, Program};
use oxc::ast_visit::{VisitMut, walk_mut};
use oxc::codegen::{Codegen, CodegenOptions, CommentOptions};
use oxc::isolated_declarations::{IsolatedDeclarations, IsolatedDeclarationsOptions};
use oxc::mangler::{MangleOptions, Mangler};
use oxc::minifier::{CompressOptions, CompressOptionsKeepNames, Compressor};
use oxc::semantic::SemanticBuilder;
use oxc::transformer::{EngineTargets, JsxRuntime, Module, TransformOptions, Transformer};
use toolyard_sdk::{Error, Result, Value};

use super::links::{Links, annotation, is_exports};
use super::names::Names;
use super::specifiers::Rewriter;
use super::{Format, check, parse};
use crate::inventory::{File, Inventory};
use crate::workspace::text;

/// Newer syntax stays where the source has it, and is never brought in.
const SYNTAX: &str = "es2018";
/// No mangled name is longer, so a longer one can be put back with no clash.
const MANGLED_CHARACTERS: usize = 3;

pub struct Minified {
    pub code: String,
    /// A source map, without the source's text.
    pub map: String,
    pub format: Format,
    pub links: Links,
    pub declaration: Option<String>,
    /// Some of the declaration's types could not be worked out without a type checker.
    pub is_declaration_partial: bool,
}

pub fn minify(allocator: &Allocator, inventory: &Inventory, file: &File) -> Result<Minified> {
    let source = allocator.alloc_str(&text(&file.bytes));
    let mut program = parse(allocator, &file.path, source, file.format)?;
    let notices = licence_notices(&program);
    Rewriter { allocator, inventory, file }.visit_program(&mut program);
    if program.source_type.is_typescript() {
        super::types::mark_types(&mut program, inventory, file);
    }
    let mut declared = file.declares_types.then(|| {
        IsolatedDeclarations::new(allocator, IsolatedDeclarationsOptions { strip_internal: false }).build(&program)
    });
    declared.iter_mut().for_each(|declared| super::types::fill_gaps(allocator, &mut declared.program));
    let plain = CodegenOptions { comments: CommentOptions::disabled(), ..CodegenOptions::default() };
    let declaration =
        declared.as_ref().map(|declared| Codegen::new().with_options(plain).build(&declared.program).code);

    let mut links = Links::of(&program);
    let format = file.format.unwrap_or(if program.source_type.is_module() { Format::Esm } else { Format::CommonJs });
    // A script with no sign of a module may be for a page, where its top level is its interface.
    if format == Format::CommonJs && (links.uses_commonjs || program.hashbang.is_some() || file.is_compiled()) {
        program.source_type = program.source_type.with_commonjs(true);
    }
    if file.is_compiled() || links.has_jsx {
        compile(allocator, &mut program, file, format, &inventory.compiler_options)?;
        links = Links::of(&program);
    }
    let (mut code, map) = shrink(allocator, &mut program, file)?;
    if format == Format::CommonJs && !(links.exports.is_empty() && links.reexports.is_empty()) {
        let after = Links::of(&program);
        code += &annotation(
            links.exports.iter().filter(|name| links.fragile_exports.contains(*name) || !after.exports.contains(*name)),
            &links.reexports,
        );
    }
    notices.iter().for_each(|notice| code.extend(["\n", notice]));
    Ok(Minified {
        code,
        map,
        format,
        links,
        declaration,
        is_declaration_partial: declared.is_some_and(|declared| !declared.diagnostics.is_empty()),
    })
}

fn licence_notices<'a>(program: &Program<'a>) -> Vec<&'a str> {
    let mut seen = BTreeSet::new();
    let is_notice = |comment: &&Comment| {
        comment.is_legal()
            || ["Copyright", "@copyright", "@licence", "SPDX-License-Identifier"]
                .iter()
                .any(|sign| comment.span.source_text(program.source_text).contains(sign))
    };
    let notices =
        program.comments.iter().filter(is_notice).map(|comment| comment.span.source_text(program.source_text));
    notices.filter(|notice| !notice.contains("sourceMappingURL") && seen.insert(*notice)).collect()
}

/// Strips types and compiles JSX, as tsconfig.json says.
fn compile<'a>(
    allocator: &'a Allocator,
    program: &mut Program<'a>,
    file: &File,
    format: Format,
    config: &Value,
) -> Result<()> {
    let setting = |key: &str| config[key].as_str().map(str::to_owned);
    let mut options = TransformOptions::default();
    options.env.module = if format == Format::CommonJs { Module::CommonJS } else { Module::Preserve };
    options.jsx.import_source = setting("jsxImportSource");
    if config["jsx"] == "react"
        || setting("jsxFactory").is_some()
        || program.comments.iter().any(|comment| comment.span.source_text(program.source_text).contains("@jsx "))
    {
        (options.jsx.runtime, options.jsx.import_source) = (JsxRuntime::Classic, None);
        (options.jsx.pragma, options.jsx.pragma_frag) = (setting("jsxFactory"), setting("jsxFragmentFactory"));
        setting("jsxFactory").into_iter().for_each(|pragma| options.typescript.jsx_pragma = pragma.into());
        setting("jsxFragmentFactory").into_iter().for_each(|pragma| options.typescript.jsx_pragma_frag = pragma.into());
    }
    options.typescript.only_remove_type_imports = config["verbatimModuleSyntax"] == true;
    let is_old_target = setting("target")
        .is_some_and(|target| !["es2022", "es2023", "es2024", "es2025", "esnext"].contains(&&*target.to_lowercase()));
    options.typescript.remove_class_fields_without_initializer =
        !config["useDefineForClassFields"].as_bool().unwrap_or(!is_old_target);

    let built = SemanticBuilder::new().with_excess_capacity(2.0).with_enum_eval(true).build(program);
    let scoping = built.semantic.into_scoping();
    let transformed = Transformer::new(allocator, Path::new(&file.path), &options).build_with_scoping(scoping, program);
    check(&file.path, program.source_text, transformed.diagnostics.errors())?;
    if let Some(hashbang) = program
        .hashbang
        .as_mut()
        .filter(|hashbang| hashbang.value.contains("tsx") || hashbang.value.contains("ts-node"))
    {
        hashbang.value = "/usr/bin/env node".into();
    }
    match super::hazards::first_decorator(program) {
        Some(line) => Err(Error::new("UNSUPPORTED", format!("{}:{line}: {}", file.path, super::hazards::DECORATOR))),
        None => Ok(()),
    }
}

/// Node strikes off an export whose getter is not spelled as compilers write it, annotation or
/// no. An escape in `defineProperty` is the same name, and one that Node's scan does not know.
struct HideGetters;

impl<'a> VisitMut<'a> for HideGetters {
    fn visit_call_expression(&mut self, call: &mut CallExpression<'a>) {
        let has_getter = |descriptor: &ObjectExpression| {
            descriptor
                .properties
                .iter()
                .any(|member| member.as_property().is_some_and(|member| member.key.is_specific_static_name("get")))
        };
        if let (Expression::StaticMemberExpression(callee), [target, _, Argument::ObjectExpression(descriptor)]) =
            (&mut call.callee, &call.arguments[..])
            && callee.property.name == "defineProperty"
            && target.as_expression().is_some_and(is_exports)
            && has_getter(descriptor)
        {
            callee.property.name = r"\u0064efineProperty".into();
        }
        walk_mut::walk_call_expression(self, call);
    }
}

/// Compresses and mangles, and returns the code and its map.
fn shrink<'a>(allocator: &'a Allocator, program: &mut Program<'a>, file: &File) -> Result<(String, String)> {
    let built = SemanticBuilder::new().with_check_syntax_error(!file.is_compiled()).build(program);
    check(&file.path, program.source_text, built.diagnostics.errors())?;
    let scoping = built.semantic.into_scoping();
    let kept = Names::of(program, &scoping).kept();

    let mut options = CompressOptions {
        target: EngineTargets::from_target(SYNTAX)?,
        keep_names: CompressOptionsKeepNames::all_true(),
        ..CompressOptions::smallest()
    };
    // A `@__PURE__` comment is a promise to a bundler, and not always kept.
    options.treeshake.annotations = false;
    Compressor::new(allocator).build_with_scoping(program, scoping, options);

    HideGetters.visit_program(program);

    // Node finds a CommonJS module's exports by these very names.
    let short = kept.values().map(String::as_str).filter(|name| name.len() <= MANGLED_CHARACTERS);
    let reserved = short.chain(["exports", "module", "require"]).map(Into::into).collect();
    let mut mangled =
        Mangler::new().with_options(MangleOptions { reserved, ..MangleOptions::default() }).build(program);
    for symbol in mangled.scoping.symbol_ids().collect::<Vec<_>>() {
        kept.get(&mangled.scoping.symbol_span(symbol))
            .into_iter()
            .for_each(|name| mangled.scoping.set_symbol_name(symbol, name.as_str().into()));
    }
    let options = CodegenOptions { source_map_path: Some(file.path.clone().into()), ..CodegenOptions::minify() };
    let generated = Codegen::new()
        .with_options(options)
        .with_scoping(Some(mangled.scoping))
        .with_private_member_mappings(Some(mangled.class_private_mappings))
        .build(program);
    let map = generated.map.map(|mut map| {
        map.set_source_contents(Vec::new());
        map.to_json_string()
    });
    Ok((generated.code, map.unwrap_or_default()))
}
