//! Source in, protected code out.

use std::collections::BTreeSet;

use oxc::allocator::{Allocator, CloneIn};
use oxc::ast::ast::{Argument, CallExpression, Comment, Expression, ObjectExpression, Program};
use oxc::ast_visit::{VisitMut, walk_mut};
use oxc::codegen::{Codegen, CodegenOptions};
use oxc::mangler::{MangleOptions, Mangler};
use oxc::minifier::{CompressOptions, CompressOptionsKeepNames, Compressor};
use oxc::semantic::SemanticBuilder;
use oxc::transformer::EngineTargets;
use toolyard_sdk::Result;

use super::links::{Links, annotation, is_exports};
use super::names::Names;
use super::{CompileError, Format, check, compile, declarations, format_of, hazards, parse, point_at_outputs};
use crate::inventory::{File, Inventory};
use crate::workspace::text;

/// The newest syntax that minifying may introduce. Newer syntax stays where the source has it.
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
    let format = format_of(file, &program);
    let declared = if file.declares_types {
        let mut copy = program.clone_in(allocator);
        point_at_outputs(allocator, &mut copy, inventory, file);
        Some(declarations::generate(allocator, &copy))
    } else {
        None
    };
    let links = compile(allocator, &mut program, inventory, file).map_err(CompileError::into_error)?;
    let (mut code, map) = shrink(allocator, &mut program, file)?;
    if format == Format::CommonJs && !(links.exports.is_empty() && links.reexports.is_empty()) {
        let after = Links::of(&program);
        code += &annotation(
            links
                .exports
                .iter()
                .filter(|name| links.fragile_exports.contains(*name) || !after.exports.contains(*name)),
            &links.reexports,
        );
    }
    for notice in notices {
        code.push('\n');
        code.push_str(notice);
    }
    let (declaration, is_partial) = declared.unzip();
    Ok(Minified {
        code,
        map,
        format,
        links,
        declaration,
        is_declaration_partial: is_partial == Some(true),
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
    let notices = program
        .comments
        .iter()
        .filter(is_notice)
        .map(|comment| comment.span.source_text(program.source_text));
    notices
        .filter(|notice| !notice.contains("sourceMappingURL") && seen.insert(*notice))
        .collect()
}

/// Node drops an export whose getter is not spelled as compilers write it, even if the annotation names it.
/// So `defineProperty` is written with an escape: the name is the same, but Node's scan does not recognise it.
struct HideGetters;

impl<'a> VisitMut<'a> for HideGetters {
    fn visit_call_expression(&mut self, call: &mut CallExpression<'a>) {
        let has_getter = |descriptor: &ObjectExpression| {
            descriptor.properties.iter().any(|member| {
                member
                    .as_property()
                    .is_some_and(|member| member.key.is_specific_static_name("get"))
            })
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

/// Whether a comment is a setting such as `webpackIgnore: true` or `@vite-ignore`. Prose that starts the same
/// way must not ship.
fn is_for_bundlers(comment: &Comment, source: &str) -> bool {
    let text = comment.content_span().source_text(source).trim();
    let first_word = text.split([' ', ':']).next().unwrap_or_default();
    let is_a_setting = text[first_word.len()..].trim_start().starts_with(':');
    comment.is_vite() || (comment.is_webpack() || comment.is_turbopack()) && is_a_setting
}

/// Compresses and mangles, and returns the code and its map.
fn shrink<'a>(allocator: &'a Allocator, program: &mut Program<'a>, file: &File) -> Result<(String, String)> {
    let built = SemanticBuilder::new()
        .with_check_syntax_error(!file.is_compiled())
        .build(program);
    check(&file.path, program.source_text, built.diagnostics.errors())?;
    let scoping = built.semantic.into_scoping();
    let kept = Names::of(program, &scoping).kept();

    // A buyer's bundler reads these comments, and compressing may replace the code that they are attached to.
    program
        .comments
        .retain(|comment| is_for_bundlers(comment, program.source_text));
    let has_bundler_comments = !program.comments.is_empty();

    let mut options = CompressOptions {
        target: EngineTargets::from_target(SYNTAX)?,
        keep_names: CompressOptionsKeepNames::all_true(),
        ..CompressOptions::smallest()
    };
    // A `@__PURE__` comment is a promise to a bundler, and not always kept.
    options.treeshake.annotations = false;
    if !has_bundler_comments && !hazards::shares_a_binding_between_cases(program, &scoping) {
        Compressor::new(allocator).build_with_scoping(program, scoping, options);
    }

    HideGetters.visit_program(program);

    // Node finds a CommonJS module's exports by these very names.
    let short = kept
        .values()
        .map(String::as_str)
        .filter(|name| name.len() <= MANGLED_CHARACTERS);
    let reserved = short.chain(["exports", "module", "require"]).map(Into::into).collect();
    let mut mangled = Mangler::new()
        .with_options(MangleOptions {
            reserved,
            ..MangleOptions::default()
        })
        .build(program);
    for symbol in mangled.scoping.symbol_ids().collect::<Vec<_>>() {
        if let Some(name) = kept.get(&mangled.scoping.symbol_span(symbol)) {
            mangled.scoping.set_symbol_name(symbol, name.as_str().into());
        }
    }
    let mut options = CodegenOptions {
        source_map_path: Some(file.path.clone().into()),
        ..CodegenOptions::minify()
    };
    options.comments.annotation = has_bundler_comments;
    let generated = Codegen::new()
        .with_options(options)
        .with_scoping(Some(mangled.scoping))
        .with_private_member_mappings(Some(mangled.class_private_mappings))
        .build(program);
    let map = match generated.map {
        Some(mut map) => {
            map.set_source_contents(Vec::new());
            map.to_json_string()
        }
        None => String::new(),
    };
    Ok((generated.code, map))
}
