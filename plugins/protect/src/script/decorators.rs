//! `experimentalDecorators`: the order in which tsc applies them, and the type metadata that it gives them.

use std::collections::{HashMap, HashSet};

use oxc::allocator::{Allocator, TakeIn};
use oxc::ast::ast::*;
use oxc::ast_visit::{VisitMut, walk_mut};
use oxc::semantic::{Scoping, SymbolId};
use oxc::span::{ContentEq, GetSpan, SPAN};

use super::constants::{Constant, is_top_level, value_of};
use super::entities::{FUNCTION, NULL, OBJECT, Shape, path_of, path_of_type};
use super::modules::{Found, Search};
use super::snippet;
use crate::inventory::Inventory;

/// What compiled decorators call.
pub const HELPERS: &str = "babelHelpers";
/// A class comes with no `key`. `member` is null for a method, whose descriptor is then looked up.
/// A type may share its name with a value that is no class, such as a symbol to inject it by.
const HELPERS_CODE: &str = r#"var babelHelpers = {
    decorate(decorators, target, key, member) {
        const isClass = key === undefined;
        let result = isClass ? target : member === null ? Object.getOwnPropertyDescriptor(target, key) : member;
        for (const decorator of decorators.filter(Boolean).reverse())
            result = (isClass ? decorator(result) : decorator(target, key, result)) || result;
        if (result && !isClass) Object.defineProperty(target, key, result);
        return result;
    },
    decorateParam: (index, decorator) => (target, key) => void decorator(target, key, index),
    decorateMetadata(name, value) {
        const asType = (type) => type === undefined || typeof type === "function" ? type : Object;
        if (typeof Reflect.metadata === "function")
            return Reflect.metadata(name, name === "design:paramtypes" ? value.map(asType) : asType(value));
    },
}"#;
/// Aliases can refer to each other in a loop.
const MAX_ALIASES: usize = 200;

/// The type that gives a decorator the same metadata as tsc's for this entity.
fn plain_type(inventory: &Inventory, found: &Found, aliases: &mut usize) -> &'static str {
    *aliases += 1;
    let entity = found.entity();
    let of_member = |member: &Found| {
        if let Some(Constant::Text(_)) = value_of(inventory, member) {
            "string"
        } else {
            "number"
        }
    };
    match &entity.shape {
        Some(shape) if *aliases < MAX_ALIASES => plain_shape(inventory, found, shape, aliases),
        _ if entity.is_enum && entity.members.is_empty() => "number",
        _ if entity.is_enum => common(
            entity
                .members
                .keys()
                .filter_map(|name| found.child(name))
                .map(|member| of_member(&member)),
        ),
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
    types
        .next()
        .filter(|first| types.all(|other| other == *first))
        .unwrap_or(OBJECT)
}

/// The types in the metadata of a file's decorators.
#[derive(Default)]
pub struct Metadata {
    /// The first name of each type's path.
    pub names: HashSet<String>,
    /// The paths of the types that are known to be classes.
    classes: HashSet<Vec<String>>,
}

struct Preparer<'r, 'a> {
    allocator: &'a Allocator,
    inventory: &'r Inventory,
    top: &'r Found,
    scoping: Scoping,
    /// What each type parameter extends.
    bounds: HashMap<SymbolId, Shape>,
    metadata: Metadata,
}

/// Puts members in tsc's order, and spells out the enums and aliases in their types.
pub fn prepare<'a>(
    allocator: &'a Allocator,
    program: &mut Program<'a>,
    inventory: &Inventory,
    top: &Found,
) -> Metadata {
    if !inventory.tsconfig.is_on("experimentalDecorators") {
        return Metadata::default();
    }
    let scoping = super::scoping_of(program);
    let mut preparer = Preparer {
        allocator,
        inventory,
        top,
        scoping,
        bounds: HashMap::new(),
        metadata: Metadata::default(),
    };
    preparer.visit_program(program);
    preparer.metadata
}

/// Completes a program whose decorators have been compiled.
pub fn finish<'a>(allocator: &'a Allocator, program: &mut Program<'a>, metadata: &Metadata) {
    if super::scoping_of(program)
        .root_unresolved_references()
        .keys()
        .any(|name| *name == HELPERS)
    {
        GuardRemover(allocator, metadata).visit_program(program);
        program
            .body
            .insert(0, snippet::statements(allocator, HELPERS_CODE, SPAN).remove(0));
    }
}

/// Removes the guard by which the compiler gives `Object` for a class that is still undefined.
/// Frameworks detect a cycle of imports by that `undefined`.
struct GuardRemover<'r, 'a>(&'a Allocator, &'r Metadata);

impl<'a> VisitMut<'a> for GuardRemover<'_, 'a> {
    fn visit_expression(&mut self, expression: &mut Expression<'a>) {
        match expression {
            Expression::ConditionalExpression(guard)
                if guard.span == SPAN
                    && path_of(&guard.alternate).is_some_and(|path| self.1.classes.contains(&path)) =>
            {
                *expression = guard.alternate.take_in(&self.0)
            }
            _ => walk_mut::walk_expression(self, expression),
        }
    }
}

impl<'a> Preparer<'_, 'a> {
    fn replace(&self, written: &mut TSType<'a>, plain: &str) {
        if let Some(Statement::TSTypeAliasDeclaration(alias)) =
            snippet::statements(self.allocator, &format!("type T = {plain}"), written.span()).pop()
        {
            *written = alias.unbox().type_annotation;
        }
    }

    fn spell_out(&mut self, written: &mut TSType<'a>) {
        match written {
            TSType::TSUnionType(union) => {
                for part in &mut union.types {
                    self.spell_out(part);
                }
                let counts = |part: &&mut TSType| {
                    self.inventory.tsconfig.has_strict_nulls() || !matches!(Shape::of(part), Shape::Plain(NULL))
                };
                if let [only] = &mut union.types.iter_mut().filter(counts).collect::<Vec<_>>()[..] {
                    *written = only.take_in(&self.allocator);
                }
            }
            TSType::TSIntersectionType(all) => {
                for part in &mut all.types {
                    self.spell_out(part);
                }
            }
            TSType::TSTypeReference(reference) => {
                if let Some(plain) = self.plain_form(&reference.type_name) {
                    self.replace(written, plain);
                }
            }
            _ => {}
        }
    }

    /// The plain type that stands for a name, or `None` if the name should be looked up when the code runs.
    fn plain_form(&mut self, name: &TSTypeName) -> Option<&'static str> {
        let root = name.get_identifier_reference()?;
        if !is_top_level(&self.scoping, root) {
            let bound = self
                .bounds
                .get(&self.scoping.get_reference(root.reference_id.get()?).symbol_id()?)?;
            return Some(plain_shape(self.inventory, self.top, bound, &mut 0));
        }
        let path = path_of_type(name);
        self.metadata.names.insert(path[0].clone());
        let found = Search::new(self.inventory).name(self.top, &path)?;
        let entity = found.entity();
        match (entity.is_class, found.is_value()) {
            (true, true) => {
                self.metadata.classes.insert(path);
                None
            }
            (true, false) => Some(FUNCTION),
            (false, true) if entity.shape.is_none() && !entity.is_enum && !found.parent().entity().is_enum => None,
            (false, _) => Some(plain_type(self.inventory, &found, &mut 0)),
        }
    }

    /// For a rest parameter, the metadata has the type of one element.
    fn take_element(&self, written: &mut TSType<'a>) {
        match written {
            TSType::TSArrayType(array) => *written = array.element_type.take_in(&self.allocator),
            TSType::TSTypeReference(reference) => {
                match reference.type_arguments.as_mut().map(|all| &mut all.params[..]) {
                    Some([only]) => *written = only.take_in(&self.allocator),
                    _ => self.replace(written, OBJECT),
                }
            }
            _ => self.replace(written, OBJECT),
        }
    }

    fn spell_out_member(&mut self, element: &mut ClassElement<'a>, is_class_decorated: bool) {
        let annotations: Vec<_> = match element {
            ClassElement::PropertyDefinition(property) if !property.decorators.is_empty() => {
                vec![&mut property.type_annotation]
            }
            ClassElement::AccessorProperty(property) if !property.decorators.is_empty() => {
                vec![&mut property.type_annotation]
            }
            ClassElement::MethodDefinition(method)
                if is_decorated(method) || method.kind.is_constructor() && is_class_decorated =>
            {
                let Function {
                    params, return_type, ..
                } = &mut *method.value;
                let FormalParameters { items, rest, .. } = &mut **params;
                let mut of_rest = rest.as_mut().map(|rest| &mut rest.type_annotation);
                if let Some(Some(annotation)) = &mut of_rest {
                    self.take_element(&mut annotation.type_annotation);
                }
                let of_parameters = items.iter_mut().map(|parameter| &mut parameter.type_annotation);
                of_parameters.chain(of_rest).chain([return_type]).collect()
            }
            _ => Vec::new(),
        };
        for annotation in annotations.into_iter().flatten() {
            self.spell_out(&mut annotation.type_annotation);
        }
    }
}

fn is_decorated(method: &MethodDefinition) -> bool {
    !method.decorators.is_empty()
        || method
            .value
            .params
            .items
            .iter()
            .any(|parameter| !parameter.decorators.is_empty())
}

/// A getter and its setter are decorated once, in the place of the first, and with the setter's parameter.
fn join_accessors(members: &mut [ClassElement]) {
    for first in 0..members.len() {
        let (member, later) = members[first..]
            .split_first_mut()
            .expect("the index is within the members");
        let ClassElement::MethodDefinition(getter) = member else {
            continue;
        };
        if !getter.kind.is_get() || getter.decorators.is_empty() {
            continue;
        }
        let setter = later.iter_mut().find_map(|other| match other {
            ClassElement::MethodDefinition(other) if other.kind.is_set() && other.r#static == getter.r#static => {
                other.key.content_eq(&getter.key).then_some(other)
            }
            _ => None,
        });
        let Some(setter) = setter else { continue };
        std::mem::swap(&mut getter.decorators, &mut setter.decorators);
        if let Some(value) = setter
            .value
            .params
            .items
            .first_mut()
            .filter(|value| value.type_annotation.is_none())
        {
            value.type_annotation = getter.value.return_type.take();
        }
        std::mem::swap(getter, setter);
    }
}

impl<'a> VisitMut<'a> for Preparer<'_, 'a> {
    fn visit_ts_type_parameter(&mut self, parameter: &mut TSTypeParameter<'a>) {
        if let (Some(symbol), Some(bound)) = (parameter.name.symbol_id.get(), &parameter.constraint) {
            self.bounds.insert(symbol, Shape::of(bound));
        }
    }

    fn visit_class(&mut self, class: &mut Class<'a>) {
        walk_mut::walk_class(self, class);
        let is_static = |element: &ClassElement| element.r#static() || element.is_static_block();
        let has_decorators = |element: &ClassElement| match element {
            ClassElement::MethodDefinition(method) => is_decorated(method),
            other => other.has_decorator(),
        };
        join_accessors(&mut class.body.body);
        // Static members are decorated last.
        if class
            .body
            .body
            .iter()
            .any(|element| is_static(element) && has_decorators(element))
        {
            class.body.body.sort_by_key(is_static);
        }
        if self.inventory.tsconfig.is_on("emitDecoratorMetadata") {
            let is_class_decorated = !class.decorators.is_empty();
            for element in &mut class.body.body {
                self.spell_out_member(element, is_class_decorated);
            }
        }
    }
}
