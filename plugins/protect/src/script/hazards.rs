//! What in a script could break or leak once it is protected.

use oxc::ast::ast::*;
use oxc::ast_visit::{Visit, walk};
use oxc::semantic::{ScopeId, Scoping};
use oxc::span::Span;

use super::Format;
use super::links::literal;
use super::names::{Names, is_a_constructor};
use crate::inventory::File;
use crate::secrets::is_named_secret;
use crate::tsconfig::Tsconfig;

/// Where, what kind, and why it matters.
pub type Hazard = (usize, &'static str, &'static str);

const EVAL: &str = "code made from a string is not protected, and `eval` keeps every name around it unmangled";
const COMPUTED: &str = "a computed specifier is not rewritten if its file is renamed, and the file may not ship";
const NAME: &str =
    "this relies on a function's or class's name; those that are only called or are a method's callback are mangled";
const SOURCE_TEXT: &str = "this reads a function's source text, which minifying changes";
const NAMED_SECRET: &str = "this string looks like a credential, and would ship; read it from the environment";
const NOT_IN_ESM: &str =
    "this file becomes an ES module, where `require`, `module`, `__dirname` and `__filename` do not exist";
const JSON_IMPORT: &str =
    r#"Node imports JSON only `with { type: "json" }`, which is added, and only its default export"#;
const DECORATOR: &str = "Node cannot run decorators or `accessor`, and protect compiles only `experimentalDecorators`; build with tsc first";
const USING: &str = "tsc would rewrite `using` for this `target`, and protect does not; build with tsc first";

struct Finder<'s> {
    names: Names<'s>,
    becomes_esm: bool,
    compiles_decorators: bool,
    found: Vec<Hazard>,
}

pub fn find(program: &Program, file: &File, tsconfig: &Tsconfig) -> Vec<Hazard> {
    let scoping = super::scoping_of(program);
    let mut finder = Finder {
        names: Names::of(program, &scoping),
        becomes_esm: file.is_compiled() && file.format == Some(Format::Esm),
        compiles_decorators: file.is_compiled() && tsconfig.is_on("experimentalDecorators"),
        found: Vec::new(),
    };
    finder.visit_program(program);
    finder.found
}

/// Syntax that tsc would rewrite for Node, and protect does not.
#[derive(Clone, Copy, PartialEq)]
pub enum TooNew {
    /// A decorator or an `accessor`.
    Decorator,
    Using,
}

impl TooNew {
    pub fn why(self) -> &'static str {
        match self {
            Self::Decorator => DECORATOR,
            Self::Using => USING,
        }
    }
}

/// The first syntax in compiled code that tsc would have rewritten for Node.
pub fn first_too_new(program: &Program, tsconfig: &Tsconfig) -> Option<(Span, TooNew)> {
    struct Collector(Vec<(Span, TooNew)>);
    impl<'a> Visit<'a> for Collector {
        fn visit_decorator(&mut self, decorator: &Decorator<'a>) {
            self.0.push((decorator.span, TooNew::Decorator));
        }

        fn visit_accessor_property(&mut self, accessor: &AccessorProperty<'a>) {
            self.0.push((accessor.span, TooNew::Decorator));
        }

        fn visit_variable_declaration(&mut self, variables: &VariableDeclaration<'a>) {
            if variables.kind.is_using() {
                self.0.push((variables.span, TooNew::Using));
            }
            walk::walk_variable_declaration(self, variables);
        }
    }
    let mut collector = Collector(Vec::new());
    collector.visit_program(program);
    collector
        .0
        .into_iter()
        .find(|(_, syntax)| *syntax != TooNew::Using || !tsconfig.is_for_the_newest())
}

/// Whether one case of a `switch` uses a `let`, `const` or class of another.
/// The compressor assumes that the other case has run.
pub fn shares_a_binding_between_cases(program: &Program, scoping: &Scoping) -> bool {
    struct Search<'s> {
        scoping: &'s Scoping,
        /// For each case around the current node: its switch's scope, and its own span.
        cases: Vec<(ScopeId, Span)>,
        is_found: bool,
    }
    impl<'a> Visit<'a> for Search<'_> {
        fn visit_switch_statement(&mut self, switch: &SwitchStatement<'a>) {
            self.visit_expression(&switch.discriminant);
            for case in &switch.cases {
                self.cases.push((switch.scope_id(), case.span));
                self.visit_switch_case(case);
                self.cases.pop();
            }
        }

        fn visit_identifier_reference(&mut self, name: &IdentifierReference<'a>) {
            let symbol = name
                .reference_id
                .get()
                .and_then(|reference| self.scoping.get_reference(reference).symbol_id());
            let Some(symbol) = symbol else { return };
            let scope = self.scoping.symbol_scope_id(symbol);
            let declared = self.scoping.symbol_span(symbol);
            self.is_found |= self
                .cases
                .iter()
                .any(|(switch, case)| *switch == scope && !case.contains_inclusive(declared));
        }
    }
    let mut search = Search {
        scoping,
        cases: Vec::new(),
        is_found: false,
    };
    search.visit_program(program);
    search.is_found
}

impl Finder<'_> {
    fn note(&mut self, is_found: bool, span: Span, kind: &'static str, why: &'static str) {
        if is_found {
            self.found.push((span.start as usize, kind, why));
        }
    }

    fn is_function(&self, expression: &Expression) -> bool {
        let is_named_one = matches!(expression, Expression::Identifier(name) if self.names.symbol(name).is_some_and(|symbol| self.names.functions.contains(&symbol)));
        is_named_one || expression.is_function() || is_a_constructor(expression)
    }

    /// As [`Self::is_function`], and also by the names that people give to a function passed in.
    fn may_be_function(&self, expression: &Expression) -> bool {
        self.is_function(expression)
            || ["fn", "func", "callback", "cb", "handler", "ctor", "cls"]
                .iter()
                .any(|name| expression.is_specific_id(name))
    }

    fn note_secret(&mut self, name: Option<&str>, value: &Expression, span: Span) {
        let value = if let Expression::LogicalExpression(fallback) = value {
            &fallback.right
        } else {
            value
        };
        self.note(
            name.zip(literal(value))
                .is_some_and(|(name, value)| is_named_secret(name, value)),
            span,
            "embedded_key",
            NAMED_SECRET,
        );
    }
}

impl<'a> Visit<'a> for Finder<'_> {
    fn visit_identifier_reference(&mut self, name: &IdentifierReference<'a>) {
        let is_global = self.names.symbol(name).is_none();
        self.note(is_global && name.name == "eval", name.span, "eval", EVAL);
        self.note(
            is_global
                && self.becomes_esm
                && ["require", "module", "__dirname", "__filename"].contains(&name.name.as_str()),
            name.span,
            "commonjs_in_esm",
            NOT_IN_ESM,
        );
    }

    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        let first = call.arguments.first().and_then(Argument::as_expression);
        self.note(call.callee.is_specific_id("Function"), call.span, "eval", EVAL);
        self.note(
            call.callee.is_specific_id("require") && first.and_then(literal).is_none(),
            call.span,
            "computed_require",
            COMPUTED,
        );
        self.note(
            call.callee.is_specific_id("String") && first.is_some_and(|first| self.may_be_function(first)),
            call.span,
            "source_text",
            SOURCE_TEXT,
        );
        walk::walk_call_expression(self, call);
    }

    fn visit_new_expression(&mut self, new: &NewExpression<'a>) {
        self.note(new.callee.is_specific_id("Function"), new.span, "eval", EVAL);
        walk::walk_new_expression(self, new);
    }

    fn visit_import_expression(&mut self, import: &ImportExpression<'a>) {
        self.note(
            literal(&import.source).is_none(),
            import.span,
            "computed_require",
            COMPUTED,
        );
        walk::walk_import_expression(self, import);
    }

    fn visit_import_declaration(&mut self, import: &ImportDeclaration<'a>) {
        self.note(
            self.becomes_esm && import.source.value.ends_with(".json") && import.with_clause.is_none(),
            import.span,
            "json_import",
            JSON_IMPORT,
        );
    }

    fn visit_static_member_expression(&mut self, member: &StaticMemberExpression<'a>) {
        let is_on_function = self.may_be_function(&member.object);
        self.note(
            member.property.name == "name" && is_on_function,
            member.span,
            "function_name",
            NAME,
        );
        let is_on_any_function = member.object.is_specific_member_access("Function", "prototype");
        self.note(
            member.property.name == "toString" && (is_on_function || is_on_any_function),
            member.span,
            "source_text",
            SOURCE_TEXT,
        );
        walk::walk_static_member_expression(self, member);
    }

    fn visit_template_literal(&mut self, template: &TemplateLiteral<'a>) {
        self.note(
            template.expressions.iter().any(|part| self.is_function(part)),
            template.span,
            "source_text",
            SOURCE_TEXT,
        );
        walk::walk_template_literal(self, template);
    }

    fn visit_decorator(&mut self, decorator: &Decorator<'a>) {
        self.note(!self.compiles_decorators, decorator.span, "decorator", DECORATOR);
    }

    fn visit_variable_declarator(&mut self, variable: &VariableDeclarator<'a>) {
        if let Some(value) = &variable.init {
            self.note_secret(variable.id.get_identifier_name().as_deref(), value, variable.span);
        }
        walk::walk_variable_declarator(self, variable);
    }

    fn visit_assignment_expression(&mut self, assignment: &AssignmentExpression<'a>) {
        self.note_secret(
            assignment.left.get_identifier_name(),
            &assignment.right,
            assignment.span,
        );
        walk::walk_assignment_expression(self, assignment);
    }

    fn visit_property_definition(&mut self, property: &PropertyDefinition<'a>) {
        if let Some(value) = &property.value {
            self.note_secret(property.key.name().as_deref(), value, property.span);
        }
        walk::walk_property_definition(self, property);
    }

    fn visit_binary_expression(&mut self, sum: &BinaryExpression<'a>) {
        self.note(
            sum.operator == BinaryOperator::Addition && (self.is_function(&sum.left) || self.is_function(&sum.right)),
            sum.span,
            "source_text",
            SOURCE_TEXT,
        );
        walk::walk_binary_expression(self, sum);
    }

    fn visit_accessor_property(&mut self, accessor: &AccessorProperty<'a>) {
        self.note(!self.compiles_decorators, accessor.span, "decorator", DECORATOR);
    }

    fn visit_object_property(&mut self, property: &ObjectProperty<'a>) {
        self.note_secret(property.key.static_name().as_deref(), &property.value, property.span);
        walk::walk_object_property(self, property);
    }
}
