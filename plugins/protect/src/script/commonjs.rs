//! `import` and `export` as CommonJS, with the order and the live bindings that tsc gives them.

use std::collections::{BTreeSet, HashMap};

use oxc::allocator::{Allocator, TakeIn};
use oxc::ast::ast::*;
use oxc::ast_visit::{VisitMut, walk_mut};
use oxc::semantic::{Scoping, SymbolId};
use oxc::span::{GetSpan, SPAN, Span};

use super::links::{Links, bindings, literal};
use super::snippet::{self, quoted};
use crate::tsconfig::Tsconfig;

const IMPORT_DEFAULT: &str =
    "function __importDefault(loaded) { return loaded && loaded.__esModule ? loaded : { default: loaded } }";
const IMPORT_STAR: &str = r#"function __importStar(loaded) {
    if (loaded && loaded.__esModule) return loaded;
    const whole = {};
    for (const name of loaded == null ? [] : Object.getOwnPropertyNames(loaded))
        if (name !== "default") Object.defineProperty(whole, name, { enumerable: true, get: () => loaded[name] });
    return Object.defineProperty(whole, "default", { enumerable: true, value: loaded });
}"#;
const EXPORT_STAR: &str = r#"function __exportStar(loaded, own) {
    for (const name in loaded)
        if (name !== "default" && !Object.prototype.hasOwnProperty.call(own, name))
            Object.defineProperty(own, name, { enumerable: true, get: () => loaded[name] });
}"#;

struct Converter<'a> {
    allocator: &'a Allocator,
    scoping: Scoping,
    has_interop: bool,
    keeps_dynamic_imports: bool,
    /// The code that reads each imported name.
    imported: HashMap<SymbolId, String>,
    /// The names under which each of the file's own declarations is still to be exported.
    exported: HashMap<SymbolId, Vec<String>>,
    helpers: BTreeSet<&'static str>,
    /// The exports of functions. They go first, because functions exist before any code runs.
    hoisted: Vec<Statement<'a>>,
    body: Vec<Statement<'a>>,
}

/// `is_module` says that the source had `import` or `export`, and no `export =`.
pub fn convert<'a>(allocator: &'a Allocator, program: &mut Program<'a>, tsconfig: &Tsconfig, is_module: bool) {
    let is_plain_commonjs = tsconfig.word("module").is_some_and(|module| module == "commonjs");
    let mut converter = Converter {
        allocator,
        scoping: super::scoping_of(program),
        has_interop: tsconfig.options["esModuleInterop"]
            .as_bool()
            .unwrap_or(!is_plain_commonjs),
        keeps_dynamic_imports: tsconfig.follows_node() || !is_plain_commonjs && !is_module,
        imported: HashMap::new(),
        exported: HashMap::new(),
        helpers: BTreeSet::new(),
        hoisted: Vec::new(),
        body: Vec::new(),
    };
    let names = if program.body.iter().any(Statement::is_module_declaration) {
        Links::of(program).exports
    } else {
        BTreeSet::new()
    };
    for (index, statement) in program.body.iter().enumerate() {
        converter.note_names(index, statement);
    }
    converter.visit_program(program);
    for (index, statement) in program.body.take_in(&allocator).into_iter().enumerate() {
        converter.convert(index, statement);
    }
    // A `var` may be declared deep inside a statement.
    let mut rest: Vec<SymbolId> = converter.exported.keys().copied().collect();
    rest.sort();
    for symbol in rest {
        converter.export(symbol, false);
    }

    let marker = is_module.then_some(r#"Object.defineProperty(exports, "__esModule", { value: true })"#);
    // In a cycle, a name that is not ready yet is undefined, and `export *` does not take its place.
    let reserved = names.iter().map(|name| format!("exports[{}] = void 0", quoted(name)));
    let start: Vec<String> = converter
        .helpers
        .iter()
        .copied()
        .chain(marker)
        .map(Into::into)
        .chain(reserved)
        .collect();
    program
        .body
        .extend(snippet::statements(allocator, &start.join(";\n"), SPAN));
    program.body.extend(converter.hoisted.into_iter().chain(converter.body));
}

impl<'a> Converter<'a> {
    fn add(&mut self, code: &str, span: Span) {
        self.body.extend(snippet::statements(self.allocator, code, span));
    }

    fn symbol(&self, name: &IdentifierReference) -> Option<SymbolId> {
        self.scoping.get_reference(name.reference_id.get()?).symbol_id()
    }

    /// The code that reads one export of the module which the statement at `index` loads.
    fn read(&mut self, index: usize, name: &str) -> String {
        if name == "default" && self.has_interop {
            self.helpers.insert(IMPORT_DEFAULT);
            return format!("__importDefault(__module{index}).default");
        }
        format!("__module{index}[{}]", quoted(name))
    }

    fn whole(&mut self, module: &str) -> String {
        if !self.has_interop {
            return module.into();
        }
        self.helpers.insert(IMPORT_STAR);
        format!("__importStar({module})")
    }

    fn note_names(&mut self, index: usize, statement: &Statement) {
        let mut exported: Vec<(Option<SymbolId>, String)> = Vec::new();
        match statement {
            Statement::ImportDeclaration(import) => {
                for specifier in import.specifiers.iter().flatten() {
                    let code = match specifier {
                        ImportDeclarationSpecifier::ImportSpecifier(named) => self.read(index, &named.imported.name()),
                        ImportDeclarationSpecifier::ImportDefaultSpecifier(_) => self.read(index, "default"),
                        ImportDeclarationSpecifier::ImportNamespaceSpecifier(_) => continue,
                    };
                    self.imported.insert(specifier.local().symbol_id(), code);
                }
            }
            Statement::ExportDeclaration(export) => exported.extend(
                bindings(&export.declaration)
                    .iter()
                    .map(|id| (id.symbol_id.get(), id.name.to_string())),
            ),
            Statement::ExportNamedDeclaration(export) => {
                for named in &export.specifiers {
                    let ModuleExportName::IdentifierReference(local) = &named.local else {
                        continue;
                    };
                    exported.push((self.symbol(local), named.exported.name().to_string()));
                }
            }
            Statement::ExportDefaultDeclaration(export) => {
                let id = match &export.declaration {
                    ExportDefaultDeclarationKind::FunctionDeclaration(function) => &function.id,
                    ExportDefaultDeclarationKind::ClassDeclaration(class) => &class.id,
                    _ => &None,
                };
                exported.push((id.as_ref().map(BindingIdentifier::symbol_id), "default".into()));
            }
            _ => {}
        }
        for (symbol, name) in exported {
            if let Some(symbol) = symbol {
                self.exported.entry(symbol).or_default().push(name);
            }
        }
    }

    fn getter(name: &str, value: &str) -> String {
        format!(
            "Object.defineProperty(exports, {}, {{ enumerable: true, get: function () {{ return {value} }} }})",
            quoted(name)
        )
    }

    /// Exports a name that has just been declared, if it is exported at all.
    fn export(&mut self, symbol: SymbolId, is_hoisted: bool) {
        for name in self.exported.remove(&symbol).unwrap_or_default() {
            let local = self.scoping.symbol_name(symbol);
            let may_change =
                self.scoping.symbol_is_mutated(symbol) || !self.scoping.symbol_redeclarations(symbol).is_empty();
            let code = match self.imported.get(&symbol) {
                Some(imported) => Self::getter(&name, imported),
                None if may_change => Self::getter(&name, local),
                None => format!("exports[{}] = {local}", quoted(&name)),
            };
            let place = if is_hoisted { &mut self.hoisted } else { &mut self.body };
            place.extend(snippet::statements(self.allocator, &code, SPAN));
        }
    }

    fn declare(&mut self, declaration: Declaration<'a>) {
        let symbols: Vec<SymbolId> = bindings(&declaration)
            .iter()
            .filter_map(|id| id.symbol_id.get())
            .collect();
        let is_hoisted = matches!(declaration, Declaration::FunctionDeclaration(_));
        self.body.push(declaration.into());
        for symbol in symbols {
            self.export(symbol, is_hoisted);
        }
    }

    fn load(&mut self, index: usize, source: &StringLiteral) {
        self.add(
            &format!("var __module{index} = require({})", quoted(&source.value)),
            source.span,
        );
    }

    fn convert(&mut self, index: usize, statement: Statement<'a>) {
        match statement {
            Statement::ImportDeclaration(import) => {
                self.load(index, &import.source);
                for specifier in import.specifiers.iter().flatten() {
                    if let ImportDeclarationSpecifier::ImportNamespaceSpecifier(all) = specifier {
                        let whole = self.whole(&format!("__module{index}"));
                        self.add(&format!("var {} = {whole}", all.local.name), all.span);
                    }
                    self.export(specifier.local().symbol_id(), false);
                }
            }
            Statement::ExportFromDeclaration(export) => {
                self.load(index, &export.source);
                for named in &export.specifiers {
                    let value = self.read(index, &named.local.name());
                    self.add(&Self::getter(&named.exported.name(), &value), named.span);
                }
            }
            Statement::ExportAllDeclaration(export) => {
                let module = format!("require({})", quoted(&export.source.value));
                let code = match &export.exported {
                    Some(name) => format!("exports[{}] = {}", quoted(&name.name()), self.whole(&module)),
                    None => {
                        self.helpers.insert(EXPORT_STAR);
                        format!("__exportStar({module}, exports)")
                    }
                };
                self.add(&code, export.source.span);
            }
            Statement::ExportNamedDeclaration(_) => {}
            Statement::ExportDeclaration(export) => self.declare(export.unbox().declaration),
            Statement::ExportDefaultDeclaration(export) => self.convert_default(export.unbox()),
            other if other.is_declaration() => self.declare(other.into_declaration()),
            other => self.body.push(other),
        }
    }

    fn convert_default(&mut self, export: ExportDefaultDeclaration<'a>) {
        use ExportDefaultDeclarationKind::{ClassDeclaration, FunctionDeclaration};
        let (place, value) = match export.declaration {
            FunctionDeclaration(function) if function.id.is_some() => {
                return self.declare(Declaration::FunctionDeclaration(function));
            }
            ClassDeclaration(class) if class.id.is_some() => return self.declare(Declaration::ClassDeclaration(class)),
            FunctionDeclaration(mut function) => {
                function.r#type = FunctionType::FunctionExpression;
                (&mut self.hoisted, Expression::FunctionExpression(function))
            }
            ClassDeclaration(mut class) => {
                class.r#type = ClassType::ClassExpression;
                (&mut self.body, Expression::ClassExpression(class))
            }
            other => (&mut self.body, other.into_expression()),
        };
        place.push(snippet::assignment(
            self.allocator,
            "exports.default",
            value,
            export.span,
        ));
    }

    fn imported(&self, expression: &Expression) -> Option<&String> {
        let Expression::Identifier(name) = expression else {
            return None;
        };
        self.imported.get(&self.symbol(name)?)
    }

    /// An imported function is called without its module as `this`.
    fn detach(&self, callee: &mut Expression<'a>) {
        if let Some(code) = self.imported(callee) {
            *callee = snippet::expression(self.allocator, &format!("0, {code}"), callee.span());
        }
    }

    fn as_require(&mut self, import: &mut ImportExpression<'a>) -> Expression<'a> {
        let known = literal(&import.source).map(quoted);
        let span = import.source.span();
        let module = self.whole(&format!("require({})", known.as_deref().unwrap_or("`${specifier}`")));
        let mut loading = snippet::expression(
            self.allocator,
            &format!("Promise.resolve(0).then((specifier) => {module})"),
            span,
        );
        if let Expression::CallExpression(then) = &mut loading
            && let Expression::StaticMemberExpression(method) = &mut then.callee
            && let Expression::CallExpression(resolve) = &mut method.object
        {
            resolve.arguments[0] = import.source.take_in(&self.allocator).into();
        }
        loading
    }
}

impl<'a> VisitMut<'a> for Converter<'a> {
    fn visit_expression(&mut self, expression: &mut Expression<'a>) {
        if let Some(code) = self.imported(expression) {
            *expression = snippet::expression(self.allocator, code, expression.span());
            return;
        }
        match expression {
            Expression::CallExpression(call) => self.detach(&mut call.callee),
            Expression::TaggedTemplateExpression(template) => self.detach(&mut template.tag),
            _ => {}
        }
        walk_mut::walk_expression(self, expression);
        if !self.keeps_dynamic_imports
            && let Expression::ImportExpression(import) = &mut *expression
        {
            *expression = self.as_require(import);
        }
    }

    fn visit_chain_element(&mut self, element: &mut ChainElement<'a>) {
        if let ChainElement::CallExpression(call) = element {
            self.detach(&mut call.callee);
        }
        walk_mut::walk_chain_element(self, element);
    }

    fn visit_object_property(&mut self, property: &mut ObjectProperty<'a>) {
        walk_mut::walk_object_property(self, property);
        property.shorthand &= property.value.is_identifier_reference();
    }
}
