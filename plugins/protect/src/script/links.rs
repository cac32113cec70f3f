//! What a module imports and exports.

use std::collections::BTreeSet;

use oxc::ast::ast::*;
use oxc::ast_visit::{Visit, walk};

use oxc::semantic::ScopeFlags;
use oxc::span::Span;

use crate::imports::is_relative;

/// One use of another file of the package.
pub struct Import {
    pub specifier: String,
    /// The exports that it names, without which it fails.
    pub names: Vec<String>,
    pub offset: usize,
    /// It is inside `try`, or has a `catch`.
    pub is_tried: bool,
    /// It is in a branch.
    pub is_conditional: bool,
    is_require: bool,
}

/// What encloses the current node.
#[derive(Clone, Copy, Default)]
struct Context {
    is_tried: bool,
    is_conditional: bool,
    is_in_function: bool,
}

#[derive(Default)]
pub struct Links {
    pub imports: BTreeSet<String>,
    pub relative: Vec<Import>,
    pub exports: BTreeSet<String>,
    /// The modules whose every export it passes on.
    pub reexports: BTreeSet<String>,
    /// CommonJS exports that Node finds by a pattern of tokens, which compressing can break.
    pub fragile_exports: BTreeSet<String>,
    /// It gives `module.exports` something whose names cannot be read from its text.
    pub hides_exports: bool,
    pub uses_commonjs: bool,
    pub has_import_equals: bool,
    /// It has `import.meta`, or `await` at its top.
    pub needs_esm: bool,
    pub has_jsx: bool,
    context: Context,
    /// A bundle has a `require` of its own, for the modules inside it.
    declares_require: bool,
    /// Variables that hold a `require`, by name.
    required: Vec<(String, String)>,
}

pub fn is_of_commonjs(name: &str) -> bool {
    matches!(name, "require" | "module" | "exports" | "__dirname" | "__filename")
}

pub fn is_exports(expression: &Expression) -> bool {
    expression.is_specific_id("exports") || expression.is_specific_member_access("module", "exports")
}

/// The text of a string, or of a template with nothing in it to fill.
pub fn literal<'a>(expression: &Expression<'a>) -> Option<&'a str> {
    match expression {
        Expression::StringLiteral(string) => Some(string.value.as_str()),
        Expression::TemplateLiteral(template) => template.single_quasi().map(|text| text.as_str()),
        _ => None,
    }
}

fn argument<'b, 'a>(call: &'b CallExpression<'a>, index: usize) -> Option<&'b Expression<'a>> {
    call.arguments.get(index)?.as_expression()
}

fn required<'a>(expression: &Expression<'a>) -> Option<&'a str> {
    let Expression::CallExpression(call) = expression else {
        return None;
    };
    argument(call, 0)
        .filter(|_| call.callee.is_specific_id("require"))
        .and_then(literal)
}

impl Links {
    pub fn of(program: &Program) -> Self {
        let mut links = Self::default();
        links.visit_program(program);
        links
            .relative
            .retain(|import| !(import.is_require && links.declares_require));
        if program.body.iter().any(Statement::is_module_declaration) {
            // In an ES module, `exports` is an ordinary name.
            links.exports.clear();
            links.reexports.clear();
            links.fragile_exports.clear();
            for statement in &program.body {
                links.note_es_exports(statement);
            }
        }
        links
    }

    fn note_es_exports(&mut self, statement: &Statement) {
        let values = |specifiers: &[ExportSpecifier]| {
            specifiers
                .iter()
                .filter(|specifier| specifier.export_kind.is_value())
                .map(|specifier| specifier.exported.name().to_string())
                .collect::<Vec<_>>()
        };
        match statement {
            Statement::ExportDefaultDeclaration(_) => {
                self.exports.insert("default".into());
            }
            Statement::ExportNamedDeclaration(export) if export.export_kind.is_value() => {
                self.exports.extend(values(&export.specifiers))
            }
            Statement::ExportFromDeclaration(export) if export.export_kind.is_value() => {
                self.exports.extend(values(&export.specifiers))
            }
            Statement::ExportAllDeclaration(export) if export.export_kind.is_value() => match &export.exported {
                Some(name) => {
                    self.exports.insert(name.name().to_string());
                }
                None => {
                    self.reexports.insert(export.source.value.to_string());
                }
            },
            Statement::ExportDeclaration(export) => self.exports.extend(
                bindings(&export.declaration)
                    .iter()
                    .map(|binding| binding.name.to_string()),
            ),
            _ => {}
        }
    }

    fn note_import(&mut self, specifier: &str, span: Span, names: Vec<String>, is_require: bool) {
        self.imports.insert(specifier.into());
        if is_relative(specifier) {
            let Context {
                is_tried,
                is_conditional,
                ..
            } = self.context;
            self.relative.push(Import {
                specifier: specifier.into(),
                names,
                offset: span.start as usize,
                is_tried,
                is_conditional,
                is_require,
            });
        }
    }

    fn note_fragile(&mut self, name: &str) {
        self.exports.insert(name.into());
        self.fragile_exports.insert(name.into());
    }

    /// Node reads `module.exports = { … }` only as far as the values are plain names.
    fn note_object(&mut self, object: &ObjectExpression) {
        let mut is_seen_by_node = true;
        for property in &object.properties {
            match property {
                ObjectPropertyKind::SpreadProperty(spread) => {
                    if is_seen_by_node && let Some(module) = required(&spread.argument) {
                        self.reexports.insert(module.into());
                    }
                }
                ObjectPropertyKind::ObjectProperty(property) => {
                    is_seen_by_node &= property.value.is_identifier_reference();
                    match property.key.static_name() {
                        Some(name) if is_seen_by_node => self.note_fragile(&name),
                        name => self.exports.extend(name.map(Into::into)),
                    }
                }
            }
        }
    }
}

/// The names that a declaration gives to values.
pub fn bindings<'b, 'a>(declaration: &'b Declaration<'a>) -> Vec<&'b BindingIdentifier<'a>> {
    match declaration {
        _ if declaration.declare() => Vec::new(),
        Declaration::VariableDeclaration(variables) => variables
            .declarations
            .iter()
            .flat_map(|variable| variable.id.get_binding_identifiers())
            .collect(),
        Declaration::TSTypeAliasDeclaration(_) | Declaration::TSInterfaceDeclaration(_) => Vec::new(),
        other => other.id().into_iter().collect(),
    }
}

impl<'a> Visit<'a> for Links {
    fn visit_statement(&mut self, statement: &Statement<'a>) {
        let name = |specifier: &ImportDeclarationSpecifier| match specifier {
            ImportDeclarationSpecifier::ImportSpecifier(named) => Some(named.imported.name().to_string()),
            ImportDeclarationSpecifier::ImportDefaultSpecifier(_) => Some("default".into()),
            ImportDeclarationSpecifier::ImportNamespaceSpecifier(_) => None,
        };
        let import = match statement {
            Statement::ImportDeclaration(import) => Some((
                &import.source,
                import.specifiers.iter().flatten().filter_map(name).collect(),
            )),
            Statement::ExportFromDeclaration(export) => Some((
                &export.source,
                export
                    .specifiers
                    .iter()
                    .map(|named| named.local.name().to_string())
                    .collect(),
            )),
            Statement::ExportAllDeclaration(export) => Some((&export.source, Vec::new())),
            _ => None,
        };
        if let Some((source, names)) = import {
            self.note_import(&source.value, source.span, names, false);
        }
        let before = self.context;
        self.context.is_conditional |= matches!(statement, Statement::IfStatement(_) | Statement::SwitchStatement(_));
        self.context.is_tried |= matches!(statement, Statement::TryStatement(_));
        self.needs_esm |=
            !before.is_in_function && matches!(statement, Statement::ForOfStatement(each) if each.r#await);
        walk::walk_statement(self, statement);
        self.context = before;
    }

    fn visit_import_expression(&mut self, import: &ImportExpression<'a>) {
        if let Some(specifier) = literal(&import.source) {
            self.note_import(specifier, import.span, Vec::new(), false);
        }
        walk::walk_import_expression(self, import);
    }

    fn visit_identifier_reference(&mut self, identifier: &IdentifierReference<'a>) {
        self.uses_commonjs |= is_of_commonjs(&identifier.name);
    }

    fn visit_binding_identifier(&mut self, identifier: &BindingIdentifier<'a>) {
        self.declares_require |= identifier.name == "require";
    }

    fn visit_ts_external_module_reference(&mut self, _: &TSExternalModuleReference<'a>) {
        self.has_import_equals = true;
    }

    fn visit_function(&mut self, function: &Function<'a>, flags: ScopeFlags) {
        let was_in_function = std::mem::replace(&mut self.context.is_in_function, true);
        walk::walk_function(self, function, flags);
        self.context.is_in_function = was_in_function;
    }

    fn visit_expression(&mut self, expression: &Expression<'a>) {
        let before = self.context;
        match expression {
            Expression::JSXElement(_) | Expression::JSXFragment(_) => self.has_jsx = true,
            Expression::ImportMeta(_) => self.needs_esm = true,
            Expression::AwaitExpression(_) => self.needs_esm |= !before.is_in_function,
            Expression::ArrowFunctionExpression(_) => self.context.is_in_function = true,
            Expression::ConditionalExpression(_) | Expression::LogicalExpression(_) => {
                self.context.is_conditional = true
            }
            Expression::CallExpression(call) => {
                self.context.is_tried |= call.callee_name() == Some("catch");
                if let Some(specifier) = required(expression) {
                    self.note_import(specifier, call.span, Vec::new(), true);
                }
            }
            _ => {}
        }
        walk::walk_expression(self, expression);
        self.context = before;
    }

    fn visit_variable_declarator(&mut self, variable: &VariableDeclarator<'a>) {
        if let Some(module) = variable.init.as_ref().and_then(required)
            && let Some(name) = variable.id.get_identifier_name()
        {
            self.required.push((name.to_string(), module.into()));
        }
        walk::walk_variable_declarator(self, variable);
    }

    fn visit_assignment_expression(&mut self, assignment: &AssignmentExpression<'a>) {
        match (assignment.left.as_member_expression(), &assignment.right) {
            (Some(member), _) if is_exports(member.object()) => {
                self.exports.extend(member.static_property_name().map(Into::into))
            }
            (Some(member), Expression::ObjectExpression(object))
                if member.is_specific_member_access("module", "exports") =>
            {
                self.note_object(object)
            }
            (Some(member), _) => self.hides_exports |= member.is_specific_member_access("module", "exports"),
            _ => {}
        }
        walk::walk_assignment_expression(self, assignment);
    }

    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        let first = argument(call, 0);
        match call.callee_name() {
            Some("defineProperty") if first.is_some_and(is_exports) => {
                if let Some(name) = argument(call, 1).and_then(literal) {
                    self.note_fragile(name);
                }
            }
            // TypeScript's `export *`.
            Some("__exportStar" | "__export") => self.reexports.extend(first.and_then(required).map(Into::into)),
            // Babel's: `Object.keys(_module).forEach(function (key) { if (key === "default" …`.
            Some("forEach") => {
                if let Some(Expression::CallExpression(keys)) =
                    call.callee.as_member_expression().map(MemberExpression::object)
                    && let Some(module) =
                        argument(keys, 0).filter(|_| keys.callee.is_specific_member_access("Object", "keys"))
                    && let Some(Expression::FunctionExpression(each)) = first
                    && each
                        .body
                        .as_ref()
                        .is_some_and(|body| matches!(body.statements.first(), Some(Statement::IfStatement(_))))
                {
                    self.reexports.extend(
                        self.required
                            .iter()
                            .filter(|(name, _)| module.is_specific_id(name))
                            .map(|(_, source)| source.clone()),
                    );
                }
            }
            _ => {}
        }
        walk::walk_call_expression(self, call);
    }
}

/// Code that never runs, from which Node learns a CommonJS module's named exports.
pub fn annotation<'a>(exports: impl Iterator<Item = &'a String>, reexports: &BTreeSet<String>) -> String {
    let quoted = |text: &String| toolyard_sdk::json!(text).to_string();
    let names: String = exports.map(|name| format!("exports[{}]=0,", quoted(name))).collect();
    let stars: String = reexports
        .iter()
        .map(|module| format!(";0&&__export(require({}))", quoted(module)))
        .collect();
    if names.is_empty() {
        stars
    } else {
        format!(";0&&({names}0){stars}")
    }
}
