//! What a type checker would know of a file's imports, and a compiler of single files does not.

use std::collections::HashSet;

use oxc::allocator::{Allocator, TakeIn};
use oxc::ast::ast::*;
use oxc::ast_visit::{VisitMut, walk_mut};
use oxc::semantic::Scoping;
use oxc::span::{GetSpan, Span};

use super::constants::{Constant, is_of_the_top, value_of};
use super::entities::{NULL, OBJECT, Shape, declaration_in, path_of, path_of_type};
use super::modules::{Found, Search};
use super::snippet::{self, quoted};
use super::{Format, Refusal};
use crate::inventory::Inventory;
use crate::package;

/// Aliases can refer to each other in a loop.
const MAX_ALIASES: usize = 200;

/// The type that gives a decorator the same metadata as tsc's for this entity.
fn plain_type(inventory: &Inventory, found: &Found, aliases: &mut usize) -> &'static str {
    *aliases += 1;
    let entity = found.entity();
    let of_member =
        |member: &Found| if let Some(Constant::Text(_)) = value_of(inventory, member) { "string" } else { "number" };
    match &entity.shape {
        Some(shape) if *aliases < MAX_ALIASES => plain_shape(inventory, found, shape, aliases),
        _ if entity.is_enum => {
            common(entity.members.keys().filter_map(|name| found.child(name)).map(|member| of_member(&member)))
        }
        _ if found.parent().entity().is_enum => of_member(found),
        _ => OBJECT,
    }
}

fn plain_shape(inventory: &Inventory, owner: &Found, shape: &Shape, aliases: &mut usize) -> &'static str {
    match shape {
        Shape::Plain(plain) => plain,
        Shape::Name(path) => Search::new(inventory)
            .name(&owner.parent(), path)
            .map_or(OBJECT, |found| plain_type(inventory, &found, aliases)),
        Shape::Union(shapes) => {
            let plain = shapes.iter().map(|shape| plain_shape(inventory, owner, shape, aliases));
            common(plain.filter(|plain| *plain != NULL || inventory.tsconfig.has_strict_nulls()))
        }
    }
}

fn common(mut types: impl Iterator<Item = &'static str>) -> &'static str {
    types.next().filter(|first| types.all(|other| other == *first)).unwrap_or(OBJECT)
}

/// Spells out the enums and aliases in the types that decorators are told of.
struct Metadata<'r, 'a> {
    allocator: &'a Allocator,
    inventory: &'r Inventory,
    top: &'r Found,
    scoping: Scoping,
    /// The names that those types start with.
    names: HashSet<String>,
}

impl<'a> Metadata<'_, 'a> {
    fn spell_out(&mut self, written: &mut TSType<'a>) {
        let name = match written {
            TSType::TSUnionType(union) => return union.types.iter_mut().for_each(|part| self.spell_out(part)),
            TSType::TSIntersectionType(all) => return all.types.iter_mut().for_each(|part| self.spell_out(part)),
            TSType::TSTypeReference(reference) => &reference.type_name,
            _ => return,
        };
        if name.get_identifier_reference().is_none_or(|root| !is_of_the_top(&self.scoping, root)) {
            return;
        }
        let path = path_of_type(name);
        self.names.insert(path[0].clone());
        let Some(found) = Search::new(self.inventory).name(self.top, &path) else { return };
        let plain = plain_type(self.inventory, &found, &mut 0);
        let is_a_class = found.entity().is_value && found.entity().shape.is_none() && !found.entity().is_enum;
        if (plain != OBJECT || !is_a_class)
            && let Some(Statement::TSTypeAliasDeclaration(alias)) =
                snippet::statements(self.allocator, &format!("type T = {plain}"), written.span()).pop()
        {
            *written = alias.unbox().type_annotation;
        }
    }
}

impl<'a> VisitMut<'a> for Metadata<'_, 'a> {
    fn visit_class(&mut self, class: &mut Class<'a>) {
        for element in &mut class.body.body {
            let annotations: Vec<_> = match element {
                ClassElement::PropertyDefinition(property) if !property.decorators.is_empty() => {
                    vec![&mut property.type_annotation]
                }
                ClassElement::MethodDefinition(method) => {
                    let is_told = !method.decorators.is_empty()
                        || method.kind.is_constructor() && !class.decorators.is_empty()
                        || method.value.params.items.iter().any(|parameter| !parameter.decorators.is_empty());
                    let Function { params, return_type, .. } = &mut *method.value;
                    let of_parameters = params.items.iter_mut().map(|parameter| &mut parameter.type_annotation);
                    of_parameters.chain([return_type]).filter(|_| is_told).collect()
                }
                _ => Vec::new(),
            };
            annotations.into_iter().flatten().for_each(|annotation| self.spell_out(&mut annotation.type_annotation));
        }
        walk_mut::walk_class(self, class);
    }
}

/// What to do with an imported name.
#[derive(PartialEq)]
enum Verdict {
    Keep,
    /// It is only a type.
    Drop,
    /// It may be either, so it is taken from its module in a way that does not fail if it is missing.
    Guard,
}

struct Marker<'r, 'a> {
    allocator: &'a Allocator,
    inventory: &'r Inventory,
    top: &'r Found,
    format: Format,
    /// The imported names that stay in the code whether they are types or not.
    exported: HashSet<String>,
    in_metadata: HashSet<String>,
    /// What goes after the statement in hand.
    added: Vec<Statement<'a>>,
    guards: usize,
}

/// Removes the imports and re-exports that are only types.
pub fn strip<'a>(
    allocator: &'a Allocator,
    program: &mut Program<'a>,
    inventory: &Inventory,
    top: &Found,
    format: Format,
) -> Result<(), Refusal> {
    let mut in_metadata = HashSet::new();
    if inventory.tsconfig.is_on("emitDecoratorMetadata") {
        let mut metadata =
            Metadata { allocator, inventory, top, scoping: super::scoping_of(program), names: HashSet::new() };
        metadata.visit_program(program);
        in_metadata = metadata.names;
    }
    let mut exported = HashSet::new();
    for statement in &program.body {
        match statement {
            Statement::ExportNamedDeclaration(export) if export.export_kind.is_value() => {
                let values = export.specifiers.iter().filter(|named| named.export_kind.is_value());
                exported.extend(values.map(|named| named.local.name().to_string()));
            }
            Statement::ExportDefaultDeclaration(export) => exported.extend(
                export
                    .declaration
                    .as_expression()
                    .and_then(path_of)
                    .filter(|path| path.len() == 1)
                    .into_iter()
                    .flatten(),
            ),
            _ => {}
        }
    }
    let mut marker = Marker { allocator, inventory, top, format, exported, in_metadata, added: Vec::new(), guards: 0 };
    for mut statement in program.body.take_in(&allocator) {
        if marker.mark(&mut statement)? {
            program.body.push(statement);
        }
        program.body.extend(marker.added.drain(..));
    }
    Ok(())
}

impl<'a> Marker<'_, 'a> {
    fn judge(
        &self,
        source: &StringLiteral,
        name: &str,
        is_exported: bool,
        is_in_metadata: bool,
    ) -> Result<Verdict, Refusal> {
        let (mut search, Inventory { package, tsconfig, .. }) = (Search::new(self.inventory), self.inventory);
        let specifier = source.value.as_str();
        let is_foreign = search.is_foreign(specifier);
        if is_foreign && !is_exported && !is_in_metadata {
            return Ok(Verdict::Keep);
        }
        let installed = package::split_specifier(specifier).0;
        let is_for_development = [installed, &format!("@types/{installed}")]
            .iter()
            .any(|name| package["devDependencies"].get(name).is_some());
        match search.import(&self.top.module, specifier, Some(name)) {
            Some(found) => Ok(if found.is_value() { Verdict::Keep } else { Verdict::Drop }),
            None if !is_foreign || tsconfig.is_isolated() || name == "default" => Ok(Verdict::Keep),
            None if is_exported && is_for_development && !package::depends_on(package, specifier) => Err((
                source.span,
                format!(
                    "buyers will not have {installed}, and its types are not here to show that `{name}` is one; write `export type`"
                ),
            )),
            None => Ok(if self.format == Format::Esm { Verdict::Guard } else { Verdict::Keep }),
        }
    }

    /// Declares `local` as that export of the module, or as undefined.
    fn guard(&mut self, source: &str, name: &str, local: &str, span: Span) {
        self.guards += 1;
        let module = format!("__maybe{}", self.guards);
        // Imports are ready before any code runs, so this is a `var`, which can at least be named early.
        let code = format!("import * as {module} from {}; var {local} = {module}[{}]", quoted(source), quoted(name));
        self.added.extend(snippet::statements(self.allocator, &code, span));
    }

    /// Says whether the statement stays.
    fn mark(&mut self, statement: &mut Statement<'a>) -> Result<bool, Refusal> {
        let is_type = |name: &str| {
            Search::new(self.inventory).name(self.top, &[name.into()]).is_some_and(|found| !found.is_value())
        };
        if let Some(Declaration::TSImportEqualsDeclaration(import)) = declaration_in(statement) {
            return Ok(!(statement.is_module_declaration() && is_type(&import.id.name)));
        }
        match statement {
            Statement::ExportNamedDeclaration(export) => {
                export.specifiers.retain(|named| !is_type(&named.local.name()))
            }
            Statement::ExportDefaultDeclaration(export) => {
                return Ok(
                    !matches!(&export.declaration, ExportDefaultDeclarationKind::Identifier(name) if is_type(&name.name)),
                );
            }
            Statement::ExportFromDeclaration(export)
                if export.export_kind.is_value() && !export.specifiers.is_empty() =>
            {
                self.mark_reexports(export)?;
                return Ok(!export.specifiers.is_empty());
            }
            Statement::ImportDeclaration(import) if import.import_kind.is_value() => return self.mark_imports(import),
            _ => {}
        }
        Ok(true)
    }

    fn mark_reexports(&mut self, export: &mut ExportFromDeclaration<'a>) -> Result<(), Refusal> {
        for named in export.specifiers.take_in(&self.allocator) {
            let name = named.local.name();
            match if named.export_kind.is_type() {
                Verdict::Keep
            } else {
                self.judge(&export.source, &name, true, false)?
            } {
                Verdict::Keep => export.specifiers.push(named),
                Verdict::Drop => {}
                Verdict::Guard => {
                    let local = format!("__export{}", self.guards);
                    self.guard(&export.source.value, &name, &local, named.span);
                    let code = format!("export {{ {local} as {} }}", named.exported);
                    self.added.extend(snippet::statements(self.allocator, &code, named.span));
                }
            }
        }
        Ok(())
    }

    fn mark_imports(&mut self, import: &mut ImportDeclaration<'a>) -> Result<bool, Refusal> {
        let Some(specifiers) = import.specifiers.as_mut().filter(|all| !all.is_empty()) else { return Ok(true) };
        for specifier in specifiers.take_in(&self.allocator) {
            let local = specifier.local().name.to_string();
            let name = match &specifier {
                ImportDeclarationSpecifier::ImportSpecifier(named) if named.import_kind.is_value() => {
                    named.imported.name().to_string()
                }
                ImportDeclarationSpecifier::ImportDefaultSpecifier(_) => "default".into(),
                _ => {
                    specifiers.push(specifier);
                    continue;
                }
            };
            match self.judge(
                &import.source,
                &name,
                self.exported.contains(&local),
                self.in_metadata.contains(&local),
            )? {
                Verdict::Keep => specifiers.push(specifier),
                Verdict::Drop => {}
                Verdict::Guard => self.guard(&import.source.value, &name, &local, specifier.span()),
            }
        }
        Ok(!specifiers.is_empty())
    }
}
