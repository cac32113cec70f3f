//! Code that protect adds to a program, written as text.

use oxc::allocator::Allocator;
use oxc::ast::ast::{Expression, Statement};
use oxc::ast_visit::VisitMut;
use oxc::span::Span;

/// Gives every node one place in the source.
struct SpanSetter(Span);

impl VisitMut<'_> for SpanSetter {
    fn visit_span(&mut self, span: &mut Span) {
        *span = self.0;
    }
}

/// `code` is TypeScript. It stands for what is at `span` in the source.
pub fn statements<'a>(allocator: &'a Allocator, code: &str, span: Span) -> Vec<Statement<'a>> {
    let mut program =
        super::parse(allocator, "added.ts", allocator.alloc_str(code), None).expect("our own code parses");
    SpanSetter(span).visit_program(&mut program);
    program.body.into_iter().collect()
}

pub fn expression<'a>(allocator: &'a Allocator, code: &str, span: Span) -> Expression<'a> {
    match statements(allocator, &format!("({code})"), span).pop() {
        Some(Statement::ExpressionStatement(statement)) => statement.unbox().expression,
        _ => unreachable!("what is in brackets is an expression"),
    }
}

/// `target = value;`
pub fn assignment<'a>(allocator: &'a Allocator, target: &str, value: Expression<'a>, span: Span) -> Statement<'a> {
    let mut statement = statements(allocator, &format!("{target} = 0"), span).remove(0);
    if let Statement::ExpressionStatement(whole) = &mut statement
        && let Expression::AssignmentExpression(assignment) = &mut whole.expression
    {
        assignment.right = value;
    }
    statement
}

/// A string literal.
pub fn quoted(text: &str) -> String {
    toolyard_sdk::json!(text).to_string()
}
