//! What a type checker would know of a file's imports, and a compiler of single files does not.

use std::collections::HashSet;

use oxc::allocator::{Allocator, TakeIn};
use oxc::ast::ast::*;
use oxc::span::{GetSpan, Span};

use super::entities::{declaration_in, path_of};
use super::modules::{Found, Search};
use super::snippet::{self, quoted};
use super::{Format, Refusal};
use crate::inventory::Inventory;
use crate::package;

/// What to do with an imported name.
#[derive(PartialEq)]
enum Action {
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
    in_metadata: &'r HashSet<String>,
    /// The statements to add after the current one.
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
    in_metadata: &HashSet<String>,
) -> Result<(), Refusal> {
    let mut exported = HashSet::new();
    for statement in &program.body {
        match statement {
            Statement::ExportNamedDeclaration(export) if export.export_kind.is_value() => {
                let values = export.specifiers.iter().filter(|named| named.export_kind.is_value());
                exported.extend(values.map(|named| named.local.name().to_string()));
            }
            Statement::ExportDefaultDeclaration(export) => {
                if let Some(path) = export.declaration.as_expression().and_then(path_of)
                    && path.len() == 1
                {
                    exported.extend(path);
                }
            }
            _ => {}
        }
    }
    let mut marker = Marker {
        allocator,
        inventory,
        top,
        format,
        exported,
        in_metadata,
        added: Vec::new(),
        guards: 0,
    };
    for mut statement in program.body.take_in(&allocator) {
        if marker.mark(&mut statement)? {
            program.body.push(statement);
        }
        program.body.extend(marker.added.drain(..));
    }
    Ok(())
}

impl<'a> Marker<'_, 'a> {
    fn action_for(
        &self,
        source: &StringLiteral,
        name: &str,
        is_exported: bool,
        is_in_metadata: bool,
    ) -> Result<Action, Refusal> {
        let mut search = Search::new(self.inventory);
        let Inventory { package, tsconfig, .. } = self.inventory;
        let specifier = source.value.as_str();
        let is_foreign = search.is_foreign(specifier);
        if is_foreign && !is_exported && !is_in_metadata {
            return Ok(Action::Keep);
        }
        let installed = package::split_specifier(specifier).0;
        let is_for_development = [installed, &format!("@types/{installed}")]
            .iter()
            .any(|name| package["devDependencies"].get(name).is_some());
        match search.import(&self.top.module, specifier, Some(name)) {
            Some(found) => Ok(if found.is_value() { Action::Keep } else { Action::Drop }),
            None if !is_foreign || tsconfig.is_isolated() || name == "default" => Ok(Action::Keep),
            None if is_exported && is_for_development && !package::depends_on(package, specifier) => Err((
                source.span,
                format!(
                    "buyers will not have {installed}, and its types are not here to show that `{name}` is one; write `export type`"
                ),
            )),
            None => Ok(if self.format == Format::Esm {
                Action::Guard
            } else {
                Action::Keep
            }),
        }
    }

    /// Declares `local` as that export of the module, or as undefined.
    fn guard(&mut self, source: &str, name: &str, local: &str, span: Span) {
        self.guards += 1;
        let module = format!("__maybe{}", self.guards);
        // Imports are ready before any code runs, so this is a `var`, which can at least be named early.
        let code = format!(
            "import * as {module} from {}; var {local} = {module}[{}]",
            quoted(source),
            quoted(name)
        );
        self.added.extend(snippet::statements(self.allocator, &code, span));
    }

    /// Says whether the statement stays.
    fn mark(&mut self, statement: &mut Statement<'a>) -> Result<bool, Refusal> {
        let is_type = |name: &str| {
            Search::new(self.inventory)
                .name(self.top, &[name.into()])
                .is_some_and(|found| !found.is_value())
        };
        if declaration_in(statement).is_some() {
            return Ok(self.mark_aliases(statement, self.top));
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

    /// Says whether a declaration stays, which `export import A = B` does not if `B` is only a type.
    fn mark_aliases(&self, statement: &mut Statement<'a>, scope: &Found) -> bool {
        let namespace = match statement {
            Statement::TSNamespaceDeclaration(namespace) => namespace,
            Statement::ExportDeclaration(export) => match &mut export.declaration {
                Declaration::TSNamespaceDeclaration(namespace) => namespace,
                Declaration::TSImportEqualsDeclaration(import) => {
                    let found = Search::new(self.inventory).name(scope, &[import.id.name.to_string()]);
                    return found.is_none_or(|found| found.is_value());
                }
                _ => return true,
            },
            _ => return true,
        };
        self.mark_aliases_inside(namespace, scope);
        true
    }

    fn mark_aliases_inside(&self, namespace: &mut TSNamespaceDeclaration<'a>, around: &Found) {
        let Some(scope) = around.child(&namespace.id.name) else {
            return;
        };
        match &mut namespace.body {
            TSNamespaceDeclarationBody::TSNamespaceDeclaration(inner) => self.mark_aliases_inside(inner, &scope),
            TSNamespaceDeclarationBody::TSModuleBlock(block) => {
                block.body.retain_mut(|statement| self.mark_aliases(statement, &scope))
            }
        }
    }

    fn mark_reexports(&mut self, export: &mut ExportFromDeclaration<'a>) -> Result<(), Refusal> {
        for named in export.specifiers.take_in(&self.allocator) {
            let name = named.local.name();
            let action = if named.export_kind.is_type() {
                Action::Keep
            } else {
                self.action_for(&export.source, &name, true, false)?
            };
            match action {
                Action::Keep => export.specifiers.push(named),
                Action::Drop => {}
                Action::Guard => {
                    let local = format!("__export{}", self.guards);
                    self.guard(&export.source.value, &name, &local, named.span);
                    let code = format!("export {{ {local} as {} }}", named.exported);
                    self.added
                        .extend(snippet::statements(self.allocator, &code, named.span));
                }
            }
        }
        Ok(())
    }

    fn mark_imports(&mut self, import: &mut ImportDeclaration<'a>) -> Result<bool, Refusal> {
        let Some(specifiers) = import.specifiers.as_mut() else {
            return Ok(true);
        };
        if specifiers.is_empty() {
            return Ok(self.inventory.tsconfig.is_on("verbatimModuleSyntax"));
        }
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
            let is_exported = self.exported.contains(&local);
            let is_in_metadata = self.in_metadata.contains(&local);
            match self.action_for(&import.source, &name, is_exported, is_in_metadata)? {
                Action::Keep => specifiers.push(specifier),
                Action::Drop => {}
                Action::Guard => self.guard(&import.source.value, &name, &local, specifier.span()),
            }
        }
        Ok(!specifiers.is_empty())
    }
}
