//! Points relative imports at the files as they will be named.

use oxc::allocator::Allocator;
use oxc::ast::ast::*;
use oxc::ast_visit::{VisitMut, walk_mut};

use super::snippet;
use crate::imports::is_relative;
use crate::inventory::{File, Inventory, Role};
use crate::package;
use crate::workspace::parent;

struct Rewriter<'r, 'a> {
    allocator: &'a Allocator,
    inventory: &'r Inventory,
    file: &'r File,
    has_rewritten: bool,
}

/// Says whether any specifier has changed.
pub fn point_at_outputs<'a>(
    allocator: &'a Allocator,
    program: &mut Program<'a>,
    inventory: &Inventory,
    file: &File,
) -> bool {
    let mut rewriter = Rewriter {
        allocator,
        inventory,
        file,
        has_rewritten: false,
    };
    rewriter.visit_program(program);
    rewriter.has_rewritten
}

/// The specifier that leads from `folder` to `file`.
fn relative(folder: &str, file: &str) -> String {
    let from: Vec<_> = folder.split('/').filter(|part| !part.is_empty()).collect();
    let to: Vec<_> = file.split('/').collect();
    let shared = from.iter().zip(&to[..to.len() - 1]).take_while(|(a, b)| a == b).count();
    let up = if shared == from.len() {
        "./".into()
    } else {
        "../".repeat(from.len() - shared)
    };
    format!("{up}{}", to[shared..].join("/"))
}

impl<'r, 'a> Rewriter<'r, 'a> {
    /// The file that tsconfig's `paths` or `baseUrl` lead to.
    fn aliased(&self, specifier: &str) -> Option<&'r File> {
        if !self.file.is_compiled() {
            return None;
        }
        let inventory = self.inventory;
        let is_an_alias = !inventory.tsconfig.aliased(specifier).is_empty();
        let candidates = inventory.tsconfig.candidates(specifier);
        // A declaration alone only describes a package of that name.
        let is_meant = |file: &&File| {
            file.role != Role::Declaration || is_an_alias && !package::depends_on(&inventory.package, specifier)
        };
        candidates
            .iter()
            .find_map(|path| inventory.resolve("", inventory.own_path(path)?).filter(is_meant))
    }

    fn rewrite(&mut self, specifier: &mut StringLiteral<'a>) {
        let folder = parent(&self.file.path);
        let written = specifier.value.as_str();
        let target = if is_relative(written) {
            self.inventory.resolve(folder, written)
        } else {
            self.aliased(written)
        };
        // Plain JavaScript that names plain JavaScript works as it is.
        if let Some(target) = target.filter(|target| self.file.is_compiled() || target.is_compiled()) {
            // A declaration is imported by the name of the script that it would describe.
            let output = target
                .output
                .strip_suffix(".d.ts")
                .map_or_else(|| target.output.clone(), |stem| format!("{stem}.js"));
            specifier.value = self.allocator.alloc_str(&relative(folder, &output)).into();
            specifier.raw = None;
            self.has_rewritten = true;
        }
    }

    fn rewrite_first(&mut self, arguments: &mut [Argument<'a>]) {
        if let Some(Argument::StringLiteral(specifier)) = arguments.first_mut() {
            self.rewrite(specifier);
        }
    }
}

impl<'a> VisitMut<'a> for Rewriter<'_, 'a> {
    fn visit_statement(&mut self, statement: &mut Statement<'a>) {
        match statement {
            Statement::ImportDeclaration(import) => self.rewrite(&mut import.source),
            Statement::ExportFromDeclaration(export) => self.rewrite(&mut export.source),
            Statement::ExportAllDeclaration(export) => self.rewrite(&mut export.source),
            _ => walk_mut::walk_statement(self, statement),
        }
    }

    fn visit_expression(&mut self, expression: &mut Expression<'a>) {
        // A template with nothing to fill in names its module as well as a string does.
        if let Expression::ImportExpression(import) = expression
            && let Expression::TemplateLiteral(template) = &import.source
            && let Some(text) = template.single_quasi()
        {
            import.source = snippet::expression(self.allocator, &snippet::quoted(&text), template.span);
        }
        match expression {
            Expression::CallExpression(call)
                if call.callee.is_specific_id("require")
                    || call.callee.is_specific_member_access("require", "resolve") =>
            {
                self.rewrite_first(&mut call.arguments)
            }
            // `new URL("./worker.ts", import.meta.url)`. Without an extension it may mean a folder.
            Expression::NewExpression(new) if new.callee.is_specific_id("URL") && new.arguments.len() == 2 => {
                if matches!(new.arguments.first(), Some(Argument::StringLiteral(path)) if path.value.ends_with("ts") || path.value.ends_with("sx"))
                {
                    self.rewrite_first(&mut new.arguments);
                }
            }
            Expression::ImportExpression(import) => {
                if let Expression::StringLiteral(specifier) = &mut import.source {
                    self.rewrite(specifier);
                }
            }
            _ => {}
        }
        walk_mut::walk_expression(self, expression);
    }

    fn visit_ts_import_type(&mut self, import: &mut TSImportType<'a>) {
        self.rewrite(&mut import.source);
        walk_mut::walk_ts_import_type(self, import);
    }

    fn visit_ts_external_module_reference(&mut self, reference: &mut TSExternalModuleReference<'a>) {
        self.rewrite(&mut reference.expression);
    }
}

#[cfg(test)]
mod tests {
    use crate::workspace::join;

    #[test]
    fn a_relative_specifier_leads_back_to_its_file() {
        let folders = ["", "a", "a/b", "a/b/c", "b", "b/a"];
        for (folder, file) in folders
            .iter()
            .flat_map(|from| folders.map(|to| (from, join(to, "a").unwrap())))
        {
            let specifier = super::relative(folder, &file);
            assert!(
                specifier.starts_with('.') && join(folder, &specifier) == Some(file),
                "{folder} {specifier}"
            );
        }
    }
}
