//! Enum members and constants from other files, which tsc puts in as their values.

use oxc::allocator::Allocator;
use oxc::ast::ast::*;
use oxc::ast_visit::{VisitMut, walk_mut};
use oxc::semantic::Scoping;
use oxc::span::GetSpan;

use super::entities::{Formula, Link, path_of};
use super::modules::{Found, Search};
use super::{Refusal, snippet};
use crate::inventory::Inventory;

/// Constants can refer to each other in a loop.
const MAX_STEPS: usize = 500;

#[derive(Clone)]
pub enum Constant {
    Number(f64),
    Text(String),
}

impl Constant {
    fn text(&self) -> String {
        match self {
            Self::Number(number) => number.to_string().replace("inf", "Infinity"),
            Self::Text(text) => text.clone(),
        }
    }

    fn code(&self) -> String {
        if let Self::Text(text) = self {
            snippet::quoted(text)
        } else {
            self.text()
        }
    }
}

/// The value of a constant or an enum's member.
pub fn value_of(inventory: &Inventory, found: &Found) -> Option<Constant> {
    evaluate(inventory, found, found.entity().formula.as_ref()?, &mut 0)
}

fn evaluate(inventory: &Inventory, owner: &Found, formula: &Formula, steps: &mut usize) -> Option<Constant> {
    use BinaryOperator::*;
    use Constant::{Number, Text};
    *steps += 1;
    let whole = |number: f64| number as i64 as i32;
    let mut inner = |formula| {
        if *steps > MAX_STEPS {
            None
        } else {
            evaluate(inventory, owner, formula, steps)
        }
    };
    Some(match formula {
        Formula::Number(number) => Number(*number),
        Formula::Text(text) => Text(text.clone()),
        Formula::Other => return None,
        Formula::Name(path) => {
            let found = Search::new(inventory)
                .name(&owner.parent(), path)
                .filter(|_| *steps <= MAX_STEPS)?;
            evaluate(inventory, &found, found.entity().formula.as_ref()?, steps)?
        }
        Formula::Unary(operator, argument) => match (operator, inner(argument)?) {
            (UnaryOperator::UnaryPlus, Number(number)) => Number(number),
            (UnaryOperator::UnaryNegation, Number(number)) => Number(-number),
            (UnaryOperator::BitwiseNot, Number(number)) => Number((!whole(number)).into()),
            _ => return None,
        },
        Formula::Binary(operator, sides) => match (operator, inner(&sides[0])?, inner(&sides[1])?) {
            (_, Number(left), Number(right)) => Number(match operator {
                Addition => left + right,
                Subtraction => left - right,
                Multiplication => left * right,
                Division => left / right,
                Remainder => left % right,
                Exponential => left.powf(right),
                BitwiseOR => (whole(left) | whole(right)).into(),
                BitwiseAnd => (whole(left) & whole(right)).into(),
                BitwiseXOR => (whole(left) ^ whole(right)).into(),
                ShiftLeft => whole(left).wrapping_shl(whole(right) as u32).into(),
                ShiftRight => whole(left).wrapping_shr(whole(right) as u32).into(),
                ShiftRightZeroFill => (whole(left) as u32).wrapping_shr(whole(right) as u32).into(),
                _ => return None,
            }),
            (Addition, left, right) => Text(left.text() + &right.text()),
            _ => return None,
        },
    })
}

/// Whether a name is global or declared at the file's top level, and not in an inner scope.
pub fn is_top_level(scoping: &Scoping, name: &IdentifierReference) -> bool {
    let symbol = name
        .reference_id
        .get()
        .and_then(|reference| scoping.get_reference(reference).symbol_id());
    symbol.is_none_or(|symbol| scoping.symbol_scope_id(symbol) == scoping.root_scope_id())
}

struct Inliner<'r, 'a> {
    allocator: &'a Allocator,
    inventory: &'r Inventory,
    top: &'r Found,
    scoping: Scoping,
    /// In an enum, whether a member is a string decides whether its value also leads back to its name.
    is_in_enum: bool,
    refusal: Option<Refusal>,
}

pub fn inline<'a>(
    allocator: &'a Allocator,
    program: &mut Program<'a>,
    inventory: &Inventory,
    top: &Found,
) -> Result<(), Refusal> {
    let scoping = super::scoping_of(program);
    let mut inliner = Inliner {
        allocator,
        inventory,
        top,
        scoping,
        is_in_enum: false,
        refusal: None,
    };
    inliner.visit_program(program);
    inliner.refusal.map_or(Ok(()), Err)
}

impl Inliner<'_, '_> {
    fn find(&self, expression: &Expression) -> Option<Found> {
        let mut root = expression;
        while let Some(member) = root.as_member_expression() {
            root = member.object();
        }
        let Expression::Identifier(root) = root else {
            return None;
        };
        if !is_top_level(&self.scoping, root) || !self.is_in_enum && expression.is_identifier_reference() {
            return None;
        }
        let path = path_of(expression)?;
        let mut search = Search::new(self.inventory);
        // Reading the types of every dependency that is used would be slow, and enums are named with capitals.
        let link = self.top.child(&path[0]).and_then(|found| found.entity().link.clone());
        let is_foreign = matches!(link, Some(Link::Import(specifier, _)) if search.is_foreign(&specifier));
        let may_be_enum = path
            .iter()
            .rev()
            .nth(1)
            .is_some_and(|name| name.starts_with(char::is_uppercase));
        if is_foreign && !may_be_enum && !self.is_in_enum {
            return None;
        }
        search.name(self.top, &path)
    }
}

impl<'a> VisitMut<'a> for Inliner<'_, 'a> {
    fn visit_expression(&mut self, expression: &mut Expression<'a>) {
        let found = self
            .find(expression)
            .filter(|found| self.is_in_enum || found.parent().entity().is_const_enum);
        match found
            .as_ref()
            .map(|found| (value_of(self.inventory, found), found.parent()))
        {
            Some((Some(constant), _)) => {
                *expression = snippet::expression(self.allocator, &constant.code(), expression.span())
            }
            Some((None, owner)) if owner.entity().is_const_enum && !owner.entity().is_value => {
                let why =
                    "the value of this member of a `declare const enum` cannot be worked out; write it as a literal";
                self.refusal.get_or_insert((expression.span(), why.into()));
            }
            _ => walk_mut::walk_expression(self, expression),
        }
    }

    fn visit_ts_enum_member(&mut self, member: &mut TSEnumMember<'a>) {
        let was_in_enum = std::mem::replace(&mut self.is_in_enum, true);
        walk_mut::walk_ts_enum_member(self, member);
        self.is_in_enum = was_in_enum;
    }
}
