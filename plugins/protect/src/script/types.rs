//! What a type checker would know of TypeScript, and a compiler of single files does not.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use oxc::allocator::{Allocator, Box, CloneIn};
use oxc::ast::ast::*;
use oxc::ast_visit::{VisitMut, walk_mut};
use oxc::semantic::ScopeFlags;

use super::links::bindings;
use crate::inventory::{File, Inventory};
use crate::workspace::{parent, text};

/// Re-exports can form a loop.
const MAX_HOPS: usize = 16;

/// Where a name comes from.
#[derive(Clone)]
enum Origin {
    Type,
    Value,
    /// Another module, under this name.
    From(String, String),
}

#[derive(Default)]
struct Exports {
    named: HashMap<String, Origin>,
    stars: Vec<String>,
}

fn declare(names: &mut HashMap<String, Origin>, declaration: &Declaration) {
    if let Declaration::TSTypeAliasDeclaration(_) | Declaration::TSInterfaceDeclaration(_) = declaration {
        declaration.id().into_iter().for_each(|id| _ = names.entry(id.name.to_string()).or_insert(Origin::Type));
    }
    names.extend(bindings(declaration).iter().map(|id| (id.name.to_string(), Origin::Value)));
}

impl Exports {
    fn of(program: &Program) -> Self {
        let (mut exports, mut locals) = (Self::default(), HashMap::new());
        let from = |is_type: bool, source: &StringLiteral, name: &str| {
            if is_type { Origin::Type } else { Origin::From(source.value.to_string(), name.into()) }
        };
        for statement in &program.body {
            statement.as_declaration().into_iter().for_each(|declaration| declare(&mut locals, declaration));
            let Statement::ImportDeclaration(import) = statement else { continue };
            for specifier in import.specifiers.iter().flatten() {
                if let ImportDeclarationSpecifier::ImportSpecifier(named) = specifier {
                    locals.insert(
                        named.local.name.to_string(),
                        from(
                            import.import_kind.is_type() || named.import_kind.is_type(),
                            &import.source,
                            &named.imported.name(),
                        ),
                    );
                }
            }
        }
        for statement in &program.body {
            match statement {
                Statement::ExportDeclaration(export) => declare(&mut exports.named, &export.declaration),
                Statement::ExportAllDeclaration(export) if export.exported.is_none() => {
                    exports.stars.push(export.source.value.to_string())
                }
                Statement::ExportFromDeclaration(export) => {
                    exports.named.extend(export.specifiers.iter().map(|named| {
                        (
                            named.exported.name().to_string(),
                            from(
                                export.export_kind.is_type() || named.export_kind.is_type(),
                                &export.source,
                                &named.local.name(),
                            ),
                        )
                    }))
                }
                Statement::ExportNamedDeclaration(export) => {
                    exports.named.extend(export.specifiers.iter().map(|named| {
                        let local = locals.get(named.local.name().as_str()).cloned().unwrap_or(Origin::Value);
                        (
                            named.exported.name().to_string(),
                            if export.export_kind.is_type() || named.export_kind.is_type() {
                                Origin::Type
                            } else {
                                local
                            },
                        )
                    }))
                }
                _ => {}
            }
        }
        exports
    }

    fn of_file(file: &File) -> Rc<Self> {
        thread_local!(static BY_HASH: RefCell<HashMap<String, Rc<Exports>>> = RefCell::default());
        let read = || {
            super::parse(&Allocator::default(), &file.path, &text(&file.bytes), None)
                .map(|program| Self::of(&program))
                .unwrap_or_default()
                .into()
        };
        BY_HASH.with_borrow_mut(|known| known.entry(file.hash.clone()).or_insert_with(read).clone())
    }
}

fn is_type(inventory: &Inventory, importer: &File, specifier: &str, name: &str, hops: usize) -> bool {
    let file = inventory
        .resolve(parent(&importer.path), specifier)
        .filter(|file| specifier.starts_with('.') && file.extension().contains("ts") && hops < MAX_HOPS);
    file.is_some_and(|file| {
        let exports = Exports::of_file(file);
        match exports.named.get(name) {
            Some(Origin::From(source, name)) => is_type(inventory, file, source, name, hops + 1),
            Some(origin) => matches!(origin, Origin::Type),
            None => exports.stars.iter().any(|source| is_type(inventory, file, source, name, hops + 4)),
        }
    })
}

/// Marks the imports and re-exports that are only types, so that they are stripped with the rest.
pub fn mark_types(program: &mut Program, inventory: &Inventory, file: &File) {
    let mark = |kind: &mut ImportOrExportKind, source: &StringLiteral, name: &ModuleExportName| {
        if is_type(inventory, file, &source.value, &name.name(), 0) {
            *kind = ImportOrExportKind::Type;
        }
    };
    for statement in &mut program.body {
        match statement {
            Statement::ExportFromDeclaration(export) if export.export_kind.is_value() => {
                let ExportFromDeclaration { specifiers, source, .. } = &mut **export;
                specifiers.iter_mut().for_each(|named| mark(&mut named.export_kind, source, &named.local));
            }
            Statement::ImportDeclaration(import) if import.import_kind.is_value() => {
                let ImportDeclaration { specifiers, source, .. } = &mut **import;
                for specifier in specifiers.iter_mut().flatten() {
                    if let ImportDeclarationSpecifier::ImportSpecifier(named) = specifier {
                        let ImportSpecifier { import_kind, imported, .. } = &mut **named;
                        mark(import_kind, source, imported);
                    }
                }
            }
            _ => {}
        }
    }
}

/// Writes `any` where a declaration has no type, since a buyer's strict tsc would refuse the gap.
pub fn fill_gaps<'a>(allocator: &'a Allocator, declarations: &mut Program<'a>) {
    if let Ok(mut sample) = super::parse(allocator, "any.ts", "function f(): any {}", None)
        && let Some(Statement::FunctionDeclaration(function)) = sample.body.first_mut()
    {
        GapFiller { allocator, any: function.return_type.take() }.visit_program(declarations);
    }
}

type Annotation<'a> = Option<Box<'a, TSTypeAnnotation<'a>>>;

struct GapFiller<'a> {
    allocator: &'a Allocator,
    any: Annotation<'a>,
}

impl<'a> GapFiller<'a> {
    /// An `unknown` with no place in the source is the generator's own.
    fn fill(&self, annotation: &mut Annotation<'a>) {
        if annotation.as_ref().is_none_or(
            |given| matches!(&given.type_annotation, TSType::TSUnknownKeyword(keyword) if keyword.span.is_empty()),
        ) {
            *annotation = self.any.clone_in(self.allocator);
        }
    }
}

impl<'a> VisitMut<'a> for GapFiller<'a> {
    fn visit_function(&mut self, function: &mut Function<'a>, flags: ScopeFlags) {
        if !flags.intersects(ScopeFlags::Constructor | ScopeFlags::SetAccessor) {
            self.fill(&mut function.return_type);
        }
        walk_mut::walk_function(self, function, flags);
    }

    fn visit_formal_parameter(&mut self, parameter: &mut FormalParameter<'a>) {
        self.fill(&mut parameter.type_annotation);
    }

    fn visit_variable_declarator(&mut self, variable: &mut VariableDeclarator<'a>) {
        if variable.init.is_none() {
            self.fill(&mut variable.type_annotation);
        }
    }

    fn visit_property_definition(&mut self, property: &mut PropertyDefinition<'a>) {
        if property.value.is_none()
            && !property.key.is_private_identifier()
            && property.accessibility != Some(TSAccessibility::Private)
        {
            self.fill(&mut property.type_annotation);
        }
    }
}
