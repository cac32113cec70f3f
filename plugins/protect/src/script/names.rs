//! Which functions and classes keep their names.
//!
//! A name can be seen from outside once its function is handed on as a value: exported, returned,
//! stored, or passed to another function. Those are kept. One that is only called, or is only a
//! method's callback as in `items.map(f)`, is not.

use std::collections::{HashMap, HashSet};

use oxc::ast::ast::*;
use oxc::ast_visit::{Visit, walk};
use oxc::semantic::{ScopeFlags, Scoping, SymbolId};
use oxc::span::Span;

use super::decorators::HELPERS;
use super::links::bindings;

pub struct Names<'s> {
    scoping: &'s Scoping,
    /// The symbols whose name is a function's or a class's.
    pub functions: HashSet<SymbolId>,
    classes: Vec<SymbolId>,
    handed_on: Vec<SymbolId>,
    /// What each variable is given.
    aliases: HashMap<SymbolId, Vec<SymbolId>>,
    reads_class_names: bool,
}

impl<'s> Names<'s> {
    pub fn of(program: &Program, scoping: &'s Scoping) -> Self {
        let mut names = Self {
            scoping,
            functions: HashSet::new(),
            classes: Vec::new(),
            handed_on: Vec::new(),
            aliases: HashMap::new(),
            reads_class_names: false,
        };
        names.visit_program(program);
        names
    }

    /// Each name to keep, by where it is declared. Compressing renumbers symbols, but keeps spans.
    pub fn kept(mut self) -> HashMap<Span, String> {
        let mut pending = self.handed_on;
        let mut reached = HashSet::new();
        if self.reads_class_names {
            pending.extend(&self.classes);
        }
        while let Some(symbol) = pending.pop() {
            reached.insert(symbol);
            pending.extend(self.aliases.remove(&symbol).unwrap_or_default());
        }
        reached
            .intersection(&self.functions)
            .map(|symbol| {
                (
                    self.scoping.symbol_span(*symbol),
                    self.scoping.symbol_name(*symbol).to_owned(),
                )
            })
            // All that a compiler adds has the same empty span.
            .filter(|(span, _)| !span.is_empty())
            .collect()
    }

    pub fn symbol(&self, identifier: &IdentifierReference) -> Option<SymbolId> {
        self.scoping.get_reference(identifier.reference_id.get()?).symbol_id()
    }

    /// The symbols whose value the expression may be.
    fn sources(&self, expression: &Expression) -> Vec<SymbolId> {
        let own = |id: &Option<BindingIdentifier>| id.iter().filter_map(|id| id.symbol_id.get()).collect();
        match expression {
            Expression::Identifier(identifier) => self.symbol(identifier).into_iter().collect(),
            Expression::FunctionExpression(function) => own(&function.id),
            Expression::ClassExpression(class) => own(&class.id),
            Expression::AssignmentExpression(assignment) => [
                self.target(assignment).into_iter().collect(),
                self.sources(&assignment.right),
            ]
            .concat(),
            Expression::SequenceExpression(sequence) => sequence
                .expressions
                .last()
                .map(|last| self.sources(last))
                .unwrap_or_default(),
            Expression::ConditionalExpression(choice) => {
                [self.sources(&choice.consequent), self.sources(&choice.alternate)].concat()
            }
            Expression::LogicalExpression(either) => [self.sources(&either.left), self.sources(&either.right)].concat(),
            // A wrapper may return what it was given, and `f.bind(…)` keeps showing `f`'s name.
            Expression::CallExpression(call) => match call.callee.as_member_expression() {
                Some(member) if member.static_property_name() == Some("bind") => self.sources(member.object()),
                Some(member) if !matches!(member.object(), Expression::Identifier(owner) if owner.name.starts_with(char::is_uppercase)) => {
                    Vec::new()
                }
                _ => call
                    .arguments
                    .iter()
                    .filter_map(Argument::as_expression)
                    .flat_map(|argument| self.sources(argument))
                    .collect(),
            },
            _ => Vec::new(),
        }
    }

    fn target(&self, assignment: &AssignmentExpression) -> Option<SymbolId> {
        if let AssignmentTarget::AssignmentTargetIdentifier(identifier) = &assignment.left {
            self.symbol(identifier)
        } else {
            None
        }
    }

    fn hand_on(&mut self, expression: &Expression) {
        self.handed_on.extend(self.sources(expression));
    }

    fn give(&mut self, variable: SymbolId, value: &Expression) {
        // An anonymous function takes the name of its variable.
        if value.is_anonymous_function_definition() {
            self.functions.insert(variable);
            if let Expression::ClassExpression(class) = value {
                self.note_class(variable, class);
            }
        }
        let sources = self.sources(value);
        self.aliases.entry(variable).or_default().extend(sources);
    }

    fn note_class(&mut self, symbol: SymbolId, class: &Class) {
        self.functions.insert(symbol);
        self.classes.push(symbol);
        // Its base, perhaps an error class in another file, may read `this.constructor.name`.
        if class.heritage.is_some() {
            self.handed_on.push(symbol);
        }
    }
}

/// Whether this is `something.constructor` or `new.target`.
pub fn is_a_constructor(expression: &Expression) -> bool {
    matches!(expression, Expression::NewTarget(_))
        || expression
            .as_member_expression()
            .is_some_and(|member| member.static_property_name() == Some("constructor"))
}

impl<'a> Visit<'a> for Names<'_> {
    fn visit_function(&mut self, function: &Function<'a>, flags: ScopeFlags) {
        self.functions
            .extend(function.id.as_ref().and_then(|id| id.symbol_id.get()));
        walk::walk_function(self, function, flags);
    }

    fn visit_class(&mut self, class: &Class<'a>) {
        if let Some(symbol) = class.id.as_ref().and_then(|id| id.symbol_id.get()) {
            self.note_class(symbol, class);
        }
        walk::walk_class(self, class);
    }

    fn visit_variable_declarator(&mut self, variable: &VariableDeclarator<'a>) {
        if let (BindingPattern::BindingIdentifier(id), Some(value)) = (&variable.id, &variable.init)
            && let Some(symbol) = id.symbol_id.get()
        {
            self.give(symbol, value);
        }
        walk::walk_variable_declarator(self, variable);
    }

    fn visit_assignment_expression(&mut self, assignment: &AssignmentExpression<'a>) {
        match self.target(assignment) {
            Some(variable) => self.give(variable, &assignment.right),
            None => self.hand_on(&assignment.right),
        }
        walk::walk_assignment_expression(self, assignment);
    }

    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        if call.callee.is_identifier_reference()
            || call
                .callee
                .as_member_expression()
                .is_some_and(|member| member.object().is_specific_id(HELPERS))
        {
            for argument in call.arguments.iter().filter_map(Argument::as_expression) {
                self.hand_on(argument);
            }
        }
        walk::walk_call_expression(self, call);
    }

    fn visit_array_expression(&mut self, array: &ArrayExpression<'a>) {
        for item in array.elements.iter().filter_map(ArrayExpressionElement::as_expression) {
            self.hand_on(item);
        }
        walk::walk_array_expression(self, array);
    }

    fn visit_assignment_pattern(&mut self, pattern: &AssignmentPattern<'a>) {
        if let Some(symbol) = pattern.left.get_binding_identifier().and_then(|id| id.symbol_id.get()) {
            self.give(symbol, &pattern.right);
        }
        walk::walk_assignment_pattern(self, pattern);
    }

    fn visit_object_property(&mut self, property: &ObjectProperty<'a>) {
        self.hand_on(&property.value);
        walk::walk_object_property(self, property);
    }

    fn visit_property_definition(&mut self, property: &PropertyDefinition<'a>) {
        if let Some(value) = &property.value {
            self.hand_on(value);
        }
        walk::walk_property_definition(self, property);
    }

    fn visit_return_statement(&mut self, statement: &ReturnStatement<'a>) {
        if let Some(value) = &statement.argument {
            self.hand_on(value);
        }
        walk::walk_return_statement(self, statement);
    }

    fn visit_arrow_function_expression(&mut self, arrow: &ArrowFunctionExpression<'a>) {
        if let Some(value) = arrow.get_expression() {
            self.hand_on(value);
        }
        walk::walk_arrow_function_expression(self, arrow);
    }

    fn visit_static_member_expression(&mut self, member: &StaticMemberExpression<'a>) {
        if member.property.name == "name" {
            self.hand_on(&member.object);
            self.reads_class_names |=
                is_a_constructor(&member.object) || matches!(member.object, Expression::ThisExpression(_));
        }
        walk::walk_static_member_expression(self, member);
    }

    fn visit_export_specifier(&mut self, specifier: &ExportSpecifier<'a>) {
        if let ModuleExportName::IdentifierReference(local) = &specifier.local {
            self.handed_on.extend(self.symbol(local));
        }
    }

    fn visit_export_declaration(&mut self, export: &ExportDeclaration<'a>) {
        self.handed_on
            .extend(bindings(&export.declaration).iter().filter_map(|id| id.symbol_id.get()));
        walk::walk_export_declaration(self, export);
    }

    fn visit_export_default_declaration(&mut self, export: &ExportDefaultDeclaration<'a>) {
        match &export.declaration {
            ExportDefaultDeclarationKind::FunctionDeclaration(function) => self
                .handed_on
                .extend(function.id.as_ref().and_then(|id| id.symbol_id.get())),
            ExportDefaultDeclarationKind::ClassDeclaration(class) => self
                .handed_on
                .extend(class.id.as_ref().and_then(|id| id.symbol_id.get())),
            other => {
                if let Some(value) = other.as_expression() {
                    self.hand_on(value);
                }
            }
        }
        walk::walk_export_default_declaration(self, export);
    }
}
