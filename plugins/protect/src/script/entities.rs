//! What one TypeScript file declares, as far as other files need to know in order to be compiled.

use std::collections::HashMap;
use std::rc::Rc;

use oxc::ast::ast::*;

/// An expression that may be a constant.
#[derive(Clone)]
pub enum Formula {
    Number(f64),
    Text(String),
    /// Such as `Colour.Red`.
    Name(Vec<String>),
    Unary(UnaryOperator, Box<Self>),
    Binary(BinaryOperator, Box<[Self; 2]>),
    Other,
}

/// What a type is at run time, for the metadata of decorators.
#[derive(Clone)]
pub enum Shape {
    /// A type that is written the same way there, such as `string` or `any[]`.
    Plain(&'static str),
    Name(Vec<String>),
    Union(Vec<Self>),
}

pub const OBJECT: &str = "object";
pub const NULL: &str = "null";
pub const FUNCTION: &str = "() => void";
/// The member of a file that holds what it declares for all files. No identifier has this name.
pub const GLOBALS: &str = "declare global";

/// Where a name is really declared.
#[derive(Clone)]
pub enum Link {
    Local(Vec<String>),
    /// A module, and one of its exports or all of it.
    Import(String, Option<String>),
}

/// All that one name stands for. Declarations merge, so it can be a value, a type and a namespace at once.
#[derive(Default)]
pub struct Entity {
    /// Whether it exists at run time.
    pub is_value: bool,
    pub link: Option<Link>,
    /// The link carries only its types.
    pub is_type_link: bool,
    pub shape: Option<Shape>,
    pub formula: Option<Formula>,
    pub is_class: bool,
    pub is_enum: bool,
    pub is_const_enum: bool,
    pub members: HashMap<String, Entity>,
}

#[derive(Default)]
pub struct Module {
    /// The file's path, relative to the workspace.
    pub path: String,
    /// The file's top level, whose members are the file's own names.
    pub top: Entity,
    /// Each export, with whether it is only a type.
    pub exports: HashMap<String, (Link, bool)>,
    /// The modules of each `export *`, with whether only their types are exported.
    pub stars: Vec<(String, bool)>,
    /// What follows `export =`.
    pub assigned: Option<Vec<String>>,
    /// Each `declare module "name"`.
    pub declared: HashMap<String, Rc<Module>>,
}

/// The names of `a.b["c"]`.
pub fn path_of(expression: &Expression) -> Option<Vec<String>> {
    match (expression, expression.as_member_expression()) {
        (Expression::Identifier(name), _) => Some(vec![name.name.to_string()]),
        (_, Some(member)) => Some([path_of(member.object())?, vec![member.static_property_name()?.into()]].concat()),
        _ => None,
    }
}

pub fn path_of_type(name: &TSTypeName) -> Vec<String> {
    name.to_string().split('.').map(Into::into).collect()
}

impl Formula {
    fn of(expression: &Expression) -> Self {
        let sum = |left, right| Self::Binary(BinaryOperator::Addition, Box::new([left, right]));
        match expression {
            Expression::NumericLiteral(number) => Self::Number(number.value),
            Expression::StringLiteral(text) => Self::Text(text.value.to_string()),
            Expression::TemplateLiteral(template) => {
                let text = |index: usize| {
                    Self::Text(
                        template.quasis[index]
                            .value
                            .cooked
                            .as_deref()
                            .unwrap_or_default()
                            .into(),
                    )
                };
                let parts = template.expressions.iter().enumerate();
                parts.fold(text(0), |before, (index, part)| {
                    sum(sum(before, Self::of(part)), text(index + 1))
                })
            }
            Expression::UnaryExpression(unary) => Self::Unary(unary.operator, Box::new(Self::of(&unary.argument))),
            Expression::BinaryExpression(both) => {
                Self::Binary(both.operator, Box::new([&both.left, &both.right].map(Self::of)))
            }
            Expression::TSAsExpression(cast) => Self::of(&cast.expression),
            other => path_of(other).map_or(Self::Other, Self::Name),
        }
    }
}

impl Shape {
    pub fn of(written: &TSType) -> Self {
        Self::Plain(match written {
            TSType::TSStringKeyword(_) | TSType::TSTemplateLiteralType(_) => "string",
            TSType::TSNumberKeyword(_) => "number",
            TSType::TSBooleanKeyword(_) => "boolean",
            TSType::TSBigIntKeyword(_) => "bigint",
            TSType::TSSymbolKeyword(_) => "symbol",
            TSType::TSNullKeyword(_) | TSType::TSUndefinedKeyword(_) => NULL,
            TSType::TSArrayType(_) | TSType::TSTupleType(_) => "any[]",
            TSType::TSFunctionType(_) | TSType::TSConstructorType(_) => FUNCTION,
            TSType::TSLiteralType(literal) => match literal.literal {
                TSLiteral::BooleanLiteral(_) => "boolean",
                TSLiteral::BigIntLiteral(_) => "bigint",
                TSLiteral::NumericLiteral(_) | TSLiteral::UnaryExpression(_) => "number",
                _ => "string",
            },
            TSType::TSTypeOperatorType(operator) => match operator.operator {
                TSTypeOperatorOperator::Keyof => "string",
                _ => return Self::of(&operator.type_annotation),
            },
            TSType::TSParenthesizedType(inner) => return Self::of(&inner.type_annotation),
            TSType::TSUnionType(union) => return Self::Union(union.types.iter().map(Self::of).collect()),
            // A branded type, such as `string & { brand: "id" }`.
            TSType::TSIntersectionType(all) => {
                let mut shapes = all.types.iter().map(Self::of);
                return shapes
                    .find(|shape| matches!(shape, Self::Plain(plain) if *plain != OBJECT))
                    .unwrap_or(Self::Plain(OBJECT));
            }
            TSType::TSTypeReference(reference) => match &path_of_type(&reference.type_name)[..] {
                [array] if array == "Array" || array == "ReadonlyArray" => "any[]",
                path => return Self::Name(path.into()),
            },
            _ => OBJECT,
        })
    }
}

impl Entity {
    fn member(&mut self, name: &str) -> &mut Self {
        self.members.entry(name.into()).or_default()
    }

    /// Adds a declaration to the members, and returns the names that it gives. In a declaration file, `declare` means that it exists.
    fn declare(&mut self, declaration: &Declaration, is_declaration_file: bool) -> Vec<String> {
        let exists = is_declaration_file || !declaration.declare();
        if let Declaration::VariableDeclaration(variables) = declaration {
            let mut names = Vec::new();
            for variable in &variables.declarations {
                let is_constant = variables.kind.is_const() && variable.id.is_binding_identifier();
                for id in variable.id.get_binding_identifiers() {
                    let entity = self.member(&id.name);
                    entity.is_value = exists;
                    entity.formula = variable.init.as_ref().filter(|_| is_constant).map(Formula::of);
                    names.push(id.name.to_string());
                }
            }
            return names;
        }
        if let Declaration::TSGlobalDeclaration(global) = declaration {
            for inner in global.body.body.iter().filter_map(declaration_in) {
                self.member(GLOBALS).declare(inner, true);
            }
        }
        let Some(name) = declaration.id().map(|id| id.name.to_string()) else {
            return Vec::new();
        };
        let entity = self.member(&name);
        match declaration {
            Declaration::TSTypeAliasDeclaration(alias) => entity.shape = Some(Shape::of(&alias.type_annotation)),
            Declaration::TSInterfaceDeclaration(interface) => {
                if interface
                    .body
                    .body
                    .iter()
                    .any(|member| matches!(member, TSSignature::TSCallSignatureDeclaration(_)))
                {
                    entity.shape = Some(Shape::Plain(FUNCTION));
                }
            }
            Declaration::ClassDeclaration(_) => {
                entity.is_value |= exists;
                entity.is_class = true;
            }
            Declaration::TSEnumDeclaration(declared) => {
                entity.is_value |= if declared.r#const {
                    !is_declaration_file && !declared.declare
                } else {
                    exists
                };
                entity.declare_enum(declared);
            }
            Declaration::TSNamespaceDeclaration(namespace) => {
                let has_values = entity.declare_namespace(namespace, is_declaration_file);
                entity.is_value |= has_values && exists;
            }
            Declaration::TSImportEqualsDeclaration(import) => {
                entity.is_type_link = import.import_kind.is_type();
                entity.link = Some(match &import.module_reference {
                    TSModuleReference::ExternalModuleReference(module) => {
                        Link::Import(module.expression.value.to_string(), None)
                    }
                    TSModuleReference::IdentifierReference(name) => Link::Local(vec![name.name.to_string()]),
                    TSModuleReference::QualifiedName(name) => {
                        Link::Local([path_of_type(&name.left), vec![name.right.name.to_string()]].concat())
                    }
                });
            }
            _ => entity.is_value |= exists,
        }
        vec![name]
    }

    fn declare_enum(&mut self, declared: &TSEnumDeclaration) {
        self.is_enum = true;
        self.is_const_enum = declared.r#const;
        let mut last_given = Formula::Number(-1.0);
        let mut since = 0.0;
        for member in &declared.body.members {
            let name = member.id.static_name().to_string();
            since += 1.0;
            let formula = match &member.initializer {
                Some(value) => {
                    last_given = Formula::Name(vec![name.clone()]);
                    since = 0.0;
                    Formula::of(value)
                }
                None => Formula::Binary(
                    BinaryOperator::Addition,
                    Box::new([last_given.clone(), Formula::Number(since)]),
                ),
            };
            self.members.insert(
                name,
                Self {
                    is_value: self.is_value,
                    formula: Some(formula),
                    ..Self::default()
                },
            );
        }
    }

    /// Says whether the namespace has anything but types.
    fn declare_namespace(&mut self, namespace: &TSNamespaceDeclaration, is_declaration_file: bool) -> bool {
        let block = match &namespace.body {
            TSNamespaceDeclarationBody::TSModuleBlock(block) => block,
            TSNamespaceDeclarationBody::TSNamespaceDeclaration(inner) => {
                let entity = self.member(&inner.id.name);
                let has_values = entity.declare_namespace(inner, is_declaration_file);
                entity.is_value |= has_values;
                return entity.is_value;
            }
        };
        let mut has_code = false;
        for statement in &block.body {
            match declaration_in(statement) {
                Some(declaration) => {
                    self.declare(declaration, is_declaration_file);
                }
                None => has_code = true,
            }
        }
        has_code
            || self
                .members
                .values()
                .any(|member| member.is_value || member.link.is_some())
    }
}

pub fn declaration_in<'b, 'a>(statement: &'b Statement<'a>) -> Option<&'b Declaration<'a>> {
    if let Statement::ExportDeclaration(export) = statement {
        Some(&export.declaration)
    } else {
        statement.as_declaration()
    }
}

impl Module {
    pub fn of(path: &str, program: &Program) -> Self {
        let is_declaration_file = [".d.ts", ".d.mts", ".d.cts"]
            .iter()
            .any(|ending| path.ends_with(ending));
        Self::of_statements(path, &program.body, is_declaration_file)
    }

    fn of_statements(path: &str, statements: &[Statement], is_declaration_file: bool) -> Self {
        let mut module = Self {
            path: path.into(),
            ..Self::default()
        };
        // A declaration file exports all that it has, unless it says what it exports.
        let lists_exports = |statement: &Statement| {
            matches!(
                statement,
                Statement::ExportNamedDeclaration(_) | Statement::TSExportAssignment(_)
            )
        };
        let exports_all = is_declaration_file && !statements.iter().any(lists_exports);
        for statement in statements {
            if let Statement::TSExternalModuleDeclaration(named) = statement
                && let Some(block) = &named.body
            {
                let inner = Self::of_statements(path, &block.body, true);
                module
                    .declared
                    .entry(named.id.value.to_string())
                    .or_insert(Rc::new(inner));
            }
            let Some(declaration) = declaration_in(statement) else {
                module.note_links(statement);
                continue;
            };
            for name in module.top.declare(declaration, is_declaration_file) {
                if exports_all || statement.is_module_declaration() {
                    module.exports.insert(name.clone(), (Link::Local(vec![name]), false));
                }
            }
        }
        module
    }

    fn note_links(&mut self, statement: &Statement) {
        match statement {
            Statement::ImportDeclaration(import) => {
                for specifier in import.specifiers.iter().flatten() {
                    let (name, is_type) = match specifier {
                        ImportDeclarationSpecifier::ImportSpecifier(named) => {
                            (Some(named.imported.name().to_string()), named.import_kind.is_type())
                        }
                        ImportDeclarationSpecifier::ImportDefaultSpecifier(_) => (Some("default".into()), false),
                        ImportDeclarationSpecifier::ImportNamespaceSpecifier(_) => (None, false),
                    };
                    let entity = self.top.member(&specifier.local().name);
                    entity.link = Some(Link::Import(import.source.value.to_string(), name));
                    entity.is_type_link = is_type || import.import_kind.is_type();
                }
            }
            Statement::ExportNamedDeclaration(export) => {
                self.note_exports(&export.specifiers, export.export_kind, |name| Link::Local(vec![name]))
            }
            Statement::ExportFromDeclaration(export) => {
                self.note_exports(&export.specifiers, export.export_kind, |name| {
                    Link::Import(export.source.value.to_string(), Some(name))
                })
            }
            Statement::ExportAllDeclaration(export) => {
                let source = export.source.value.to_string();
                let is_type = export.export_kind.is_type();
                match &export.exported {
                    Some(name) => {
                        self.exports
                            .insert(name.name().to_string(), (Link::Import(source, None), is_type));
                    }
                    None => self.stars.push((source, is_type)),
                }
            }
            Statement::ExportDefaultDeclaration(export) => {
                let is_interface = matches!(
                    export.declaration,
                    ExportDefaultDeclarationKind::TSInterfaceDeclaration(_)
                );
                self.top.member("default").is_value |= !is_interface;
                let named = export
                    .declaration
                    .as_expression()
                    .filter(|value| value.is_identifier_reference())
                    .and_then(path_of);
                let path = named
                    .filter(|path| self.top.members.contains_key(&path[0]))
                    .unwrap_or_else(|| vec!["default".into()]);
                self.exports.insert("default".into(), (Link::Local(path), false));
            }
            Statement::TSExportAssignment(export) => self.assigned = path_of(&export.expression),
            _ => {}
        }
    }

    fn note_exports(
        &mut self,
        specifiers: &[ExportSpecifier],
        kind: ImportOrExportKind,
        link: impl Fn(String) -> Link,
    ) {
        for named in specifiers {
            let is_type = kind.is_type() || named.export_kind.is_type();
            self.exports.insert(
                named.exported.name().to_string(),
                (link(named.local.name().to_string()), is_type),
            );
        }
    }
}
