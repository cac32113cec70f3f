//! The members of a namespace that tsc reads and writes through the namespace itself: exported variables
//! that can change, and whatever another block of the same namespace exports.

use std::collections::{HashMap, HashSet};

use oxc::allocator::{Allocator, TakeIn};
use oxc::ast::ast::*;
use oxc::ast_visit::{Visit, VisitMut, walk, walk_mut};
use oxc::semantic::{Scoping, SymbolId};
use oxc::span::{SPAN, Span};

use super::entities::declaration_in;
use super::links::bindings;
use super::{Refusal, snippet};

/// What every namespace of a file exports.
#[derive(Default)]
struct Exports {
    path: Vec<String>,
    names: HashMap<Vec<String>, HashSet<String>>,
    changeable: HashSet<SymbolId>,
}

impl<'a> Visit<'a> for Exports {
    fn visit_ts_namespace_declaration(&mut self, namespace: &TSNamespaceDeclaration<'a>) {
        self.path.push(namespace.id.name.to_string());
        let names = self.names.entry(self.path.clone()).or_default();
        match &namespace.body {
            _ if namespace.declare => {}
            TSNamespaceDeclarationBody::TSNamespaceDeclaration(inner) => {
                names.insert(inner.id.name.to_string());
            }
            TSNamespaceDeclarationBody::TSModuleBlock(block) => {
                for statement in block.body.iter().filter(|statement| statement.is_module_declaration()) {
                    // Other code assigns a `declare` variable, and it does so through the namespace.
                    if let Some(Declaration::VariableDeclaration(variables)) = declaration_in(statement)
                        && variables.declare
                    {
                        for id in variables
                            .declarations
                            .iter()
                            .flat_map(|each| each.id.get_binding_identifiers())
                        {
                            names.insert(id.name.to_string());
                            self.changeable.extend(id.symbol_id.get());
                        }
                    }
                    for id in declaration_in(statement).map(bindings).unwrap_or_default() {
                        names.insert(id.name.to_string());
                        if is_changeable(statement) {
                            self.changeable.extend(id.symbol_id.get());
                        }
                    }
                }
            }
        }
        walk::walk_ts_namespace_declaration(self, namespace);
        self.path.pop();
    }
}

fn is_changeable(statement: &Statement) -> bool {
    let is_it = |variables: &VariableDeclaration| !variables.kind.is_const() && !variables.declare;
    statement.is_module_declaration()
        && matches!(declaration_in(statement), Some(Declaration::VariableDeclaration(variables)) if is_it(variables))
}

struct Block {
    span: Span,
    needs_alias: bool,
}

struct Qualifier<'a> {
    allocator: &'a Allocator,
    scoping: Scoping,
    exports: Exports,
    /// The blocks around the current node, the innermost last.
    blocks: Vec<Block>,
    refusal: Option<Refusal>,
}

pub fn qualify<'a>(allocator: &'a Allocator, program: &mut Program<'a>) -> Result<(), Refusal> {
    if !program
        .body
        .iter()
        .any(|statement| matches!(declaration_in(statement), Some(Declaration::TSNamespaceDeclaration(_))))
    {
        return Ok(());
    }
    let scoping = super::scoping_of(program);
    let mut exports = Exports::default();
    exports.visit_program(program);
    let mut qualifier = Qualifier {
        allocator,
        scoping,
        exports,
        blocks: Vec::new(),
        refusal: None,
    };
    qualifier.visit_program(program);
    qualifier.refusal.map_or(Ok(()), Err)
}

/// A block knows its namespace by this name, which nothing inside it can hide.
fn alias(depth: usize) -> String {
    format!("__namespace{depth}")
}

impl<'a> Qualifier<'a> {
    fn refuse(&mut self, span: Span, why: &str) {
        self.refusal.get_or_insert((span, why.into()));
    }

    fn qualified(&mut self, name: &IdentifierReference) -> Option<Expression<'a>> {
        let symbol = name
            .reference_id
            .get()
            .and_then(|reference| self.scoping.get_reference(reference).symbol_id());
        for (depth, block) in self.blocks.iter_mut().enumerate().rev() {
            let is_meant =
                match symbol.filter(|symbol| block.span.contains_inclusive(self.scoping.symbol_span(*symbol))) {
                    Some(own) if self.exports.changeable.contains(&own) => true,
                    Some(_) => return None,
                    None => self.exports.names[&self.exports.path[..=depth]].contains(name.name.as_str()),
                };
            if is_meant {
                block.needs_alias = true;
                return Some(snippet::expression(
                    self.allocator,
                    &format!("{}.{}", alias(depth), name.name),
                    name.span,
                ));
            }
        }
        None
    }

    /// `export let x = 1` becomes `namespace.x = 1`.
    fn assign_variables(&mut self, block: &mut TSModuleBlock<'a>, depth: usize) {
        for statement in block.body.take_in(&self.allocator) {
            let is_changeable = is_changeable(&statement);
            match statement {
                Statement::ExportDeclaration(export) if is_changeable => {
                    let Declaration::VariableDeclaration(variables) = export.unbox().declaration else {
                        continue;
                    };
                    self.blocks[depth].needs_alias = true;
                    for VariableDeclarator { id, init, span, .. } in variables.unbox().declarations {
                        match (id.get_binding_identifier(), init) {
                            (Some(id), Some(value)) => block.body.push(snippet::assignment(
                                self.allocator,
                                &format!("{}.{}", alias(depth), id.name),
                                value,
                                span,
                            )),
                            (Some(_), None) => {}
                            (None, _) => self.refuse(
                                span,
                                "a namespace exports these variables by destructuring; make them `const`",
                            ),
                        }
                    }
                }
                other => block.body.push(other),
            }
        }
    }
}

impl<'a> VisitMut<'a> for Qualifier<'a> {
    fn visit_ts_namespace_declaration(&mut self, namespace: &mut TSNamespaceDeclaration<'a>) {
        if namespace.declare {
            return;
        }
        let name = namespace.id.name.to_string();
        let depth = self.blocks.len();
        self.exports.path.push(name.clone());
        self.blocks.push(Block {
            span: Span::new(namespace.id.span.end, namespace.span.end),
            needs_alias: false,
        });
        walk_mut::walk_ts_namespace_declaration(self, namespace);
        if let TSNamespaceDeclarationBody::TSModuleBlock(block) = &mut namespace.body {
            self.assign_variables(block, depth);
        }
        self.exports.path.pop();
        // In `namespace A.B`, the block of `B` declares the alias of `A` too.
        if self.blocks.pop().is_some_and(|block| block.needs_alias) {
            let mut body = &mut namespace.body;
            let block = loop {
                match body {
                    TSNamespaceDeclarationBody::TSModuleBlock(block) => break block,
                    TSNamespaceDeclarationBody::TSNamespaceDeclaration(inner) => body = &mut inner.body,
                }
            };
            let mut own = block.body.iter().filter_map(declaration_in).flat_map(bindings);
            if let Some(twin) = own.find(|id| id.name == *name) {
                self.refuse(
                    twin.span,
                    "this hides the name of its namespace, which has `export let` or several blocks; rename one",
                );
            }
            block.body.insert(
                0,
                snippet::statements(self.allocator, &format!("const {} = {name}", alias(depth)), SPAN).remove(0),
            );
        }
    }

    fn visit_expression(&mut self, expression: &mut Expression<'a>) {
        match expression {
            Expression::Identifier(name) => {
                if let Some(member) = self.qualified(name) {
                    *expression = member;
                }
            }
            _ => walk_mut::walk_expression(self, expression),
        }
    }

    fn visit_object_property(&mut self, property: &mut ObjectProperty<'a>) {
        walk_mut::walk_object_property(self, property);
        property.shorthand &= property.value.is_identifier_reference();
    }

    fn visit_simple_assignment_target(&mut self, target: &mut SimpleAssignmentTarget<'a>) {
        match target {
            SimpleAssignmentTarget::AssignmentTargetIdentifier(name) => {
                if let Some(member) = self.qualified(name) {
                    *target = member.into_member_expression().into();
                }
            }
            _ => walk_mut::walk_simple_assignment_target(self, target),
        }
    }

    fn visit_assignment_target_property_identifier(&mut self, target: &mut AssignmentTargetPropertyIdentifier<'a>) {
        if self.qualified(&target.binding).is_some() {
            self.refuse(
                target.span,
                "this destructures into a variable that a namespace exports; write `name: name`",
            );
        }
        walk_mut::walk_assignment_target_property_identifier(self, target);
    }
}
